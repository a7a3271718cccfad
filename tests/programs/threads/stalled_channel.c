// usage: stalled_channel MILLISECONDS
// One thread is stopped inside a send, by a fault on its buffer. Says whether another thread gets
// through its calls on another communicator within that time.
#include "../cases/check.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

static MPI_Comm comms[2];
static MPI_Datatype every_other;
static atomic_int is_ready, is_stalled, has_got_through, was_parallel;
static int patience, *page;

static void make_calls(MPI_Comm comm) {
    int out[4] = {1, 2, 3, 4}, in[4] = {0}, sum, flag, index;
    MPI_Request requests[2];
    MPI_Comm_rank(comm, &sum);
    MPI_Irecv(in, 1, every_other, 0, 0, comm, requests);
    MPI_Isend(out, 2, MPI_INT, 0, 0, comm, requests + 1);
    MPI_Waitany(2, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    MPI_Iprobe(0, 0, comm, &flag, MPI_STATUS_IGNORE);
    MPI_Sendrecv(out + 3, 1, MPI_INT, 0, 0, in + 3, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    MPI_Allreduce(out + 2, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK(in[0] == 1 && in[2] == 2 && in[3] == 4 && sum == 3 && !flag);
}

static void *other(void *unused) {
    make_calls(comms[1]);
    for (is_ready = 1; !is_stalled;) usleep(1000);
    make_calls(comms[1]);
    has_got_through = 1;
    return unused;
}

static void stall(int signal) {
    (void)signal, is_stalled = 1;
    for (int waited = 0; waited < patience && !has_got_through; waited++) usleep(1000);
    was_parallel = has_got_through;
    mprotect(page, getpagesize(), PROT_READ);
}

int main(int count, char **arguments) {
    start_with(MPI_THREAD_MULTIPLE, 1);
    pthread_t thread;
    int got;
    patience = atoi(arguments[count - 1]);
    page = mmap(NULL, getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MPI_Type_vector(2, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    for (int i = 0; i < 2; i++) MPI_Comm_dup(WORLD, comms + i);
    make_calls(comms[0]);
    pthread_create(&thread, NULL, other, NULL);
    while (!is_ready) usleep(1000);
    signal(SIGSEGV, stall);
    MPI_Sendrecv(page, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, comms[0], MPI_STATUS_IGNORE);
    pthread_join(thread, NULL);
    puts(was_parallel ? "parallel" : "in turn");
    return MPI_Finalize();
}
