// ranks: 1
// Spawns four programs with different hints for their hosts. Each child says where it runs.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    if (other == MPI_COMM_NULL) {
        char *commands[] = {argv[0], argv[0], argv[0], argv[0]};
        int ranks[] = {2, 1, 2, 1};
        MPI_Info hints[4];
        for (int i = 0; i < 4; i++) MPI_Info_create(&hints[i]);
        MPI_Info_set(hints[0], "host", "n2,n3");
        MPI_Info_set(hints[2], "hostfile", "hosts");
        MPI_Info_set(hints[3], "hostfile", "hosts");
        MPI_Info_set(hints[3], "host", "n3");
        MPI_Comm_spawn_multiple(4, commands, MPI_ARGVS_NULL, ranks, hints, 0, MPI_COMM_WORLD, &other,
                                MPI_ERRCODES_IGNORE);
        for (int i = 0; i < 4; i++) MPI_Info_free(&hints[i]);
    } else {
        char host[MPI_MAX_PROCESSOR_NAME];
        int rank, length;
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Get_processor_name(host, &length);
        printf("%d@%s\n", rank, host);
    }
    MPI_Comm_disconnect(&other);
    return MPI_Finalize();
}
