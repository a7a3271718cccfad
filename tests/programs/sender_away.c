// usage: sender_away FOLDER
// Messages started with MPI_Isend arrive while their sender makes no MPI call: the very first, a
// lone one, and the tail of a burst. The receiver says so by making a file.
#include "cases/check.h"
#include <unistd.h>

int main(int argc, char **argv) {
    start(2);
    CHECK(argc == 2);
    const int bursts[] = {1, 1, 50};
    for (int round = 0; round < 3; round++) {
        char sign[4096];
        snprintf(sign, sizeof sign, "%s/%d", argv[1], round);
        MPI_Request sends[50];
        MPI_Status statuses[50];
        for (int i = 0, got; i < bursts[round]; i++) {
            if (rank == 0) MPI_Isend(&round, 1, MPI_INT, 1, i, WORLD, &sends[i]);
            if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, i, WORLD, MPI_STATUS_IGNORE);
            CHECK(rank == 0 || got == round);
        }
        if (rank == 1) fclose(fopen(sign, "w"));
        while (access(sign, F_OK) != 0) usleep(1000);
        if (rank == 0) MPI_Waitall(bursts[round], sends, statuses);
    }
    return MPI_Finalize();
}
