// Neighbourhood collectives on a ring, in which both neighbours may be one rank, or this one.
#include "../cases/check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm ring;
    int dimensions[2] = {size, 1}, periods[2] = {1, 0};
    MPI_Cart_create(WORLD, 2, dimensions, periods, 0, &ring);
    int below = (rank + size - 1) % size, above = (rank + 1) % size;
    int out[4] = {10 * rank, 10 * rank + 1, 7, 7}, in[4] = {-1, -1, -1, -1};
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, ring);
    CHECK(in[0] == 10 * below + 1 && in[1] == 10 * above && in[2] == -1 && in[3] == -1);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, ring);
    CHECK(in[0] == below && in[1] == above && in[2] == -1 && in[3] == -1);
    return MPI_Finalize();
}
