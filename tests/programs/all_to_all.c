// Each rank hears from every other directly, and can then still open a file.
#include "library/library.h"

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    for (int step = 1, got; step < size; step++) {
        int from = (rank + size - step) % size;
        MPI_Sendrecv(&rank, 1, MPI_INT, (rank + step) % size, 0, &got, 1, MPI_INT, from, 0, WORLD, IGNORE);
        CHECK(got == from);
    }
    CHECK(fopen("/dev/null", "r"));
    return MPI_Finalize();
}
