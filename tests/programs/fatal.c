// Makes the mistake that its argument names, under the default error handler.
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv) {
    const char *mistake = argv[1];
    int rank, data[2] = {0};
    if (strcmp(mistake, "early") == 0) MPI_Send(data, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1 && strcmp(mistake, "dest") == 0) MPI_Send(data, 1, MPI_INT, 7, 0, MPI_COMM_WORLD);
    if (rank == 1 && strcmp(mistake, "count") == 0)
        MPI_Gather(data, -3, MPI_INT, NULL, 0, MPI_INT, 0, MPI_COMM_WORLD);
    if (strcmp(mistake, "truncate") == 0) {
        if (rank == 0) MPI_Send(data, 2, MPI_INT, 1, 4, MPI_COMM_WORLD);
        else MPI_Recv(data, 1, MPI_INT, 0, 4, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Finalize();
    if (strcmp(mistake, "late") == 0) MPI_Barrier(MPI_COMM_WORLD);
    return 0;
}
