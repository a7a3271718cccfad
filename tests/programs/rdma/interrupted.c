// usage: interrupted COMMAND
// Two ranks trade numbered messages of many lengths. With some in flight, rank 0 runs COMMAND.
#include "../cases/check.h"

enum { ROUNDS = 8, WINDOW = 24, LONGEST = 100000 };
static int out[WINDOW][LONGEST], in[WINDOW][LONGEST];

static int length(int index) { return index % 12 == 5 ? LONGEST : index % 4 == 3 ? 1000 : 1 + index; }

int main(int argc, char **argv) {
    start(2);
    CHECK(argc == 2);
    MPI_Request requests[2 * WINDOW];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < WINDOW; i++) {
            for (int k = 0; k < length(i); k++) out[i][k] = (round * WINDOW + i) * LONGEST + k;
            MPI_Irecv(in[i], LONGEST, MPI_INT, 1 - rank, 0, WORLD, &requests[i]);
        }
        for (int i = 0; i < WINDOW; i++) {
            MPI_Isend(out[i], length(i), MPI_INT, 1 - rank, 0, WORLD, &requests[WINDOW + i]);
            if (rank == 0 && round == ROUNDS / 2 && i == WINDOW / 2) CHECK(system(argv[1]) == 0);
        }
        MPI_Waitall(2 * WINDOW, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < WINDOW; i++)
            for (int k = 0; k < length(i); k++) CHECK(in[i][k] == out[i][k]);
    }
    int doubled;
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &doubled, MPI_STATUS_IGNORE);
    CHECK(!doubled);
    return MPI_Finalize();
}
