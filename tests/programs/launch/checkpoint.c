// Runs until SIGTERM, and then takes two seconds to write a checkpoint. With an argument, rank 1
// crashes instead.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t is_warned;
static void warn(int number) { is_warned = number; }

int main(int argc, char **argv) {
    int rank, stop = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    signal(SIGTERM, warn);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) fclose(fopen("running", "w"));
    for (int own; !stop; usleep(10000)) {
        own = is_warned;
        MPI_Allreduce(&own, &stop, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
    }
    if (argc > 1 && rank == 1) raise(SIGSEGV);
    for (int step = 0; step < (argc > 1 ? 10000 : 20); step++) usleep(100000);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d has saved its state\n", rank);
    return MPI_Finalize();
}
