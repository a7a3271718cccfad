// A rank's memory after an exchange with 26 neighbours, an all-to-all, and collectives on 20
// communicators. Prints the mean of the ranks in KiB: in all, private, shared and page tables.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { NEIGHBOURS = 26, FACE = 65536, EXCHANGES = 40, BLOCK = 1024, COMMS = 20, CALLS = 20 };

static long kib_in(const char *path, const char *format) {
    char line[256];
    long kib = 0;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) sscanf(line, format, &kib);
    fclose(file);
    return kib;
}

int main(void) {
    int rank, size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    // The same at every size, so that only the library's memory differs.
    static char out[256 * BLOCK], in[sizeof out];
    if (size > 256) MPI_Abort(WORLD, 2);
    memset(out, 0, sizeof out), memset(in, 0, sizeof in);
    for (int exchange = 0; exchange < EXCHANGES; exchange++)
        for (int d = 1; d <= NEIGHBOURS; d++)
            MPI_Sendrecv(out, FACE, MPI_BYTE, (rank + d) % size, 0, in, FACE, MPI_BYTE, (rank + size - d) % size, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Alltoall(out, BLOCK, MPI_BYTE, in, BLOCK, MPI_BYTE, WORLD);
    for (int copy = 0; copy < COMMS; copy++) {
        MPI_Comm comm;
        MPI_Comm_dup(WORLD, &comm);
        for (int call = 0; call < CALLS; call++) {
            MPI_Allreduce(out, in, call % 10 ? 1 : FACE / 8, MPI_DOUBLE, MPI_SUM, comm);
            if (call % 10 == 0) MPI_Bcast(in, FACE, MPI_BYTE, copy % size, comm), MPI_Barrier(comm);
        }
    }
    // Each shared page, of libraries too, is divided among those that map it.
    const char *rollup = "/proc/self/smaps_rollup";
    long private = kib_in(rollup, "Pss_Anon: %ld"), all = kib_in(rollup, "Pss: %ld");
    long own[] = {private, all - private, kib_in("/proc/self/status", "VmPTE: %ld")}, sums[3];
    MPI_Allreduce(own, sums, 3, MPI_LONG, MPI_SUM, WORLD);
    if (rank == 0)
        printf("%ld %ld %ld %ld\n", (sums[0] + sums[1] + sums[2]) / size, sums[0] / size, sums[1] / size, sums[2] / size);
    return MPI_Finalize();
}
