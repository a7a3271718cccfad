// Broadcasts of uneven lengths, in runs from one root, while each rank in turn lags behind.
#include "../cases/check.h"
#include <unistd.h>

enum { MOST = 40000 };
static int data[MOST];

int main(void) {
    start(5);
    for (int round = 0; round < 200; round++) {
        int root = round / 25 % size, count = 1 + round * 7919 % MOST;
        if (round % 10 == 0 && rank == round / 10 % size) usleep(5000);
        for (int at = 0; at < count; at++) data[at] = rank == root ? round * MOST + at : -1;
        MPI_Bcast(data, count, MPI_INT, root, WORLD);
        for (int at = 0; at < count; at++) CHECK(data[at] == round * MOST + at);
    }
    return MPI_Finalize();
}
