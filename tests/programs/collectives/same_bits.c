// Sums whose rounding depends on their bracketing give the same bits on every rank, for any root,
// blocking or not, and at every repetition. Prints a digest by which to compare runs.
#include "../cases/check.h"
#include "../random.h"
#include <math.h>
#include <string.h>

enum { MOST = 20000, REPEATS = 12 };
static double mine[MOST], first[MOST], again[MOST];

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    random_state = mix(rank);
    for (int i = 0; i < MOST; i++) mine[i] = ldexp(below(1 << 30) / 3.0 - 1e8, below(40));
    uint64_t digest = 0, bits;
    for (int count = 2; count <= MOST; count *= 10) {
        size_t bytes = count * sizeof(double);
        MPI_Allreduce(mine, first, count, MPI_DOUBLE, MPI_SUM, WORLD);
        for (int repeat = 0; repeat < REPEATS; repeat++) {
            MPI_Request request;
            MPI_Iallreduce(mine, again, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK(memcmp(first, again, bytes) == 0);
            memset(again, 0, bytes);
            MPI_Reduce(mine, again, count, MPI_DOUBLE, MPI_SUM, repeat % size, WORLD);
            MPI_Bcast(again, count, MPI_DOUBLE, repeat % size, WORLD);
            CHECK(memcmp(first, again, bytes) == 0);
            memcpy(again, mine, bytes);
            MPI_Allreduce(MPI_IN_PLACE, again, count, MPI_DOUBLE, MPI_SUM, WORLD);
            CHECK(memcmp(first, again, bytes) == 0);
        }
        // The last rank's prefix has the most brackets.
        MPI_Scan(mine, again, count, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Bcast(again, count, MPI_DOUBLE, size - 1, WORLD);
        for (int i = 0; i < count; i++) memcpy(&bits, again + i, sizeof bits), digest = mix(digest + bits);
        MPI_Exscan(mine, again, count, MPI_DOUBLE, MPI_SUM, WORLD);
        MPI_Bcast(again, count, MPI_DOUBLE, size - 1, WORLD);
        for (int i = 0; i < count; i++) memcpy(&bits, again + i, sizeof bits), digest = mix(digest + bits);
        for (int i = 0; i < count; i++) memcpy(&bits, first + i, sizeof bits), digest = mix(digest + bits);
    }
    if (rank == 0) printf("digest %llx\n", (unsigned long long)digest);
    return MPI_Finalize();
}
