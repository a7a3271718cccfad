// usage: duplicates COUNT
// Two ranks exchange a message on each of COUNT new communicators.
#include "cases/check.h"

int main(int argc, char **argv) {
    start(2);
    for (int left = atoi(argv[1]), got; left > 0; left--) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        MPI_Sendrecv(&left, 1, MPI_INT, 1 - rank, 0, &got, 1, MPI_INT, 1 - rank, 0, comm, MPI_STATUS_IGNORE);
        CHECK(got == left);
    }
    return MPI_Finalize();
}
