// Windows are made and freed in turn, so each has the address of the last. What is sent from one or
// got from it must be its own bytes, and not those of pages that a transport has kept registered.
#include "../library/library.h"

enum { BYTES = 1 << 18 };

int main(void) {
    start(2);
    static char sent[BYTES], got[BYTES];
    for (int round = 1; round <= 6; round++) {
        MPI_Win window;
        char *base;
        if (round % 3) MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &base, &window);
        else MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, WORLD, &base, &window);
        memset(base, round, BYTES);
        MPI_Sendrecv(base, BYTES, MPI_CHAR, 1 - rank, 0, sent, BYTES, MPI_CHAR, 1 - rank, 0, WORLD,
                     IGNORE);
        MPI_Win_fence(0, window);
        MPI_Get(got, BYTES, MPI_CHAR, 1 - rank, 0, BYTES, MPI_CHAR, window);
        MPI_Win_fence(0, window);
        for (int i = 0; i < BYTES; i++) CHECK(sent[i] == round && got[i] == round);
        MPI_Win_free(&window);
    }
    return MPI_Finalize();
}
