// usage: mixed_exchanges LONGEST
// Two ranks send each other bursts of messages of any length up to LONGEST words, which leaves each
// with odd blocks of the other's.
#include "cases/check.h"

enum { BURST = 7, ROUNDS = 120 };

// The same on both ranks.
static int draw(int below) {
    static unsigned long state = 1;
    state = state * 6364136223846793005ul + 1442695040888963407ul;
    return (int)((state >> 33) % below);
}

int main(int argc, char **argv) {
    start(2);
    CHECK(argc == 2);
    int longest = atoi(argv[1]), room = 2 * longest;
    int *out = malloc(sizeof *out * BURST * room), *in = malloc(sizeof *in * BURST * room);
    MPI_Datatype types[] = {MPI_INT, MPI_INT, MPI_INT, MPI_INT};
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &types[0]);
    MPI_Type_commit(&types[0]);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2 * BURST];
        int counts[BURST], started = 0, received = 0;
        for (int sender = 0; sender < 2; sender++) {
            for (int i = 0, messages = draw(BURST + 1); i < messages; i++) {
                int count = draw(longest) >> draw(4), kind = draw(4), *data = out + i * room;
                if (sender == rank) {
                    for (int at = 0; at < count; at++) data[kind ? at : 2 * at] = (at * BURST + i) * ROUNDS + round;
                    MPI_Isend(data, count, types[kind], 1 - rank, 0, WORLD, &requests[started++]);
                } else {
                    MPI_Irecv(in + i * room, count, MPI_INT, sender, 0, WORLD, &requests[started++]);
                    counts[received++] = count;
                }
            }
        }
        MPI_Waitall(started, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < received; i++)
            for (int at = 0; at < counts[i]; at++) CHECK(in[i * room + at] == (at * BURST + i) * ROUNDS + round);
    }
    MPI_Type_free(&types[0]);
    free(out), free(in);
    return MPI_Finalize();
}
