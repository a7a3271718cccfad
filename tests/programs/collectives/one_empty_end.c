// In an MPI_Alltoallv of long blocks, one rank takes one block for empty and its peer does not.
// The peer fails, all come back, and those that succeed have the right blocks.
#include "../library/library.h"

enum { BLOCK = 40000, MOST_RANKS = 32 };

// The odd block goes from rank 0 to rank 1, so it is among the first that both handle.
static int attempt(int sent, int expected, int is_blocking) {
    static int out[MOST_RANKS * BLOCK], in[MOST_RANKS * BLOCK];
    int sends[MOST_RANKS], receives[MOST_RANKS], places[MOST_RANKS], code;
    for (int i = 0; i < size; i++) sends[i] = receives[i] = BLOCK, places[i] = i * BLOCK;
    for (int i = 0; i < size * BLOCK; i++) out[i] = rank, in[i] = -1;
    if (rank == 0) sends[1] = sent;
    if (rank == 1) receives[0] = expected;
    if (is_blocking) {
        code = MPI_Alltoallv(out, sends, places, MPI_INT, in, receives, places, MPI_INT, WORLD);
    } else {
        MPI_Request request;
        MPI_Ialltoallv(out, sends, places, MPI_INT, in, receives, places, MPI_INT, WORLD, &request);
        code = MPI_Wait(&request, IGNORE);
    }
    for (int from = 0; !code && from < size; from++)
        for (int i = 0; i < receives[from]; i++) CHECK(in[places[from] + i] == from);
    return class_of(code);
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(size <= MOST_RANKS);
    return_errors(WORLD);
    for (int is_blocking = 0; is_blocking < 2; is_blocking++) {
        int class = attempt(0, BLOCK, is_blocking);
        CHECK(class == MPI_ERR_TRUNCATE || (class == MPI_SUCCESS && rank != 1));
        class = attempt(BLOCK, 0, is_blocking);
        CHECK(class == MPI_ERR_TRUNCATE || class == MPI_SUCCESS);
        CHECK(attempt(BLOCK, BLOCK, is_blocking) == MPI_SUCCESS);
    }
    return MPI_Finalize();
}
