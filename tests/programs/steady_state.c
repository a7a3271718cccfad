// usage: steady_state [iallreduce]
// Counts the allocations and system calls that short messages make once they are warmed up, or the
// allocations of one non-blocking collective.
#define _GNU_SOURCE
#include "cases/check.h"
#include <signal.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

enum { WINDOW = 8, WARM_UP = 100, MEASURED = 300 };
static volatile long allocations, system_calls;
static volatile char gate = SYSCALL_DISPATCH_FILTER_ALLOW;

// The program's own allocator comes first for every library, the components included.
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);
void *malloc(size_t bytes) { return allocations++, __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return allocations++, __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return allocations++, __libc_realloc(old, bytes); }
int posix_memalign(void **made, size_t alignment, size_t bytes) {
    return allocations++, !(*made = __libc_memalign(alignment, bytes));
}

// While the gate is shut, the kernel signals instead of making a call. It is then made again.
static void caught(int signal, siginfo_t *info, void *context) {
    (void)signal, (void)info;
    gate = SYSCALL_DISPATCH_FILTER_ALLOW;
    system_calls++;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] -= 2;
}

static void traffic(void) {
    static char out[1024], in[WINDOW][1024];
    MPI_Request requests[2 * WINDOW];
    MPI_Status statuses[2 * WINDOW];
    int peer = 1 - rank;
    for (int bytes = 8; bytes <= 1024; bytes *= 128) {
        for (int sender = 0; sender < 2; sender++) {
            if (rank == sender) MPI_Send(out, bytes, MPI_BYTE, peer, 0, WORLD);
            else MPI_Recv(in, bytes, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, statuses);
        }
        // Probing first makes sure that this one waits as an unexpected message.
        MPI_Send(out, bytes, MPI_BYTE, peer, 1, WORLD);
        MPI_Probe(peer, 1, WORLD, statuses);
        MPI_Recv(in, bytes, MPI_BYTE, peer, 1, WORLD, statuses);
        for (int i = 0; i < WINDOW; i++) MPI_Irecv(in[i], bytes, MPI_BYTE, peer, 2, WORLD, &requests[i]);
        MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 3, NULL, 0, MPI_BYTE, peer, 3, WORLD, statuses);
        for (int i = 0; i < WINDOW; i++) MPI_Isend(out, bytes, MPI_BYTE, peer, 2, WORLD, &requests[WINDOW + i]);
        MPI_Waitall(2 * WINDOW, requests, statuses);
    }
}

// Fills the free lists as deeply as any timing of `traffic` could.
static void pile_up(void) {
    static char room[1024];
    const int lengths[] = {0, 8, 1024};
    for (int i = 0; i < 3 * WINDOW; i++) MPI_Send(room, lengths[i % 3], MPI_BYTE, 1 - rank, 4, WORLD);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, 1 - rank, 5, NULL, 0, MPI_BYTE, 1 - rank, 5, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < 3 * WINDOW; i++) MPI_Recv(room, 1024, MPI_BYTE, 1 - rank, 4, WORLD, MPI_STATUS_IGNORE);
}

static void iallreduces(int count) {
    for (int i = 0, sum; i < count; i++) {
        MPI_Request request;
        MPI_Iallreduce(&i, &sum, 1, MPI_INT, MPI_SUM, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == 2 * i);
    }
}

int main(int argc, char **argv) {
    start(2);
    CHECK(allocations > 0);
    if (argc > 1) {
        iallreduces(WARM_UP);
        allocations = 0;
        iallreduces(MEASURED);
        printf("%s: %ld allocations\n", argv[1], allocations);
        return MPI_Finalize();
    }
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = caught, .sa_flags = SA_SIGINFO}, NULL);
    CHECK(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &gate) == 0);
    gate = SYSCALL_DISPATCH_FILTER_BLOCK;
    CHECK(getppid() > 0 && system_calls == 1);

    pile_up();
    for (int i = 0; i < WARM_UP; i++) traffic();
    allocations = system_calls = 0;
    for (int i = 0; i < MEASURED; i++) {
        gate = SYSCALL_DISPATCH_FILTER_BLOCK;
        traffic();
    }
    gate = SYSCALL_DISPATCH_FILTER_ALLOW;
    printf("%ld allocations, %ld system calls\n", allocations, system_calls);
    return MPI_Finalize();
}
