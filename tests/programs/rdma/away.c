// usage: away COUNT [SHORT_COUNT]
// The result of a non-blocking all-reduce must reach the buffer while no rank is in MPI.
// With SHORT_COUNT, rank 0 wrongly gives only that many elements.
#include "../cases/check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int count = atoi(argv[argc > 2 && rank == 0 ? 2 : 1]);
    int *own = malloc(count * sizeof *own), *sums = calloc(count, sizeof *sums);
    for (int i = 0; i < count; i++) own[i] = i + rank;

    // The first collective connects the ranks, for which they must be in MPI.
    MPI_Barrier(WORLD);
    // No rank can then finish within its own call but the last.
    usleep(100000 * rank);
    MPI_Request request;
    MPI_Iallreduce(own, sums, count, MPI_INT, MPI_SUM, WORLD, &request);
    for (int i = 0, naps = 0; i < count && argc == 2; i++) {
        while (((volatile int *)sums)[i] != size * i + size * (size - 1) / 2) {
            CHECK(naps++ < 3000);
            usleep(10000);
        }
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Finalize();
}
