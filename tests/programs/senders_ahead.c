// usage: senders_ahead FOLDER
// Every other rank has sent the long messages of several steps before rank 0 waits for the first step's.
#include "cases/check.h"
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { RANKS = 4, STEPS = 3, BYTES = 8 << 10 };

static char data[RANKS][BYTES];

// A message would make rank 0 poll, so a file says that a rank has sent.
static const char *file_of(int sender) {
    static char name[16];
    sprintf(name, "%d", sender);
    return name;
}

static void greet(void) {
    if (rank > 0) MPI_Sendrecv(NULL, 0, MPI_BYTE, 0, STEPS, NULL, 0, MPI_BYTE, 0, STEPS, WORLD, MPI_STATUS_IGNORE);
    for (int peer = 1; rank == 0 && peer < RANKS; peer++) MPI_Recv(NULL, 0, MPI_BYTE, peer, STEPS, WORLD, MPI_STATUS_IGNORE);
    for (int peer = 1; rank == 0 && peer < RANKS; peer++) MPI_Send(NULL, 0, MPI_BYTE, peer, STEPS, WORLD);
}

int main(int argc, char **argv) {
    start(RANKS);
    CHECK(argc == 2 && chdir(argv[1]) == 0);
    // The first send to a peer polls, so only the second round lets the senders go.
    for (int round = 0; round < 2; round++) greet();
    if (rank > 0) {
        for (int step = 0; step < STEPS; step++)
            MPI_Send(memset(data[0], step + rank, BYTES), BYTES, MPI_BYTE, 0, step, WORLD);
        CHECK(close(creat(file_of(rank), 0600)) == 0);
        return MPI_Finalize();
    }
    for (int peer = 1; peer < RANKS; peer++)
        while (access(file_of(peer), F_OK) != 0) usleep(1000);
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[RANKS - 1];
        for (int peer = 1; peer < RANKS; peer++)
            MPI_Irecv(data[peer], BYTES, MPI_BYTE, peer, step, WORLD, &requests[peer - 1]);
        MPI_Waitall(RANKS - 1, requests, MPI_STATUSES_IGNORE);
        for (int peer = 1; peer < RANKS; peer++) CHECK(data[peer][0] == step + peer && data[peer][BYTES - 1] == step + peer);
    }
    return MPI_Finalize();
}
