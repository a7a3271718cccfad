// In an MPI_Alltoallv of short or long blocks, one rank takes one block for empty and its peer does not.
// The receiver fails, all come back, and those that succeed have the right blocks.
#include "../library/library.h"

enum { LONGEST = 40000, MOST_RANKS = 32 };
static int block;

// The odd block goes from rank 0 to rank 1, so it is among the first that both handle.
static int attempt(int sent, int expected, int is_blocking) {
    static int out[MOST_RANKS * LONGEST], in[MOST_RANKS * LONGEST];
    int sends[MOST_RANKS], receives[MOST_RANKS], places[MOST_RANKS], code;
    for (int i = 0; i < size; i++) sends[i] = receives[i] = block, places[i] = i * block;
    for (int i = 0; i < size * block; i++) out[i] = rank, in[i] = -1;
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
    for (int round = 0; round < 4; round++) {
        int is_blocking = round % 2;
        block = round < 2 ? 3 : LONGEST;
        for (int sent = 0; sent <= block; sent += block) {
            int class = attempt(sent, block - sent, is_blocking);
            CHECK(class == MPI_ERR_TRUNCATE || (class == MPI_SUCCESS && rank != 1));
        }
        CHECK(attempt(0, 0, is_blocking) == MPI_SUCCESS);
        CHECK(attempt(block, block, is_blocking) == MPI_SUCCESS);
    }
    return MPI_Finalize();
}
