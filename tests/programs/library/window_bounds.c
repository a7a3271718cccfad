// ranks: 2
// Neither end's memory grows with the accesses of an epoch, or with the runs of a datatype.
#include "library.h"
#include <unistd.h>

// Memory of 200 bytes for each access, or of 16 for each run, exceeds the slack.
enum { ACCESSES = 60000, RUNS = 1 << 20, SLACK_KIB = 8 << 10 };
enum Epoch { FENCE, LOCK, LOCK_ALL, STARTED, EPOCHS };

static int exposed[2 * RUNS], given[2 * RUNS], found[2 * RUNS], *memory;
static MPI_Aint base;
static MPI_Win win;
static MPI_Group other;
static long before;

static void begin(enum Epoch epoch) {
    MPI_Barrier(WORLD);
    if (epoch == FENCE) MPI_Win_fence(0, win);
    if (epoch == STARTED) rank == 0 ? MPI_Win_post(other, 0, win) : MPI_Win_start(other, 0, win);
    if (epoch == LOCK && rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    if (epoch == LOCK_ALL && rank == 1) MPI_Win_lock_all(0, win);
    // The target computes for a while.
    if (rank == 0) usleep(50 * 1000);
}

static void end(enum Epoch epoch) {
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (epoch == STARTED) rank == 0 ? MPI_Win_wait(win) : MPI_Win_complete(win);
    if (epoch == LOCK && rank == 1) MPI_Win_unlock(0, win);
    if (epoch == LOCK_ALL && rank == 1) MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
    CHECK(peak_kib() - before < SLACK_KIB);
}

// Each kind of epoch gets another kind of access on each kind of window.
static void flood(enum Epoch epoch, int kind) {
    MPI_Request request;
    for (int i = 0; i < ACCESSES; i++) memory[i] = -i, found[i] = 1;
    begin(epoch);
    for (int i = 0; rank == 1 && i < ACCESSES; i++) {
        MPI_Aint at = base + i * sizeof(int);
        if (kind == 0) MPI_Put(given + i, 1, MPI_INT, 0, at, 1, MPI_INT, win);
        if (kind == 1) MPI_Get(found + i, 1, MPI_INT, 0, at, 1, MPI_INT, win);
        if (kind == 2) MPI_Accumulate(given + i, 1, MPI_INT, 0, at, 1, MPI_INT, MPI_SUM, win);
        if (kind == 3) MPI_Fetch_and_op(given + i, found + i, MPI_INT, 0, at, MPI_SUM, win);
        if (kind == 4) MPI_Rget(found + i, 1, MPI_INT, 0, at, 1, MPI_INT, win, &request), MPI_Request_free(&request);
    }
    end(epoch);
    for (int i = 0; rank == 0 && i < ACCESSES; i++) CHECK(memory[i] == ((int[]){i, -i, 0, 0, -i})[kind]);
    for (int i = 0; rank == 1 && i < ACCESSES; i++) CHECK(found[i] == (kind == 0 || kind == 2 ? 1 : -i));
}

static void scattered(void) {
    MPI_Datatype evens;
    MPI_Type_vector(RUNS, 1, 2, MPI_INT, &evens), MPI_Type_commit(&evens);
    for (int i = 0; i < 2 * RUNS; i++) memory[i] = found[i] = -1;
    begin(LOCK);
    if (rank == 1) {
        MPI_Put(given, RUNS, MPI_INT, 0, base, 1, evens, win), MPI_Win_flush(0, win);
        MPI_Get_accumulate(given, 1, evens, found, 1, evens, 0, base, 1, evens, MPI_SUM, win), MPI_Win_flush(0, win);
        MPI_Get(found + 1, 1, evens, 0, base, 1, evens, win);
    }
    end(LOCK);
    for (int i = 0; i < RUNS; i++) {
        CHECK(rank == 1 || (memory[2 * i] == 3 * i && memory[2 * i + 1] == -1));
        CHECK(rank == 0 || (found[2 * i] == i && found[2 * i + 1] == 3 * i));
    }
    MPI_Type_free(&evens);
}

int main(void) {
    start(2);
    MPI_Group world;
    MPI_Comm_group(WORLD, &world), MPI_Group_excl(world, 1, &rank, &other);
    for (int i = 0; i < 2 * RUNS; i++) exposed[i] = found[i] = given[i] = i;
    for (int flavor = 0; flavor < 3; flavor++) {
        memory = exposed;
        if (flavor == 0) MPI_Win_create(memory, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
        if (flavor == 1) MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_attach(win, memory, sizeof exposed);
        if (flavor == 2) MPI_Win_allocate(sizeof exposed, 1, MPI_INFO_NULL, WORLD, &memory, &win);
        base = flavor == 1 ? (MPI_Aint)memory : 0;
        MPI_Bcast(&base, 1, MPI_AINT, 0, WORLD);
        // Mapped pages count as an origin's own.
        memset(memory, 0, sizeof exposed);
        MPI_Win_fence(0, win);
        if (rank == 1) MPI_Get(found, 2 * RUNS, MPI_INT, 0, base, 2 * RUNS, MPI_INT, win);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
        before = peak_kib();
        for (enum Epoch epoch = 0; epoch < EPOCHS; epoch++) flood(epoch, (epoch + flavor) % 4);
        flood(LOCK, 4), scattered();
        MPI_Win_free(&win);
    }
    return MPI_Finalize();
}
