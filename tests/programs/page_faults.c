// usage: page_faults FILE send|reduce|file
// Repeats a call that makes working copies of hundreds of pages, and prints whether they still come as
// fresh pages from the kernel once it is warmed up.
#include "cases/check.h"
#include <string.h>
#include <sys/resource.h>

enum { BYTES = 1 << 20, RUN = 256, WARM_UP = 20, MEASURED = 40, FEW_FAULTS = 32 };
static struct { double value; int index; } out[BYTES / 16], in[BYTES / 16];
static MPI_File file;

static void buffered_send(void) {
    MPI_Bsend(out, BYTES, MPI_BYTE, 1 - rank, 0, WORLD);
    MPI_Recv(in, BYTES, MPI_BYTE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void padded_reduction(void) { MPI_Allreduce(out, in, BYTES / 16, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD); }

static void collective_file_access(void) {
    CHECK(MPI_File_write_at_all(file, 0, out, BYTES / 4, MPI_BYTE, MPI_STATUS_IGNORE) == MPI_SUCCESS);
    CHECK(MPI_File_read_at_all(file, 0, in, BYTES / 4, MPI_BYTE, MPI_STATUS_IGNORE) == MPI_SUCCESS);
}

static long faults_of(void (*call)(void), int count) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    for (int i = 0; i < count; i++) call();
    getrusage(RUSAGE_SELF, &after);
    return (after.ru_minflt - before.ru_minflt) / count;
}

int main(int argc, char **argv) {
    start(2);
    CHECK(argc == 3);
    MPI_Datatype runs;
    MPI_Type_vector(BYTES / RUN, RUN, 2 * RUN, MPI_BYTE, &runs);
    MPI_Type_commit(&runs);
    CHECK(MPI_File_open(WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_set_view(file, rank * RUN, MPI_BYTE, runs, "native", MPI_INFO_NULL);
    MPI_Buffer_attach(malloc(64 * BYTES), 64 * BYTES);

    void (*call)(void) = strcmp(argv[2], "send") == 0     ? buffered_send
                         : strcmp(argv[2], "reduce") == 0 ? padded_reduction
                                                          : collective_file_access;
    faults_of(call, WARM_UP);
    long faults = faults_of(call, MEASURED);
    if (faults > FEW_FAULTS) printf("%ld page faults a call\n", faults);
    else puts("few page faults");
    MPI_File_close(&file);
    return MPI_Finalize();
}
