// What an MPI costs besides the time of a message. Standard MPI only; output as mpibench's.
//
// usage: costs CASE:NUMBER...
//   posted, unexpected   microseconds for each message matched among NUMBER, newest first;
//                        with _any, the receives are from any source; with _shuffled, in any order
//   private_kib          the most private memory of any rank, if it is the first case
//   waiting_percent      the most of a core that a rank uses while it waits for NUMBER seconds
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { MESSAGES = 500000 };
static int rank;

static double seconds_of(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static double matching(int depth, int is_posted, int source, int is_shuffled) {
    int *order = malloc(depth * sizeof *order), *values = malloc(depth * sizeof *values);
    MPI_Request *requests = malloc(depth * sizeof *requests);
    for (int at = 0; at < depth; at++) {
        int other = is_shuffled ? random() % (at + 1) : at;
        order[at] = order[other], order[other] = depth - 1 - at;
    }
    double spent = 0;
    int repeats = MESSAGES / depth;
    // The first time is for warming up.
    for (int repeat = -1; repeat < repeats; repeat++) {
        for (int tag = 0; tag < depth; tag++) {
            if (is_posted && rank == 1) MPI_Irecv(&values[tag], 1, MPI_INT, source, tag, WORLD, &requests[tag]);
            if (!is_posted && rank == 0) MPI_Send(&tag, 1, MPI_INT, 1, tag, WORLD);
        }
        MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, depth, NULL, 0, MPI_INT, 1 - rank, depth, WORLD, MPI_STATUS_IGNORE);
        double start = seconds_of(CLOCK_MONOTONIC);
        for (int *tag = order; tag < order + depth; tag++) {
            if (is_posted && rank == 0) MPI_Send(tag, 1, MPI_INT, 1, *tag, WORLD);
            if (!is_posted && rank == 1) MPI_Recv(&values[*tag], 1, MPI_INT, source, *tag, WORLD, MPI_STATUS_IGNORE);
        }
        if (is_posted && rank == 1) MPI_Waitall(depth, requests, MPI_STATUSES_IGNORE);
        if (repeat >= 0) spent += seconds_of(CLOCK_MONOTONIC) - start;
        for (int tag = 0; tag < depth && rank == 1; tag++)
            if (values[tag] != tag) MPI_Abort(WORLD, 1);
        MPI_Barrier(WORLD);
    }
    free(order), free(values), free(requests);
    return spent * 1e6 / repeats / depth;
}

static double private_kib(void) {
    char line[256];
    long total = 0, kib;
    FILE *figures = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, figures))
        if (sscanf(line, "Private_Dirty: %ld", &kib) == 1) total += kib;
    fclose(figures);
    return total;
}

static double waiting_percent(int seconds) {
    MPI_Barrier(WORLD);
    double before = seconds_of(CLOCK_PROCESS_CPUTIME_ID);
    if (rank == 0) sleep(seconds);
    MPI_Barrier(WORLD);
    return 100 * (seconds_of(CLOCK_PROCESS_CPUTIME_ID) - before) / seconds;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    for (int index = 1; index < argc; index++) {
        char name[32];
        int number;
        double own, most;
        if (sscanf(argv[index], "%31[^:]:%d", name, &number) != 2 || number < 1) MPI_Abort(WORLD, 2);
        if (strcmp(name, "private_kib") == 0) own = private_kib();
        else if (strcmp(name, "waiting_percent") == 0) own = waiting_percent(number);
        else own = matching(number, name[0] == 'p', strstr(name, "_any") ? MPI_ANY_SOURCE : 0, !!strstr(name, "_shuffled"));
        MPI_Reduce(&own, &most, 1, MPI_DOUBLE, MPI_MAX, 0, WORLD);
        if (rank == 0) printf("%s %.5f\n", argv[index], most);
    }
    return MPI_Finalize();
}
