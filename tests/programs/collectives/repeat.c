// usage: repeat COLLECTIVE BYTES TIMES [COMMUNICATORS]
// Repeats one blocking collective, on the world or on each of some copies that it makes and frees.
// Prints the KiB of shared memory that are in use at the end.
#define _GNU_SOURCE
#include "../cases/check.h"
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

// What the job's memory files hold. Only those can be asked for their seals.
static long shared_kib(void) {
    long blocks = 0;
    struct stat file;
    for (int fd = 3; fd < 256; fd++)
        if (fcntl(fd, F_GET_SEALS) >= 0 && fstat(fd, &file) == 0) blocks += file.st_blocks;
    return blocks / 2;
}

static void call(const char *name, char *out, char *in, int n, MPI_Comm comm) {
    const MPI_Datatype byte = MPI_UINT8_T;
    if (!strcmp(name, "barrier")) MPI_Barrier(comm);
    else if (!strcmp(name, "bcast")) MPI_Bcast(in, n, byte, 0, comm);
    else if (!strcmp(name, "gather")) MPI_Gather(out, n, byte, in, n, byte, 0, comm);
    else if (!strcmp(name, "allgather")) MPI_Allgather(out, n, byte, in, n, byte, comm);
    else if (!strcmp(name, "alltoall")) MPI_Alltoall(out, n, byte, in, n, byte, comm);
    else if (!strcmp(name, "reduce")) MPI_Reduce(out, in, n, byte, MPI_SUM, 0, comm);
    else if (!strcmp(name, "allreduce")) MPI_Allreduce(out, in, n, byte, MPI_SUM, comm);
    else if (!strcmp(name, "reduce_scatter")) MPI_Reduce_scatter_block(out, in, n, byte, MPI_SUM, comm);
    else CHECK(!"a known collective");
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc >= 4);
    int bytes = atoi(argv[2]), copies = argc > 4 ? atoi(argv[4]) : 0;
    char *out = calloc(size, bytes + 1), *in = calloc(size, bytes + 1);
    for (int copy = 0; copy < copies || copy == 0; copy++) {
        MPI_Comm comm = WORLD;
        if (copies) MPI_Comm_dup(WORLD, &comm);
        for (int time = 0; time < atoi(argv[3]); time++) call(argv[1], out, in, bytes, comm);
        if (copies) MPI_Comm_free(&comm);
    }
    if (rank == 0) printf("%ld\n", shared_kib());
    return MPI_Finalize();
}
