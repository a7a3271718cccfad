// Correct programs, on 3 ranks, in which all that the library can see stands still for a while.
#include "../library/library.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { SECONDS = 5 };
static int value;

static void *send_late(void *unused) {
    sleep(SECONDS);
    for (int to = 0; to < 3; to++) MPI_Send(&value, 1, MPI_INT, to, 0, WORLD);
    return unused;
}

int main(int argc, char **argv) {
    const char *chosen = argv[argc - 1];
    start_with(MPI_THREAD_MULTIPLE, 3);
    if (strcmp(chosen, "thread") == 0) {
        pthread_t thread;
        if (rank == 0) pthread_create(&thread, NULL, send_late, NULL);
        MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        if (rank == 0) pthread_join(thread, NULL);
    } else if (strcmp(chosen, "relay") == 0) {
        // Each has told of a long wait by the time that it is the one to compute.
        for (int turn = 0; turn < 3; turn++) {
            if (rank == turn) sleep(3);
            MPI_Barrier(WORLD);
        }
    } else if (strcmp(chosen, "stopped") == 0) {
        // Rank 0 is stopped within a wait, which has then been satisfied.
        if (rank == 0 && fork() == 0) {
            sleep(2), kill(getppid(), SIGSTOP), sleep(SECONDS), kill(getppid(), SIGCONT);
            _exit(0);
        }
        if (rank == 1) sleep(3);
        MPI_Barrier(WORLD);
        MPI_Barrier(WORLD);
    } else {
        // A message to rank 1 is on a link that the test has cut for a while.
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD);
        if (rank == 0) CHECK(system(argv[1]) == 0);
        if (rank == 1) MPI_Recv(&value, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        if (rank == 0) MPI_Send(&value, 1, MPI_INT, 1, 0, WORLD);
        if (rank < 2) MPI_Recv(&value, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
        if (rank == 1) MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
    }
    return MPI_Finalize();
}
