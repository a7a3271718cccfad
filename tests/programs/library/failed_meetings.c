// ranks: 3
// A spawn, accept or connect that one rank gets wrong fails at every rank.
#include "library.h"

static void check_codes(const int *codes, int count) {
    for (int index = 0; index < 5; index++) CHECK(index < count ? class_of(codes[index]) == MPI_ERR_SPAWN : !codes[index]);
}

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME] = "", *missing[] = {"./no-such-program", "./nor-this-one"};
    MPI_Info none = MPI_INFO_NULL, hasty = INFO("timeout", "5");
    MPI_Comm other;
    (void)argc;
    start(3);
    return_errors(WORLD);

    // Only the root's numbers count.
    int codes[5] = {0}, more[5] = {0}, unhinted[5] = {0};
    FAILS(SPAWN, MPI_Comm_spawn(missing[0], MPI_ARGV_NULL, rank == 1 ? 3 : -1, none, 1, WORLD, &other, codes));
    FAILS(SPAWN, MPI_Comm_spawn_multiple(2, missing, MPI_ARGVS_NULL, (int[]){1, 3}, (MPI_Info[]){none, none}, 2, WORLD,
                                         &other, more));
    MPI_Info unknown = INFO("mpi_initial_errhandler", "shrug");
    FAILS(INFO_VALUE, MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, unknown, 0, WORLD, &other, unhinted));
    check_codes(codes, 3), check_codes(more, 4), check_codes(unhinted, 2);
    FAILS(ARG, MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, rank ? 1 : -1, none, 0, WORLD, &other, MPI_ERRCODES_IGNORE));

    if (rank == 0) MPI_Open_port(none, port);
    for (int wrong = 0; wrong < size; wrong++) {
        for (int root = 1; root < 10; root += 6) {
            int given = rank == wrong ? root : 0;
            FAILS(ROOT, MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, none, given, WORLD, &other, MPI_ERRCODES_IGNORE));
            FAILS(ROOT, MPI_Comm_accept(port, hasty, given, WORLD, &other));
            FAILS(ROOT, MPI_Comm_connect(port, hasty, given, WORLD, &other));
            CHECK(other == MPI_COMM_NULL);
        }
    }
    CHECK(sum_over(WORLD, 1) == 3);
    return MPI_Finalize();
}
