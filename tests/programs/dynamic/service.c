// Two jobs that were launched apart: `service serve NAME` and `service call NAME [die]`.
#include "../library/library.h"
#include <signal.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    int serves = strcmp(argv[1], "serve") == 0, *data = calloc(LONG, sizeof *data);
    if (rank == 0 && serves) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(argv[2], MPI_INFO_NULL, port);
    } else if (rank == 0) {
        return_errors(MPI_COMM_SELF);
        while (MPI_Lookup_name(argv[2], MPI_INFO_NULL, port)) usleep(10000);
    }
    // They meet again after each parting.
    for (int round = 0; round < 3; round++) {
        MPI_Comm other, all;
        (serves ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &other);
        if (argc > 3 && rank == size - 1) raise(SIGKILL);
        MPI_Intercomm_merge(other, !serves, &all);
        int me = rank_in(all), count = size_of(all);
        for (int step = 1; step < count; step++) {
            int from = (me + count - step) % count;
            data[LONG - 1] = me + round;
            MPI_Sendrecv_replace(data, LONG, MPI_INT, (me + step) % count, 0, from, 0, all, IGNORE);
            CHECK(data[LONG - 1] == from + round);
        }
        for (int turn = 0; turn < 20; turn++) CHECK(sum_over(all, 1) == count);
        MPI_Comm_free(&all);
        MPI_Comm_disconnect(&other);
    }
    return MPI_Finalize();
}
