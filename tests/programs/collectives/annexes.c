// Rank 0 posts data of the lengths around those of a flag's annex, as far ahead of its readers as it can.
#include "../library/library.h"
#include <unistd.h>

enum { LONGEST = 1089, CALLS = 600, LEAD = 12, MOST_RANKS = 4 };
static unsigned char out[LONGEST], in[MOST_RANKS * LONGEST];

static unsigned char value(int call, int at) { return (unsigned char)(7 * call + at); }

// Only rank 0 has other bytes than zero. Every collective then gives those.
static void perform(int call, int len) {
    for (int at = 0; at < len; at++) out[at] = rank == 0 ? value(call, at) : 0, in[at] = out[at];
    int last = size - 1, kind = call % 4;
    if (kind == 0) MPI_Bcast(in, len, MPI_BYTE, 0, WORLD);
    if (kind == 1) MPI_Scan(out, in, len, MPI_BYTE, MPI_BOR, WORLD);
    if (kind == 2) MPI_Reduce(out, in, len, MPI_BYTE, MPI_BOR, last, WORLD);
    if (kind == 3) MPI_Gather(out, len, MPI_BYTE, in, len, MPI_BYTE, last, WORLD);
    for (int at = 0; (kind < 2 || rank == last) && at < len; at++) CHECK(in[at] == value(call, at));
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(size <= MOST_RANKS);
    const int lengths[] = {108, 109, 112, 113, 508, 509, 512, 513, 576, 577, 1024, 1025, 1084, 1085, 1088, 1089};
    const int count = sizeof lengths / sizeof *lengths;
    for (int call = 0; call < CALLS * count; call++) {
        if (rank == size - 1 && call % CALLS == 0) usleep(10000);
        perform(call, lengths[call / CALLS]);
    }
    for (int call = 0; call < CALLS; call++) perform(call, lengths[call / 4 % count]);

    // More calls than it has buffers, before any other rank begins.
    MPI_Barrier(WORLD);
    if (rank != 0) MPI_Recv(NULL, 0, MPI_BYTE, 0, 0, WORLD, IGNORE);
    for (int call = 0; call < LEAD; call++) perform(call, 500);
    for (int to = 1; rank == 0 && to < size; to++) MPI_Send(NULL, 0, MPI_BYTE, to, 0, WORLD);
    return MPI_Finalize();
}
