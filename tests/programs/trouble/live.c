// Until the named file is there, ranks 0 and 1 wait for the others, which loop in their own code.
#include "../library/library.h"
#include <unistd.h>

__attribute__((noinline)) static void relax(const char *name) {
    while (access(name, F_OK)) for (volatile long step = 0; step < 100000000; step++) {}
}

int main(int argc, char **argv) {
    start(4);
    if (rank >= 2) relax(argv[1]);
    CHECK(sum_over(WORLD, 1) == 4);
    return MPI_Finalize();
}
