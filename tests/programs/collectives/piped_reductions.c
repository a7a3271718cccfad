// Long reductions of two ranks share a ring with broadcasts, and must keep their place in it when they fail.
#include "../cases/check.h"
#include <unistd.h>

enum { MOST = 100000 };
static int data[MOST], sum[MOST];

static int reduce(int round, int count, int root) {
    for (int at = 0; at < count; at++) data[at] = round + at * (rank + 1);
    int code = MPI_Reduce(rank == root && round % 3 == 0 ? MPI_IN_PLACE : data, round % 3 ? sum : data, count, MPI_INT, MPI_SUM, root, WORLD);
    for (int at = 0; code == MPI_SUCCESS && rank == root && at < count; at++) CHECK((round % 3 ? sum : data)[at] == 2 * round + 3 * at);
    return code;
}

int main(void) {
    start(2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < 60; round++) {
        int root = round / 4 % 2, count = 10000 + round * 7919 % (MOST - 10000);
        if (round % 10 == rank) usleep(2000);
        CHECK(reduce(round, count, root) == MPI_SUCCESS);
        // Unequal lengths, two roots, and none.
        if (round % 5 == 1) CHECK(reduce(round, count - rank, root) != MPI_SUCCESS);
        if (round % 5 == 2) CHECK(reduce(round, count, rank) != MPI_SUCCESS);
        if (round % 5 == 3) CHECK(reduce(round, count, 1 - rank) != MPI_SUCCESS);
        for (int at = 0; at < count; at++) data[at] = rank == round % 2 ? round - at : 0;
        CHECK(MPI_Bcast(data, count, MPI_INT, round % 2, WORLD) == MPI_SUCCESS);
        for (int at = 0; at < count; at++) CHECK(data[at] == round - at);
    }
    return MPI_Finalize();
}
