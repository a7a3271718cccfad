// Ranks 0 and 2 take turns to work, each long enough that the other reports its wait. Rank 1, on rank
// 0's host, meanwhile writes so much that those reports are held up behind it.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank, token = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int line = 0; rank == 1 && line < 700; line++) printf("%01023d\n", line);
    for (int round = 0; rank != 1 && round < 2; round++) {
        if (rank == 2) MPI_Recv(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        sleep(3);
        MPI_Send(&token, 1, MPI_INT, 2 - rank, 0, MPI_COMM_WORLD);
        if (rank == 0) MPI_Recv(&token, 1, MPI_INT, 2, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
