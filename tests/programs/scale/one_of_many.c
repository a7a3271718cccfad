// usage: one_of_many [collectives]
// Prints what MPI_Init has cost this rank. With the argument, it then names and makes four collective calls.
#include "../cases/check.h"
#include <string.h>
#include <time.h>
#include <unistd.h>

// What the process has written, and its page tables. The clean pages of libraries are the host's.
static long own_kib(void) {
    char line[256];
    long total = 0, kib;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "RssAnon: %ld", &kib) == 1 || sscanf(line, "RssShmem: %ld", &kib) == 1 ||
            sscanf(line, "VmPTE: %ld", &kib) == 1)
            total += kib;
    fclose(status);
    return total;
}

int main(int argc, char **argv) {
    struct timespec cpu;
    setvbuf(stdout, NULL, _IOLBF, 0);
    MPI_Init(&argc, &argv);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    MPI_Comm_size(WORLD, &size);
    printf("size %d\nkib %ld\ncpu_ms %ld\n", size, own_kib(), cpu.tv_sec * 1000 + cpu.tv_nsec / 1000000);
    if (argc > 1) {
        MPI_Comm copy, part;
        int one = 1, sum, part_size;
        puts("call barrier"), MPI_Barrier(WORLD);
        puts("call allreduce"), MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        puts("call dup"), MPI_Comm_dup(WORLD, &copy);
        puts("call split"), MPI_Comm_split(copy, 0, 0, &part);
        MPI_Comm_size(part, &part_size);
        CHECK(sum == size && part_size == size);
        printf("call none\nkib %ld\n", own_kib());
    }
    // MPI_Finalize would wait for the ranks that do not exist.
    _exit(0);
}
