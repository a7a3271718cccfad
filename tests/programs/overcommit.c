// usage: overcommit BYTES
// Shared windows with parts of that size are made until the host's memory would not back another. That is
// an error on all ranks, and every page that was granted can be used.
#include "library/library.h"

int main(int argc, char **argv) {
    start(2);
    return_errors(WORLD);
    MPI_Win wins[100];
    char *bases[100];
    long bytes = atol(argv[1]), made = 0, code;
    while (!(code = MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, WORLD, &bases[made], &wins[made]))) CHECK(++made < 100);
    CHECK(class_of(code) == MPI_ERR_NO_MEM && sum_over(WORLD, made) == 2 * made);
    printf("%ld windows\n", made);
    while (made-- > 0) memset(bases[made], 1, bytes), MPI_Win_free(&wins[made]);
    return MPI_Finalize();
}
