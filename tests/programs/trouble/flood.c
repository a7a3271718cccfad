// Rank 0 sends COUNT numbers while rank 1 looks for another tag: `flood COUNT SECONDS` tests for it
// that long, and `flood COUNT` blocks on it, so that it must take in the whole flood.
#include "../library/library.h"
#include <sys/resource.h>

int main(int argc, char **argv) {
    start(2);
    long count = atol(argv[1]), number;
    if (rank == 0) {
        for (number = 0; number < count; number++) MPI_Send(&number, 1, MPI_LONG, 1, 0, WORLD);
        MPI_Send(NULL, 0, MPI_LONG, 1, 1, WORLD);
        return MPI_Finalize();
    }
    MPI_Request last;
    int has_come = 0;
    MPI_Irecv(NULL, 0, MPI_LONG, 0, 1, WORLD, &last);
    if (argc == 2) MPI_Wait(&last, IGNORE);
    for (double end = MPI_Wtime() + (argc > 2 ? atof(argv[2]) : 0); MPI_Wtime() < end;)
        MPI_Test(&last, &has_come, IGNORE);
    for (long expected = 0; expected < count; expected++) {
        MPI_Recv(&number, 1, MPI_LONG, 0, 0, WORLD, IGNORE);
        CHECK(number == expected);
    }
    MPI_Wait(&last, IGNORE);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%ld MiB\n", usage.ru_maxrss >> 10);
    return MPI_Finalize();
}
