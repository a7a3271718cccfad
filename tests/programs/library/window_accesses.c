// ranks: 3
// Every access under every kind of epoch, on each of the four kinds of window.
#include "library.h"
#include <complex.h>

enum { BYTES = LONG * sizeof(int), ROUNDS = 40 };

// The window under test, with this rank's place in it.
static MPI_Win win;
static MPI_Comm comm;
static int me, ranks, left, right, *memory, out[LONG], in[LONG];
static MPI_Aint starts[3];

static MPI_Aint at(int target, int index) { return starts[target] + index * sizeof(int); }

static void fill(int value) {
    MPI_Barrier(comm);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, me, 0, win);
    for (int i = 0; i < LONG; i++) memory[i] = value, out[i] = me * LONG + i, in[i] = -2;
    MPI_Win_unlock(me, win);
    MPI_Barrier(comm);
}

static void fences(int count) {
    fill(-1);
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Put(out, count, MPI_INT, right, at(right, 1), count, MPI_INT, win);
    MPI_Put(out, count, MPI_INT, MPI_PROC_NULL, 0, count, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(memory[0] == -1 && memory[count + 1] == -1);
    for (int i = 0; i < count; i++) CHECK(memory[i + 1] == left * LONG + i);
    MPI_Get(in, count + 1, MPI_INT, right, at(right, 1), count, MPI_INT, win);
    MPI_Win_fence(0, win);
    CHECK(!memcmp(in, out, count * sizeof(int)) && in[count] == -2);
    MPI_Win_fence(0, win);
    for (int to = 0; to < ranks; to++)
        MPI_Accumulate(out, count, MPI_INT, to, at(to, 1), count, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    int bases = ranks * (ranks - 1) / 2 + left;
    for (int i = 0; i < count; i++) CHECK(memory[i + 1] == bases * LONG + (ranks + 1) * i);
}

// The origin uses every second element, and the target every third, backwards.
static void scattered(int count) {
    MPI_Datatype here, there;
    MPI_Type_vector(count, 1, 2, MPI_INT, &here);
    MPI_Type_vector(count, 1, -3, MPI_INT, &there);
    MPI_Type_commit(&here);
    MPI_Type_commit(&there);
    fill(-1);
    MPI_Aint last = at(right, 3 * (count - 1));
    MPI_Request request;
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    MPI_Rput(out, 1, here, right, last, 1, there, win, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Win_flush(right, win);
    MPI_Raccumulate(out, 1, here, right, last, 1, there, MPI_SUM, win, &request);
    MPI_Wait(&request, IGNORE);
    MPI_Rget_accumulate(out, 1, here, in, count, MPI_INT, right, last, 1, there, MPI_SUM, win,
                        &request);
    MPI_Wait(&request, IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[i] == 2 * out[2 * i]);
    MPI_Win_flush_all(win);
    MPI_Rget(in, 1, here, right, last, 1, there, win, &request);
    MPI_Type_free(&here);
    MPI_Type_free(&there);
    MPI_Wait(&request, IGNORE);
    for (int i = 0; i < count; i++) CHECK(in[2 * i] == 3 * out[2 * i]);
    MPI_Win_unlock(right, win);
    MPI_Barrier(comm);
    for (int i = 0; i < 3 * count; i++)
        CHECK(memory[i] == (i % 3 ? -1 : 3 * (left * LONG + 2 * (count - 1 - i / 3))));
}

static void post_and_start(void) {
    MPI_Group all, origin, target;
    MPI_Win_get_group(win, &all);
    MPI_Group_incl(all, 1, &left, &origin);
    MPI_Group_incl(all, 1, &right, &target);
    for (int round = 0; round < ROUNDS; round++) {
        int value = 100 * me + round, done = 0;
        memory[0] = -1;
        MPI_Win_post(origin, 0, win);
        MPI_Win_start(target, 0, win);
        MPI_Put(&value, 1, MPI_INT, right, at(right, 0), 1, MPI_INT, win);
        MPI_Win_complete(win);
        if (round % 2) MPI_Win_wait(win);
        else while (!done) MPI_Win_test(win, &done);
        CHECK(memory[0] == 100 * left + round);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

// Two counters that are not atomic: one under MPI's lock, and one under a lock made of a swap.
static void exclusion(void) {
    int value, zero = 0, one = 1;
    fill(0);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
        MPI_Get(&value, 1, MPI_INT, 0, at(0, 0), 1, MPI_INT, win);
        MPI_Win_flush_local(0, win);
        value++;
        MPI_Put(&value, 1, MPI_INT, 0, at(0, 0), 1, MPI_INT, win);
        MPI_Win_unlock(0, win);

        MPI_Win_lock_all(0, win);
        do {
            MPI_Compare_and_swap(&one, &zero, &value, MPI_INT, 0, at(0, 1), win);
            MPI_Win_flush(0, win);
        } while (value != 0);
        MPI_Get(&value, 1, MPI_INT, 0, at(0, 2), 1, MPI_INT, win);
        MPI_Win_flush_local_all(win);
        value++;
        MPI_Put(&value, 1, MPI_INT, 0, at(0, 2), 1, MPI_INT, win);
        MPI_Win_flush(0, win);
        MPI_Fetch_and_op(&zero, &value, MPI_INT, 0, at(0, 1), MPI_REPLACE, win);
        MPI_Win_unlock_all(win);
        CHECK(value == 1);
    }
    MPI_Barrier(comm);
    CHECK(me != 0 || HOLDS(memory, ranks * ROUNDS, 0, ranks * ROUNDS));
}

// Elements that are real, misaligned, too wide for the CPU's atomics, or padded.
static void awkward_elements(void) {
    struct { double value; int index; } pairs[2] = {{me + 1, me}, {9 - me, me}}, best[2];
    double half = 0.5, sum;
    double complex step = 1 + 2 * I, total;
    fill(0);
    MPI_Win_lock_all(MPI_MODE_NOCHECK, win);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, at(0, 0), 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Accumulate(&half, 1, MPI_DOUBLE, 0, at(0, 2) + 1, 1, MPI_DOUBLE, MPI_SUM, win);
        MPI_Fetch_and_op(&step, &total, MPI_C_DOUBLE_COMPLEX, 0, at(0, 8), MPI_SUM, win);
        MPI_Accumulate(pairs, 2, MPI_DOUBLE_INT, 0, at(0, 12), 2, MPI_DOUBLE_INT, MPI_MAXLOC, win);
        MPI_Win_flush(0, win);
    }
    MPI_Barrier(comm);
    for (int offset = 0; offset <= 9; offset += 9) {
        MPI_Fetch_and_op(NULL, &sum, MPI_DOUBLE, 0, at(0, 0) + offset, MPI_NO_OP, win);
        MPI_Win_flush(0, win);
        CHECK(sum == half * ranks * ROUNDS);
    }
    MPI_Fetch_and_op(NULL, &total, MPI_C_DOUBLE_COMPLEX, 0, at(0, 8), MPI_NO_OP, win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, best, 2, MPI_DOUBLE_INT, 0, at(0, 12), 2,
                       MPI_DOUBLE_INT, MPI_NO_OP, win);
    MPI_Win_unlock_all(win);
    CHECK(total == step * ranks * ROUNDS);
    CHECK(best[0].value == ranks && best[0].index == ranks - 1);
    CHECK(best[1].value == 9 && best[1].index == 0);
}

static void watch_own_memory(void) {
    int one = 1;
    fill(0);
    MPI_Win_lock_all(0, win);
    MPI_Accumulate(&one, 1, MPI_INT, right, at(right, 0), 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_flush(right, win);
    while (*(volatile int *)memory == 0) MPI_Win_sync(win);
    MPI_Win_unlock_all(win);
    CHECK(memory[0] == 1);
}

static void exercise(MPI_Comm over, MPI_Aint start) {
    comm = over, me = rank_in(comm), ranks = size_of(comm);
    left = (me + ranks - 1) % ranks, right = (me + 1) % ranks;
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, comm);
    int counts[] = {1, 128, 129, 512, 513, LONG / 3};
    for (int i = 0; i < 6; i++) fences(counts[i]), scattered(counts[i]);
    post_and_start();
    exclusion();
    awkward_elements();
    watch_own_memory();
    MPI_Win_free(&win);
    CHECK(win == MPI_WIN_NULL);
}

int main(void) {
    start(3);
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    exercise(WORLD, 0);
    MPI_Win_allocate_shared(BYTES, 1, MPI_INFO_NULL, host, &memory, &win);
    exercise(host, 0);
    memory = malloc(BYTES);
    MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, WORLD, &win);
    exercise(WORLD, 0);
    MPI_Aint address;
    MPI_Get_address(memory, &address);
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, memory, BYTES);
    exercise(WORLD, address);
    return MPI_Finalize();
}
