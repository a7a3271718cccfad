// The command line and the timing that the benchmarks share.
//
// usage: PROGRAM [--multiple] [--brief] [--placed] CASE:BYTES...
// Prints "CASE:BYTES MICROSECONDS" for each case: the median time of one step over several batches.
// With --placed, on two ranks of a host, a third word says whether their cores were "twins" (threads
// of one core), "near" each other or "far" apart, or "moved" meanwhile.
#include <fcntl.h>
#include <mpi.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { BATCHES = 5 };
static double batch_seconds = 0.02;

static int rank, size;
static int64_t step_number;

// The benchmark's own: the seconds that one operation of a case takes, or -1 if it cannot run it.
static double measure(const char *name, long bytes);

// The same clock for every implementation, rather than each one's own MPI_Wtime.
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

// The slowest rank's time for a batch of steps.
static double time_batch(void (*step)(void), long steps) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = now();
    for (long i = 0; i < steps; i++) {
        step_number++;
        step();
    }
    double mine = now() - start, slowest;
    MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static double median_step_seconds(void (*step)(void)) {
    long steps = 1;
    time_batch(step, steps);
    // Two slow batches in a row, so that one preemption cannot end the calibration early.
    while (time_batch(step, steps) < batch_seconds || time_batch(step, steps) < batch_seconds) steps *= 2;
    double times[BATCHES];
    for (int i = 0; i < BATCHES; i++) times[i] = time_batch(step, steps);
    qsort(times, BATCHES, sizeof *times, ascending);
    return times[BATCHES / 2] / steps;
}

// Where the two ranks are, by how long a cache line takes between them.
static const char *placement(void) {
    enum { TRIPS = 200, TRIES = 5, NEAR_NANOSECONDS = 45, FAR_NANOSECONDS = 200 };
    enum { PAGE = 4096 };
    double least = 1e9;
    // Not a shared window, which an MPI that is kept to TCP may refuse.
    char name[32];
    snprintf(name, sizeof name, "/mpibench-%d", (int)getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, MPI_COMM_WORLD);
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    char *pages = MAP_FAILED;
    if (ftruncate(file, 2 * PAGE) == 0) pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (pages == MAP_FAILED) perror(name), MPI_Abort(MPI_COMM_WORLD, 1);
    close(file);
    atomic_long *mine = (atomic_long *)(pages + rank * PAGE), *theirs = (atomic_long *)(pages + (1 - rank) * PAGE);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) shm_unlink(name);
    for (long trip = 1; trip <= TRIES * TRIPS;) {
        double start = now();
        for (long end = trip + TRIPS; trip < end; trip++) {
            if (rank == 0) atomic_store_explicit(mine, trip, memory_order_release);
            while (*theirs != trip) {}
            if (rank == 1) atomic_store_explicit(mine, trip, memory_order_release);
        }
        double nanoseconds = (now() - start) * 1e9 / (2 * TRIPS);
        if (nanoseconds < least) least = nanoseconds;
    }
    munmap(pages, 2 * PAGE);
    return least > FAR_NANOSECONDS ? " far" : least > NEAR_NANOSECONDS ? " near" : " twins";
}

static int has_flag(char **argv, const char *flag) {
    while (*++argv)
        if (strcmp(*argv, flag) == 0) return 1;
    return 0;
}

int main(int argc, char **argv) {
    int multiple = has_flag(argv, "--multiple"), brief = has_flag(argv, "--brief");
    int placed = has_flag(argv, "--placed");
    if (brief) batch_seconds /= 16;
    int wanted = multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (provided < wanted) MPI_Abort(MPI_COMM_WORLD, 2);
    for (int i = 1 + multiple + brief + placed; i < argc; i++) {
        char name[32];
        long bytes;
        const char *place = placed ? placement() : "";
        step_number = 0;
        double seconds = sscanf(argv[i], "%31[^:]:%ld", name, &bytes) == 2 && bytes >= 0 ? measure(name, bytes) : -1;
        if (seconds < 0) {
            fprintf(stderr, "cannot run '%s' on %d ranks\n", argv[i], size);
            MPI_Abort(MPI_COMM_WORLD, 2);
        }
        if (placed && strcmp(place, placement()) != 0) place = " moved";
        if (rank == 0) printf("%s %.5f%s\n", argv[i], seconds * 1e6, place);
        fflush(stdout);
    }
    MPI_Finalize();
    return 0;
}
