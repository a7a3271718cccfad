// usage: soak SECONDS SEED [signals | forks]
// Random traffic from several threads, with every byte checked. It fails if its memory grows.
#include "../library/library.h"
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 3, BATCH = 12, MOST = 1 << 17 };
static double seconds;
static long settled_kib, rounds;

// The same on all ranks.
typedef struct {
    MPI_Comm comm;
    uint64_t state;
    int number, *out, *in;
} Thread;

static int below(Thread *thread, int limit) {
    thread->state = thread->state * 6364136223846793005u + 1442695040888963407u;
    return (thread->state >> 33) % limit;
}

static int any_count(Thread *thread) { return below(thread, 2 << below(thread, below(thread, 8) ? 10 : 16)); }
static int word(int salt, int from, int index) { return (salt + from) * 8191u + index; }

static long private_kib(void) {
    long resident = 0, shared = 0;
    FILE *figures = fopen("/proc/self/statm", "r");
    CHECK(figures && fscanf(figures, "%*d %ld %ld", &resident, &shared) == 2);
    fclose(figures);
    return (resident - shared) * (getpagesize() >> 10);
}

// All threads use the world, each with tags of its own, or else their own communicators.
static void messages(Thread *thread) {
    int shift = below(thread, size), to = (rank + shift) % size, from = (rank + size - shift) % size;
    int batch = 1 + below(thread, BATCH), salt = below(thread, 99999), counts[BATCH], steps[BATCH];
    int is_shared = below(thread, 2), tag = thread->number, probes = !below(thread, 4);
    MPI_Comm comm = is_shared ? WORLD : thread->comm;
    MPI_Request requests[2 * BATCH];
    for (int each = 0; each < batch; each++) {
        int *out = thread->out + each * MOST;
        counts[each] = any_count(thread), steps[each] = 1 + !below(thread, 4);
        for (int at = 0; at < counts[each]; at++) out[at * steps[each]] = word(salt + each, rank, at);
        MPI_Datatype type;
        MPI_Type_vector(counts[each], 1, steps[each], MPI_INT, &type);
        MPI_Type_commit(&type);
        (below(thread, 5) ? MPI_Isend : MPI_Issend)(out, 1, type, to, tag, comm, &requests[each]);
        MPI_Type_free(&type);
    }
    for (int each = 0; each < batch; each++) {
        int wanted = !is_shared && below(thread, 2) ? MPI_ANY_TAG : tag, *in = thread->in + each * MOST;
        MPI_Message message;
        if (probes) MPI_Mprobe(from, wanted, comm, &message, IGNORE);
        if (probes) MPI_Imrecv(in, counts[each], MPI_INT, &message, &requests[batch + each]);
        else MPI_Irecv(in, counts[each], MPI_INT, from, wanted, comm, &requests[batch + each]);
    }
    MPI_Waitall(2 * batch, requests, MPI_STATUSES_IGNORE);
    for (int each = 0; each < batch; each++)
        for (int at = 0; at < counts[each]; at++) CHECK(thread->in[each * MOST + at] == word(salt + each, from, at));
}

static void collective(Thread *thread) {
    int count = any_count(thread) / size, salt = below(thread, 99999), root = below(thread, size);
    int *out = thread->out, *in = thread->in;
    MPI_Request request;
    for (int at = 0; at < count * size; at++) out[at] = word(salt, rank, at);
    switch (below(thread, 3)) {
    case 0:
        MPI_Bcast(out, count, MPI_INT, root, thread->comm);
        for (int at = 0; at < count; at++) CHECK(out[at] == word(salt, root, at));
        break;
    case 1:
        MPI_Iallreduce(out, in, count, MPI_INT, MPI_MAX, thread->comm, &request);
        MPI_Wait(&request, IGNORE);
        for (int at = 0; at < count; at++) CHECK(in[at] == word(salt, size - 1, at));
        break;
    default:
        MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, thread->comm);
        for (int at = 0; at < count * size; at++) CHECK(in[at] == word(salt, at / count, rank * count + at % count));
    }
}

static void *work(void *argument) {
    Thread *thread = argument;
    // Every page is touched now, or it would count as growth.
    thread->out = memset(malloc(BATCH * MOST * sizeof(int)), 1, BATCH * MOST * sizeof(int));
    thread->in = memset(malloc(BATCH * MOST * sizeof(int)), 1, BATCH * MOST * sizeof(int));
    for (double begun = MPI_Wtime(), spent = 0; spent < seconds;) {
        for (int step = 0; step < 5; step++) (below(thread, 3) ? messages : collective)(thread);
        if (!below(thread, 20)) {
            MPI_Comm old = thread->comm;
            MPI_Comm_dup(old, &thread->comm);
            MPI_Comm_free(&old);
        }
        spent = MPI_Wtime() - begun;
        MPI_Bcast(&spent, 1, MPI_DOUBLE, 0, thread->comm);
        if (thread->number == 0 && ++rounds && spent < seconds / 3) settled_kib = private_kib();
    }
    return NULL;
}

static void ignore(int signal) {}

int main(int argc, char **argv) {
    const char *hazard = argc > 3 ? argv[3] : "";
    if (strcmp(hazard, "signals") == 0) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    }
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    rank = rank_in(WORLD), size = size_of(WORLD), seconds = atof(argv[1]);
    Thread threads[THREADS];
    pthread_t ids[THREADS];
    for (int number = 0; number < THREADS; number++) {
        threads[number] = (Thread){.state = atoi(argv[2]) * THREADS + number, .number = number};
        MPI_Comm_dup(WORLD, &threads[number].comm);
    }
    for (int number = 0; number < THREADS; number++) CHECK(!pthread_create(&ids[number], NULL, work, &threads[number]));
    for (int round = 0; round < 3 && strcmp(hazard, "forks") == 0; round++) {
        char command[4200];
        int status;
        pid_t child = fork();
        if (child == 0) exit(0);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        snprintf(command, sizeof command, "%s 0.01 1 | grep -q '1 rank'", argv[0]);
        CHECK(system(command) == 0);
    }
    for (int number = 0; number < THREADS; number++) pthread_join(ids[number], NULL);
    long kib = private_kib();
    if (rank == 0) printf("%d rank(s), %ld rounds, %ld KiB and then %ld\n", size, rounds, settled_kib, kib);
    // A short run has not settled.
    CHECK(seconds < 60 || kib < settled_kib + 8192);
    return MPI_Finalize();
}
