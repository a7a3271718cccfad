// Prints a great deal while its standard descriptors are closed. With an argument it closes them
// itself, after MPI_Init and before its first message.
#include "../library/library.h"
#include <sys/stat.h>
#include <unistd.h>

int main(int argc, char **argv) {
    (void)argv;
    start(2);
    for (int descriptor = 0; argc > 1 && descriptor < 3; descriptor++) close(descriptor);
    for (int step = 0; step < 200; step++) {
        CHECK(sum_over(WORLD, step) == 2 * step);
        printf("%4000d\n", step), fprintf(stderr, "%d\n", step);
        // The other rank goes to sleep, and has to be woken.
        if (step == rank) usleep(700000);
    }
    for (int descriptor = 0; descriptor < 3; descriptor++) {
        struct stat file;
        CHECK(fstat(descriptor, &file) != 0 || S_ISCHR(file.st_mode));
        CHECK(write(descriptor, "", 1) < 0);
    }
    return MPI_Finalize();
}
