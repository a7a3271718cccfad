// Long messages from and into memory whose addresses keep coming to mean other pages.
#define _GNU_SOURCE
#include "../cases/check.h"
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 128 << 10, ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

// Twice, so that the second finds what the first has cached.
static void exchange(unsigned char *data) {
    static unsigned char fill;
    for (int sender = 0; sender < 2; sender++) {
        fill++;
        memset(data, rank == sender ? fill : 0, BYTES);
        if (rank == sender) MPI_Send(data, BYTES, MPI_BYTE, 1 - rank, 0, WORLD);
        else MPI_Recv(data, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < BYTES; i += 61) CHECK(data[i] == fill);
    }
}

static unsigned char *map(void *at, size_t bytes, int flags, int file) {
    void *made = mmap(at, bytes, PROT_READ | PROT_WRITE, flags | (at ? MAP_FIXED : 0), file, 0);
    CHECK(made != MAP_FAILED);
    return made;
}

int main(void) {
    start(2);
    unsigned char *data = map(NULL, BYTES, ANONYMOUS, -1);
    exchange(data);
    CHECK(syscall(SYS_munmap, data, BYTES) == 0);
    exchange(map(data, BYTES, ANONYMOUS, -1));
    exchange(map(data, BYTES, ANONYMOUS, -1));
    map(data + BYTES / 2, BYTES / 2, ANONYMOUS, -1);
    exchange(data);
    CHECK(madvise(data, BYTES, MADV_DONTNEED) == 0);
    exchange(data);

    unsigned char *other = map(NULL, BYTES, ANONYMOUS, -1);
    exchange(other);
    CHECK(mremap(other, BYTES, BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, data) == data);
    exchange(map(other, BYTES, ANONYMOUS, -1));
    exchange(data);

    // More changes than can wait to be looked at.
    map(data, BYTES, ANONYMOUS, -1);
    for (int i = 0; i < 300; i++) CHECK(madvise(other, BYTES, MADV_DONTNEED) == 0);
    exchange(data);

    // While the child lives, a write would move the parent to a copy of the page.
    pid_t child = fork();
    if (child == 0) return memset(data, 0xcc, BYTES / 2), pause(), 0;
    exchange(data);
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    exchange(data);

    // A file's pages can go with no change to the mapping.
    int file = memfd_create("remap", 0);
    CHECK(ftruncate(file, BYTES) == 0);
    exchange(map(data, BYTES, MAP_SHARED, file));
    CHECK(ftruncate(file, 0) == 0 && ftruncate(file, BYTES) == 0);
    exchange(data);

    // `free` unmaps in the first rounds, and shrinks the heap in the last.
    mallopt(M_TRIM_THRESHOLD, 0);
    for (int round = 0; round < 6; round++) {
        mallopt(M_MMAP_THRESHOLD, round < 3 ? BYTES / 2 : 8 * BYTES);
        exchange(data = malloc(4 * BYTES));
        free(data);
    }
    return MPI_Finalize();
}
