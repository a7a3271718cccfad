// ranks: 2
// Threads that block in MPI let the others in, and can be released by them.
#include "library.h"
#include <pthread.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 300 };
static MPI_Comm comms[THREADS];

static void *chatter(void *argument) {
    int thread = (intptr_t)argument, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int round = 0, got; round < ROUNDS; round++) {
        MPI_Request request;
        int word = thread * ROUNDS + round;
        MPI_Irecv(&got, 1, MPI_INT, 1 - rank, thread, WORLD, &request);
        MPI_Ssend(&word, 1, MPI_INT, 1 - rank, thread, WORLD);
        MPI_Wait(&request, IGNORE);
        CHECK(got == word && sum_over(comms[thread], word) == 2 * word);
    }
    return NULL;
}

static int query(void *extra, MPI_Status *status) { return (void)extra, (void)status, MPI_SUCCESS; }
static int release(void *extra) { return (void)extra, MPI_SUCCESS; }
static int cancel(void *extra, int complete) { return (void)extra, (void)complete, MPI_SUCCESS; }

static MPI_Request awaited[2];

// Each pause lets the main thread fall asleep in its call.
static void *free_the_main_thread(void *unused) {
    usleep(20000);
    MPI_Send(&size, 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    usleep(20000);
    MPI_Grequest_complete(awaited[0]);
    usleep(20000);
    MPI_Cancel(&awaited[1]);
    return unused;
}

int main(void) {
    start_with(MPI_THREAD_MULTIPLE, 2);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) MPI_Comm_dup(WORLD, &comms[i]);
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, chatter, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    MPI_Status statuses[2];
    int got, cancelled;
    MPI_Grequest_start(query, release, cancel, NULL, &awaited[0]);
    MPI_Irecv(NULL, 0, MPI_INT, 0, 1, MPI_COMM_SELF, &awaited[1]);
    pthread_create(threads, NULL, free_the_main_thread, NULL);
    MPI_Recv(&got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, IGNORE);
    MPI_Waitall(2, (MPI_Request[]){awaited[0], awaited[1]}, statuses);
    MPI_Test_cancelled(&statuses[1], &cancelled);
    CHECK(got == size && cancelled);
    pthread_join(threads[0], NULL);
    return MPI_Finalize();
}
