// ranks: 2
// A long accumulate is streamed: its target never holds more than a little of it.
#include "library.h"

enum { COUNT = 6 << 20, PAIRS = 50000 };

// Pieces must not cut an element that padding has split.
static void padded_elements(void) {
    static struct { double value; int index; } memory[PAIRS], given[PAIRS], old[PAIRS];
    MPI_Win win;
    for (int i = 0; i < PAIRS; i++) memory[i].value = i % 3, memory[i].index = i, given[i].value = 1.5, given[i].index = -i;
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Get_accumulate(given, PAIRS, MPI_DOUBLE_INT, old, PAIRS, MPI_DOUBLE_INT, 1 - rank, 0, PAIRS,
                       MPI_DOUBLE_INT, MPI_MAXLOC, win);
    MPI_Win_fence(0, win);
    for (int i = 0; i < PAIRS; i++) CHECK(old[i].index == i && memory[i].index == (i % 3 == 2 ? i : -i));
    MPI_Win_free(&win);
}

int main(void) {
    start(2);
    padded_elements();
    int *memory = malloc(COUNT * sizeof(int)), *old = malloc(COUNT * sizeof(int));
    for (int i = 0; i < COUNT; i++) memory[i] = i, old[i] = -1;
    MPI_Win win;
    MPI_Win_create(memory, COUNT * sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    long before = peak_kib();
    if (rank == 1) MPI_Accumulate(memory, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_SUM, win);
    if (rank == 1) MPI_Get_accumulate(NULL, 0, MPI_INT, old, COUNT, MPI_INT, 0, 0, COUNT, MPI_INT, MPI_NO_OP, win);
    MPI_Win_fence(0, win);
    CHECK(rank == 1 || peak_kib() - before < (long)(COUNT * sizeof(int)) / 2 / 1024);
    for (int i = 0; i < COUNT; i++) CHECK((rank == 0 ? memory : old)[i] == 2 * i);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
