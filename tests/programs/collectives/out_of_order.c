// One rank starts an all-reduce before a barrier, and the others after it, as in mpi4py's stand-in for
// MPIX_Comm_iagree. The rounds go on until the barrier has moved to shared memory.
#include "../cases/check.h"

int main(void) {
    start(3);
    for (int round = 0, sum; round < 40; round++) {
        MPI_Request request;
        if (rank != round % size) MPI_Barrier(WORLD);
        MPI_Iallreduce(&round, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        if (rank == round % size) MPI_Barrier(WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == round * size);
    }
    return MPI_Finalize();
}
