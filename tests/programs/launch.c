// Ranks that start and end in the way that the first argument names. Rank 1 is the one at fault.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *way = argc > 1 ? argv[1] : "hello";
    int rank, size, found, *program;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (!strcmp(way, "exit-unseen")) {
        // No connection is made, so only the launcher can notice.
        if (rank == 1) exit(0);
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    if (!strcmp(way, "hello")) {
        printf("rank %d of %d\n", rank, size);
    } else if (!strcmp(way, "appnum")) {
        MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &program, &found);
        printf("rank %d runs program %d\n", rank, found ? *program : -1);
    } else if (!strcmp(way, "system")) {
        if (system(argv[2])) MPI_Abort(MPI_COMM_WORLD, 1);
    } else if (!strcmp(way, "all-abort")) {
        MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
    } else if (rank == 1) {
        if (!strcmp(way, "crash")) raise(SIGSEGV);
        if (!strcmp(way, "exit")) exit(atoi(argv[2]));
        if (!strcmp(way, "abort")) {
            printf("last words\n");
            MPI_Abort(MPI_COMM_WORLD, atoi(argv[2]));
        }
    }
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();

    if (!strcmp(way, "fail-late")) {
        if (rank == 1) return 5;
        usleep(300 * 1000);
        printf("rank %d finished its work\n", rank);
    }
    return 0;
}
