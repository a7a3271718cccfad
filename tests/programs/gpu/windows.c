// usage: windows SEED ROUNDS BITS
// Random accesses under each kind of epoch. The window, the origin and the result may be in any memory.
#include "shapes.h"

enum Flavor { CREATED, DYNAMIC, ALLOCATED, FLAVORS };
enum Epoch { FENCE, LOCK, LOCK_ALL, POST, EPOCHS };

static MPI_Win win;
static enum Epoch epoch;
static int next, previous;

static MPI_Group group_of(int member) {
    MPI_Group all, one;
    MPI_Comm_group(WORLD, &all), MPI_Group_incl(all, 1, &member, &one), MPI_Group_free(&all);
    return one;
}

static void begin(void) {
    MPI_Barrier(WORLD);
    if (epoch == FENCE) MPI_Win_fence(0, win);
    if (epoch == LOCK) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
    if (epoch == LOCK_ALL) MPI_Win_lock_all(0, win);
    if (epoch != POST) return;
    MPI_Group origin = group_of(previous), target = group_of(next);
    MPI_Win_post(origin, 0, win), MPI_Win_start(target, 0, win);
    MPI_Group_free(&origin), MPI_Group_free(&target);
}

static void end(void) {
    if (epoch == FENCE) MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    if (epoch == LOCK) MPI_Win_unlock(next, win);
    if (epoch == LOCK_ALL) MPI_Win_unlock_all(win);
    if (epoch == POST) MPI_Win_complete(win), MPI_Win_wait(win);
    MPI_Barrier(WORLD);
}

// With a request where the epoch allows one. The origin's buffers are its own again after that.
#define ACCESS(Plain, requested, ...)                           \
    do {                                                        \
        MPI_Request request = MPI_REQUEST_NULL;                 \
        begin();                                                \
        if (by_request) MPI_R##requested(__VA_ARGS__, win, &request); \
        else MPI_##Plain(__VA_ARGS__, win);                     \
        MPI_Wait(&request, IGNORE);                             \
    } while (0)

static void accesses(Shaped *own, MPI_Aint there, int seed) {
    int len = own->len, by_request = below(2) && (epoch == LOCK || epoch == LOCK_ALL);
    Shaped out = shaped(below(SHAPES), len), in = shaped(below(SHAPES), len);
#define TARGET next, there, own->count, own->type
    refill(&out, seed, len);
    ACCESS(Put, put, DATA(out), TARGET);
    end();
    CHECK(has_values(own, seed, len));
    ACCESS(Accumulate, accumulate, DATA(out), TARGET, MPI_SUM);
    end();
    CHECK(has_multiples(own, seed, len, 2));
    ACCESS(Get_accumulate, get_accumulate, DATA(out), DATA(in), TARGET, MPI_SUM);
    CHECK(!by_request || has_multiples(&in, seed, len, 2));
    end();
    CHECK(has_multiples(&in, seed, len, 2) && has_multiples(own, seed, len, 3));
    ACCESS(Get, get, DATA(in), TARGET);
    if (epoch == LOCK && !by_request) MPI_Win_flush_local(next, win);
    CHECK(!(by_request || epoch == LOCK) || has_multiples(&in, seed, len, 3));
    end();
    CHECK(has_multiples(&in, seed, len, 3) && has_values(&out, seed, len));
    discard(&out), discard(&in);
}

// All ranks work on one integer of rank 0's.
static void atomics(Shaped *own, MPI_Aint at_first) {
    enum { TIMES = 5 };
    int words[3] = {1, 0, 0}, fetched = 0, total = size * TIMES;
    Placed operands = place(words, sizeof words);
    int *one = (int *)operands.at, *expected = one + 1, *result = one + 2;
    copy(own->buffer, &fetched, sizeof(int));
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    for (int n = 0; n < TIMES; n++) {
        MPI_Fetch_and_op(one, result, MPI_INT, 0, at_first, MPI_SUM, win), MPI_Win_flush(0, win);
        fetched += int_at(result);
    }
    CHECK(sum_over(WORLD, fetched) == total * (total - 1) / 2);
    copy(expected, &total, sizeof(int));
    MPI_Compare_and_swap(one, expected, result, MPI_INT, 0, at_first, win);
    MPI_Win_unlock_all(win);
    CHECK(sum_over(WORLD, int_at(result)) == total + size - 1);
    CHECK(rank != 0 || int_at(own->buffer) == 1);
    retrieve(&operands);
}

int main(int argc, char **argv) {
    start_random(argc, argv);
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int round = 0; round < rounds; round++) {
        enum Flavor flavor = below(FLAVORS);
        Shaped own = shaped(below(SHAPES), 1 + any_scale(bits));
        Placed spare = own.memory;
        MPI_Aint start = (char *)own.buffer - spare.at, starts[size];
        if (flavor == CREATED) MPI_Win_create(spare.at, spare.len, 1, MPI_INFO_NULL, WORLD, &win);
        if (flavor == DYNAMIC) {
            MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win), MPI_Win_attach(win, spare.at, spare.len);
            MPI_Get_address(own.buffer, &start);
        }
        if (flavor == ALLOCATED) {
            char *memory;
            MPI_Win_allocate(spare.len, 1, MPI_INFO_NULL, WORLD, &memory, &win);
            own.memory = (Placed){HOST, memory, memory, spare.len}, own.buffer = (int *)(memory + start);
            refill(&own, 0, 0);
        }
        MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, WORLD);
        epoch = below(EPOCHS);
        accesses(&own, starts[next], round);
        atomics(&own, starts[0]);
        MPI_Win_free(&win);
        own.memory = spare, discard(&own);
    }
    return MPI_Finalize();
}
