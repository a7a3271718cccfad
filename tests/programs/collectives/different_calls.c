// usage: different_calls barrier|allreduce|allgatherv
// Rank 0 makes that call, while rank 1 waits for its block of a scatter.
#include "../library/library.h"

int main(int argc, char **argv) {
    int out[2] = {1 << 20, 1 << 20}, in[4];
    start(2);
    CHECK(argc == 2 && sum_over(WORLD, 1) == 2);
    if (rank == 1) MPI_Scatter(NULL, 0, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    else if (!strcmp(argv[1], "barrier")) MPI_Barrier(WORLD);
    else if (!strcmp(argv[1], "allreduce")) MPI_Allreduce(out, in, 2, MPI_INT, MPI_SUM, WORLD);
    else MPI_Allgatherv(out, 2, MPI_INT, in, (int[]){2, 2}, (int[]){0, 2}, MPI_INT, WORLD);
    return MPI_Finalize();
}
