// A stencil solver that loses ranks to SIGKILL at moments which the seed picks, shrinks, and goes
// back to its last checkpoint. It then compares its answer with one worked out alone.
// usage: solver SEED [host | COMMAND]. With `host` a whole host dies, its agent included. A command is run
// on that host instead, and cuts it off.
#include "../library/library.h"
#include <mpi-ext.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum { ROWS = 24, STEPS_PER_CHECKPOINT = 3 };
static int width;
#define ROW(grid, row) ((grid) + (row) * width)

static void relax(unsigned *grid, int first, int end) {
    unsigned *old = memcpy(malloc(ROWS * width * sizeof *old), grid, ROWS * width * sizeof *old);
    for (int row = first; row < end; row++) {
        unsigned *up = ROW(old, (row + ROWS - 1) % ROWS), *down = ROW(old, (row + 1) % ROWS);
        for (int at = 0; at < width; at++) ROW(grid, row)[at] = 3 * up[at] + 5 * down[at] + ROW(old, row)[at];
    }
    free(old);
}

// Returns whether every call worked. The grid is then whole on this rank.
static int advance(unsigned *grid, MPI_Comm comm) {
    int me = rank_in(comm), count = size_of(comm), counts[ROWS], starts[ROWS];
    int first = ROWS * me / count, end = ROWS * (me + 1) / count;
    int above = (me + count - 1) % count, below = (me + 1) % count;
    for (int step = 0; step < STEPS_PER_CHECKPOINT; step++) {
        if (MPI_Sendrecv(ROW(grid, first), width, MPI_UNSIGNED, above, 0, ROW(grid, end % ROWS),
                         width, MPI_UNSIGNED, below, 0, comm, IGNORE) ||
            MPI_Sendrecv(ROW(grid, end - 1), width, MPI_UNSIGNED, below, 1,
                         ROW(grid, (first + ROWS - 1) % ROWS), width, MPI_UNSIGNED, MPI_ANY_SOURCE,
                         1, comm, IGNORE))
            return 0;
        relax(grid, first, end);
    }
    for (int each = 0; each < count; each++) {
        starts[each] = ROWS * each / count * width;
        counts[each] = ROWS * (each + 1) / count * width - starts[each];
    }
    return !MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_UNSIGNED, grid, counts, starts, MPI_UNSIGNED, comm);
}

static void die_in(long microseconds) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1 + 1000 * microseconds}, NULL);
}

static const char *way_down;

static void *take_host_down(void *microseconds) {
    usleep((long)microseconds);
    if (strcmp(way_down, "host")) {
        CHECK(system(way_down) == 0);
        return NULL;
    }
    // The test cluster's hosts are namespaces, so the agent and its ranks are all that there is of one.
    kill(getppid(), SIGKILL), raise(SIGKILL);
    return NULL;
}

// Returns how many ranks die with that of `victim`.
static int lose_host_of(int victim, long moment) {
    char own[MPI_MAX_PROCESSOR_NAME] = "", doomed[MPI_MAX_PROCESSOR_NAME];
    int len;
    MPI_Get_processor_name(own, &len);
    MPI_Bcast(memcpy(doomed, own, sizeof own), sizeof own, MPI_CHAR, victim, WORLD);
    int deaths = sum_over(WORLD, !strcmp(own, doomed));
    return_errors(WORLD);
    MPI_Barrier(WORLD);
    pthread_t thread;
    if (rank == victim) pthread_create(&thread, NULL, take_host_down, (void *)moment);
    return deaths;
}

int main(int argc, char **argv) {
    srandom(atoi(argv[1]));
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    width = (int[]){1, 300, 6000, 40000}[random() % 4];
    // A second death, if there is one, may come during the recovery from the first.
    int victim = random() % size, second = random() % (2 * size), deaths = 1;
    long moment = random() % (1 + random() % 20000), later = random() % 2000;
    if (argc > 2) way_down = argv[2], deaths = lose_host_of(victim, moment);
    else if (rank == victim) die_in(moment);
    if (argc == 2 && second < size && second != victim && ++deaths && rank == second) die_in(moment + later);

    size_t bytes = ROWS * width * sizeof(unsigned);
    unsigned *grid = malloc(bytes), *saved = malloc(bytes), *alone = malloc(bytes);
    for (int at = 0; at < ROWS * width; at++) saved[at] = alone[at] = at * 2654435761u;
    MPI_Comm comm = WORLD;
    return_errors(comm);
    int checkpoints = 0;
    for (int since_last_death = 0; since_last_death < 2;) {
        int worked = advance(memcpy(grid, saved, bytes), comm);
        if (!worked) MPIX_Comm_revoke(comm);
        if (MPIX_Comm_agree(comm, &worked) == MPI_SUCCESS && worked) {
            memcpy(saved, grid, bytes);
            checkpoints++;
            since_last_death += size_of(comm) == size - deaths;
            continue;
        }
        MPI_Comm survivors;
        CHECK(MPIX_Comm_shrink(comm, &survivors) == MPI_SUCCESS);
        if (comm != WORLD) MPI_Comm_free(&comm);
        comm = survivors;
    }
    for (int step = 0; step < checkpoints * STEPS_PER_CHECKPOINT; step++) relax(alone, 0, ROWS);
    CHECK(memcmp(saved, alone, bytes) == 0);
    printf("right answer with %d of %d left\n", size_of(comm), size - deaths);
    return MPI_Finalize();
}
