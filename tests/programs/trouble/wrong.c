// Programs that hang or misuse MPI, on 4 ranks. The argument picks one.
#include "../library/library.h"
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static int value[8], *data;
static const char *chosen;
#define CASE(name) if (strcmp(chosen, #name) == 0)

static void *receive_in_thread(void *unused) {
    MPI_Recv(value + 1, 1, MPI_INT, rank ^ 1, 6, WORLD, IGNORE);
    return unused;
}

static void deadlocks(int next, int before) {
    MPI_Request requests[2];
    MPI_Comm copy;
    MPI_Win window;
    CASE(ring) MPI_Recv(value, 1, MPI_INT, before, 3, WORLD, IGNORE);
    CASE(long_sends) MPI_Send(data, LONG, MPI_INT, rank ^ 1, 0, WORLD);
    CASE(to_itself) if (rank == 2) MPI_Ssend(value, 1, MPI_INT, 2, 4, WORLD);
    CASE(nobody_sends) if (rank == 1) MPI_Recv(value, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    CASE(probe) if (rank == 0) MPI_Probe(3, 5, WORLD, IGNORE);
    CASE(while_others_compute) rank < 2 ? MPI_Recv(value, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE) : sleep(100);
    CASE(barrier_against_receive) rank ? MPI_Barrier(WORLD) : MPI_Recv(value, 1, MPI_INT, 1, 0, WORLD, IGNORE);
    CASE(wrong_source) {
        if (rank == 2) MPI_Send(value, 1, MPI_INT, 0, 1, WORLD);
        if (rank == 0) MPI_Recv(value, 1, MPI_INT, 1, 1, WORLD, IGNORE);
    }
    CASE(wrong_comm) {
        MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_set_name(copy, "halo");
        if (rank == 1) MPI_Send(value, 1, MPI_INT, 0, 1, copy);
        if (rank == 0) MPI_Recv(value, 1, MPI_INT, 1, 1, WORLD, IGNORE);
    }
    CASE(waitall) {
        MPI_Irecv(value, 1, MPI_INT, before, 1, WORLD, &requests[0]);
        MPI_Issend(value + 1, 1, MPI_INT, next, 2, WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    CASE(skipped_ibarrier) if (rank) MPI_Ibarrier(WORLD, requests), MPI_Wait(requests, IGNORE);
    CASE(skipped_split) if (rank) MPI_Comm_split(WORLD, 0, 0, &copy);
    CASE(late_barrier) for (int round = 0; round < 50 + (rank > 0); round++) MPI_Barrier(WORLD);
    CASE(lock) {
        int *base;
        MPI_Win_allocate(sizeof *base, 1, MPI_INFO_NULL, WORLD, &base, &window);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(value, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
        MPI_Barrier(WORLD);
    }
    CASE(catching_interrupts) signal(SIGINT, _exit), MPI_Recv(value, 1, MPI_INT, before, 7, WORLD, IGNORE);
    CASE(threads) {
        pthread_t thread;
        pthread_create(&thread, NULL, receive_in_thread, NULL);
        pthread_join(thread, NULL);
    }
}

static void mistakes(void) {
    MPI_Request request;
    CASE(calls) rank == 2 ? MPI_Barrier(WORLD) : MPI_Bcast(value, 1, MPI_INT, 0, WORLD);
    CASE(roots) MPI_Bcast(value, 1, MPI_INT, rank == 3, WORLD);
    CASE(operations) MPI_Allreduce(value, value + 1, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD);
    CASE(sizes) MPI_Allreduce(data, data + 4, rank ? 2 : 4, MPI_INT, MPI_SUM, WORLD);
    CASE(collective_types) MPI_Bcast(value, 1, rank ? MPI_FLOAT : MPI_INT, 0, WORLD);
    CASE(started_roots) MPI_Ibcast(value, 1, MPI_INT, rank, WORLD, &request), MPI_Wait(&request, IGNORE);
    CASE(types) {
        if (rank == 0) MPI_Send(value, 2, MPI_INT, 1, 9, WORLD);
        if (rank == 1) MPI_Recv(value, 1, MPI_DOUBLE, 0, 9, WORLD, IGNORE);
    }
    CASE(changed) {
        MPI_Isend(value, 1, MPI_INT, rank ^ 1, 0, WORLD, &request);
        value[0]++;
        MPI_Recv(value + 1, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
        MPI_Wait(&request, IGNORE);
    }
    CASE(buffering) {
        MPI_Send(value, 1, MPI_INT, rank ^ 1, 0, WORLD);
        MPI_Recv(value, 1, MPI_INT, rank ^ 1, 0, WORLD, IGNORE);
    }
    CASE(own_slot) MPI_Allgather(value + rank, 1, MPI_INT, value, 1, MPI_INT, WORLD);
    CASE(request_left) if (rank == 1) MPI_Irecv(value, 1, MPI_INT, 0, 0, WORLD, &request);
    CASE(message_left) if (rank == 1) MPI_Isend(value, 1, MPI_INT, 2, 12, WORLD, &request), MPI_Request_free(&request);
}

int main(int argc, char **argv) {
    chosen = argv[argc - 1], data = calloc(LONG, sizeof *data);
    start_with(strcmp(chosen, "threads") ? MPI_THREAD_SINGLE : MPI_THREAD_MULTIPLE, 4);
    deadlocks((rank + 1) % 4, (rank + 3) % 4);
    mistakes();
    return MPI_Finalize();
}
