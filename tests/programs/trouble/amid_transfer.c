// A correct program, on 3 ranks. Rank 1 receives a long message that rank 0 has long been offering, just after
// it has run its argument, which cuts their link for a while.
#include "../library/library.h"
#include <unistd.h>

int main(int argc, char **argv) {
    start(3);
    static int data[LONG];
    if (rank == 0) MPI_Send(data, LONG, MPI_INT, 1, 0, WORLD);
    if (rank == 1) {
        MPI_Sendrecv(NULL, 0, MPI_INT, 2, 0, NULL, 0, MPI_INT, 2, 0, WORLD, IGNORE);
        sleep(1);
        CHECK(system(argv[1]) == 0);
        MPI_Recv(data, LONG, MPI_INT, 0, 0, WORLD, IGNORE);
    }
    if (rank == 2) sleep(2), MPI_Sendrecv(NULL, 0, MPI_INT, 1, 0, NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    return MPI_Finalize();
}
