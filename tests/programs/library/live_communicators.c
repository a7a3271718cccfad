// ranks: 2
// 100,000 communicators can be alive at once, each with traffic of its own.
#include "library.h"

enum { ALIVE = 100000 };
static MPI_Comm comms[ALIVE];
static MPI_Request requests[ALIVE];

int main(void) {
    start(2);
    for (int i = 0; i < ALIVE; i++) {
        MPI_Comm_idup(WORLD, &comms[i], &requests[i]);
        if (i % 100 == 99) MPI_Waitall(100, &requests[i - 99], MPI_STATUSES_IGNORE);
    }
    for (int i = 0, got; i < ALIVE; i += 997) {
        MPI_Sendrecv(&i, 1, MPI_INT, 1 - rank, 0, &got, 1, MPI_INT, 1 - rank, 0, comms[i], IGNORE);
        CHECK(got == i && sum_over(comms[i], i) == 2 * i);
    }
    for (int i = 0; i < ALIVE; i++) MPI_Comm_free(&comms[i]);
    return MPI_Finalize();
}
