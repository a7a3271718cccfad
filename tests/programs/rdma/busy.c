// usage: busy SECONDS
// Rank 0 sends its first message to a rank that stays out of MPI for that long.
#include "../cases/check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    start(2);
    int value = rank == 0 ? 7 : 0;
    if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) sleep(atoi(argv[1]));
    if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(value == 7);
    return MPI_Finalize();
}
