// Rank 1 of 3 meets the fate that the argument names, while the others wait for it.
#include "../library/library.h"
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

static sigjmp_buf recovery;
static int *volatile nowhere;

static void recover(int signal) { siglongjmp(recovery, signal); }

__attribute__((noinline)) static void stumble(void) { *nowhere = 1; }

__attribute__((noinline)) static int descend(volatile int depth) {
    volatile char room[999];
    room[0] = depth;
    return depth < 0 ? 0 : descend(depth + 1) + room[0];
}

int main(int argc, char **argv) {
    const char *fate = argv[1];
    if (strcmp(fate, "handled-before") == 0) signal(SIGSEGV, recover);
    start(3);
    if (strcmp(fate, "handled-after") == 0) signal(SIGSEGV, recover);
    // The CPU can no more read this than a GPU's memory.
    int count = argc > 2 ? atoi(argv[2]) : 0, *room = calloc(count + 1, sizeof *room);
    void *unreadable = mmap(NULL, 1 << 22, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (rank == 0 && count) MPI_Recv(room, count, MPI_INT, 1, 0, WORLD, IGNORE);
    if (rank == 1 && !sigsetjmp(recovery, 1)) {
        if (strcmp(fate, "abort") == 0) abort();
        if (strcmp(fate, "gives-up") == 0) MPI_Abort(WORLD, 3);
        if (strcmp(fate, "overflow") == 0) descend(0);
        if (strcmp(fate, "unreadable") == 0) MPI_Send(unreadable, count, MPI_INT, 0, 0, WORLD);
        stumble();
    }
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
