// Prints without flushing, and then ends in the way that the first argument names.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank;
    puts("before MPI_Init");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    printf("rank %d has come far\n", rank);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) {
        printf("half a line");
        if (!strcmp(argv[1], "abort")) MPI_Abort(MPI_COMM_WORLD, 3);
        if (!strcmp(argv[1], "crash")) raise(SIGSEGV);
        if (!strcmp(argv[1], "kill")) raise(SIGKILL);
    }
    pause();
}
