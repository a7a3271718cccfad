// ranks: 2
// Many short accesses of all kinds take effect in order, and none waits for a flush to leave.
#include "library.h"

enum { COUNT = 5000, WIDEST = 5 };
static int exposed[1 + 2 * COUNT * WIDEST], given[COUNT * WIDEST], got[COUNT * WIDEST], before[COUNT];

static void accesses(MPI_Win win, int salt) {
    static const int one = 1;
    for (int i = 0; i < COUNT; i++) {
        int at = i * WIDEST, width = 1 + i % WIDEST;
        MPI_Put(given + at, width, MPI_INT, 1 - rank, 1 + at, width, MPI_INT, win);
        MPI_Get(got + at, width, MPI_INT, 1 - rank, 1 + COUNT * WIDEST + at, width, MPI_INT, win);
        if (i == 0) MPI_Accumulate(&given[0], 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_REPLACE, win);
        if (i % 3 != salt) MPI_Accumulate(&one, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, MPI_SUM, win);
        else MPI_Fetch_and_op(&one, &before[i], MPI_INT, 1 - rank, 0, MPI_SUM, win);
    }
}

int main(void) {
    start(2);
    MPI_Win win;
    MPI_Win_create(exposed, sizeof exposed, sizeof *exposed, MPI_INFO_NULL, WORLD, &win);
    for (int salt = 0; salt < 2; salt++) {
        for (int i = 0; i < COUNT * WIDEST; i++) given[i] = i + salt, exposed[1 + COUNT * WIDEST + i] = -i - salt;
        MPI_Win_fence(0, win);
        if (salt) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1 - rank, 0, win);
        accesses(win, salt);
        if (salt) MPI_Win_unlock(1 - rank, win);
        MPI_Win_fence(0, win);
        for (int i = 0; i < COUNT; i++) {
            for (int at = i * WIDEST; at <= i * WIDEST + i % WIDEST; at++)
                CHECK(exposed[1 + at] == at + salt && got[at] == -at - salt);
            CHECK(i % 3 != salt || before[i] == salt + i);
        }
        CHECK(exposed[0] == salt + COUNT);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    if (rank == 0) MPI_Put(&given[41], 1, MPI_INT, 1, 0, 1, MPI_INT, win);
    while (rank == 1 && *(volatile int *)exposed != 42) MPI_Win_sync(win);
    MPI_Barrier(WORLD);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
