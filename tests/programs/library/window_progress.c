// ranks: 3
// Passive-target accesses complete while their target computes, and makes no MPI call.
#include "library.h"
#include <unistd.h>

enum { ORIGINS = 2, BYTES = (LONG + 2) * sizeof(int) };

static int out[LONG], in[LONG];

// The last two elements are a counter, and the number of origins that have finished.
static void visit(MPI_Win win, MPI_Aint start) {
    MPI_Aint counter = start + LONG * sizeof(int), finished = counter + sizeof(int);
    int one = 1, before;
    usleep(50 * 1000);
    for (int i = 0; i < LONG; i++) out[i] = i + rank;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    MPI_Put(out, LONG, MPI_INT, 0, start, LONG, MPI_INT, win);
    MPI_Win_flush(0, win);
    MPI_Accumulate(out, LONG, MPI_INT, 0, start, LONG, MPI_INT, MPI_SUM, win);
    MPI_Win_flush(0, win);
    MPI_Get(in, LONG, MPI_INT, 0, start, LONG, MPI_INT, win);
    MPI_Win_unlock(0, win);
    for (int i = 0; i < LONG; i++) CHECK(in[i] == 2 * out[i]);

    MPI_Win_lock_all(0, win);
    MPI_Fetch_and_op(&one, &before, MPI_INT, 0, counter, MPI_SUM, win);
    MPI_Win_unlock_all(win);
    CHECK(before >= 0 && before < ORIGINS);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Accumulate(&one, 1, MPI_INT, 0, finished, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_unlock(0, win);
}

static void exercise(MPI_Win win, volatile int *memory, MPI_Aint start) {
    memory[LONG] = memory[LONG + 1] = 0;
    MPI_Bcast(&start, 1, MPI_AINT, 0, WORLD);
    if (rank != 0) visit(win, start);
    for (int naps = 0; rank == 0 && memory[LONG + 1] < ORIGINS; naps++) {
        CHECK(naps < 6000);
        usleep(10 * 1000);
    }
    CHECK(rank != 0 || memory[LONG] == ORIGINS);
    MPI_Win_free(&win);
}

int main(void) {
    start(1 + ORIGINS);
    MPI_Win win;
    MPI_Aint address;
    int *memory;
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    exercise(win, memory, 0);
    memory = malloc(BYTES);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    exercise(win, memory, 0);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, memory, BYTES);
    MPI_Get_address(memory, &address);
    exercise(win, memory, address);
    return MPI_Finalize();
}
