// usage: direct send|allreduce
// Long calls on device memory, between two ranks that have their contexts before MPI_Init. Says whether
// Tutti copied the data through the host.
#include "model.h"
#include "shapes.h"

int main(int argc, char **argv) {
    setenv("GPU_MEMORY", "device", 1), use_device(0);
    start(2);
    Shaped it = shaped(DENSE, LONG);
    int reduces = !strcmp(argv[1], "allreduce");
    long copied = 0;
    // The first call sets up what the second uses.
    for (int seed = 0; seed < 2; seed++) {
        refill(&it, seed, rank == 0 || reduces ? LONG : 0);
        copied = -figure("host_bytes");
        if (reduces) MPI_Allreduce(MPI_IN_PLACE, DATA(it), MPI_SUM, WORLD);
        else if (rank == 0) MPI_Send(DATA(it), 1, 0, WORLD);
        else MPI_Recv(DATA(it), 0, 0, WORLD, IGNORE);
        copied += figure("host_bytes");
        CHECK(has_multiples(&it, seed, LONG, 1 + reduces));
    }
    puts(copied < LONG ? "in place" : "through the host");
    return MPI_Finalize();
}
