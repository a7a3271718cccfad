// ranks: 2
// A rank that waits or tests on one communicator keeps the others moving, whatever their channels.
#include "../cases/check.h"
#include <pthread.h>

enum { COMMS = 4, LONG = 1 << 20 };
static MPI_Comm comms[COMMS];
static int data[LONG];

// Rank 1 answers only when it has all of a long message and a sum, on which rank 0 does not wait.
static void ask(MPI_Comm moving, MPI_Comm awaited, int tests, int salt) {
    MPI_Request requests[3];
    int sum, answer = 0, done = 0;
    MPI_Iallreduce(&salt, &sum, 1, MPI_INT, MPI_SUM, moving, requests);
    if (rank == 0) {
        data[0] = data[LONG - 1] = salt;
        MPI_Isend(data, LONG, MPI_INT, 1, 0, moving, requests + 1);
        MPI_Irecv(&answer, 1, MPI_INT, 1, 1, awaited, requests + 2);
        while (tests && !done) MPI_Test(requests + 2, &done, MPI_STATUS_IGNORE);
        MPI_Wait(requests + 2, MPI_STATUS_IGNORE);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(answer == 4 * salt);
    } else {
        MPI_Recv(data, LONG, MPI_INT, 0, 0, moving, MPI_STATUS_IGNORE);
        MPI_Wait(requests, MPI_STATUS_IGNORE);
        answer = data[0] + data[LONG - 1] + sum;
        MPI_Send(&answer, 1, MPI_INT, 0, 1, awaited);
    }
}

static void *take_the_bias(void *unused) {
    MPI_Barrier(MPI_COMM_SELF);
    return unused;
}

int main(void) {
    start_with(MPI_THREAD_MULTIPLE, 2);
    for (int i = 0; i < COMMS; i++) MPI_Comm_dup(WORLD, comms + i);
    for (int round = 0; round < 2 * COMMS * COMMS; round++) {
        pthread_t thread;
        pthread_create(&thread, NULL, take_the_bias, NULL);
        pthread_join(thread, NULL);
        ask(comms[round % COMMS], comms[round / COMMS % COMMS], round >= COMMS * COMMS, round + 1);
    }
    return MPI_Finalize();
}
