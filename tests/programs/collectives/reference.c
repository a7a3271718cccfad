// usage: reference SEED ROUNDS BITS
// Random collectives of fewer than 2^BITS cells a block, a few in flight at once. Each rank works out
// alone what its whole receive buffer must hold afterwards, gaps included.
#include "../gpu/placed.h"
#include <sched.h>
#include <string.h>

enum { MOST_RANKS = 128, MOST_AT_ONCE = 3, GAP = 0xa5, LAYOUTS = 3 };

enum Kind {
    BARRIER, BCAST, GATHER, GATHERV, SCATTER, SCATTERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV,
    ALLTOALLW, REDUCE, ALLREDUCE, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK, SCAN, EXSCAN, KINDS
};

// All data is cells of two words, which a layout places in memory.
typedef struct { uint32_t a, b; } Cell;

static struct Layout {
    int a, b, words;
    MPI_Datatype type;
} layouts[LAYOUTS] = {{0, 1, 2}, {0, 2, 4}, {2, 0, 3}};

// One side of a collective: a block for each rank, or just one.
typedef struct {
    struct Layout *layout;
    MPI_Datatype type, types[MOST_RANKS];
    int cells[MOST_RANKS], starts[MOST_RANKS];
    int counts[MOST_RANKS], places[MOST_RANKS], bytes[MOST_RANKS];
    size_t len;
    uint32_t *memory, *expected;
    Placed placed;
} Side;

typedef struct {
    enum Kind kind;
    MPI_Comm comm;
    int number, me, ranks, root, cells, in_place, blocking, persistent, restarts;
    MPI_Op op;
    Side out, in;
} Job;

static MPI_Op composition;

static Cell load(const struct Layout *layout, const uint32_t *memory, int index) {
    return (Cell){memory[index * layout->words + layout->a], memory[index * layout->words + layout->b]};
}

static void store(const struct Layout *layout, uint32_t *memory, int index, Cell cell) {
    memory[index * layout->words + layout->a] = cell.a;
    memory[index * layout->words + layout->b] = cell.b;
}

// The user operation composes maps x -> ax + b: associative, and far from commutative.
static Cell apply(MPI_Op op, Cell x, Cell y) {
    if (op == MPI_SUM) return (Cell){x.a + y.a, x.b + y.b};
    if (op == MPI_MAX) return (Cell){x.a > y.a ? x.a : y.a, x.b > y.b ? x.b : y.b};
    return (Cell){x.a * y.a, x.a * y.b + x.b};
}

static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    const struct Layout *layout = layouts;
    while (layout->type != *type) CHECK(++layout < layouts + LAYOUTS);
    for (int i = 0; i < *count; i++)
        store(layout, inout, i, apply(composition, load(layout, in, i), load(layout, inout, i)));
}

static uint64_t hash(const Job *job, int from, int to, int index) {
    return mix(mix(((uint64_t)job->number * MOST_RANKS + from) * MOST_RANKS + to) + index);
}

static Cell datum(const Job *job, int from, int to, int index) {
    uint64_t bits = hash(job, from, to, index);
    return (Cell){bits | 1, bits >> 32};
}

static Cell reduced(const Job *job, int ranks, int to, int index) {
    Cell all = datum(job, 0, to, index);
    for (int from = 1; from < ranks; from++) all = apply(job->op, all, datum(job, from, to, index));
    return all;
}

static int is_one_of(const Job *job, unsigned kinds) { return kinds >> job->kind & 1; }
#define IS(...) is_one_of(job, ANY(__VA_ARGS__, KINDS, KINDS, KINDS, KINDS, KINDS, KINDS, KINDS))
#define ANY(a, b, c, d, e, f, g, ...) (1u << a | 1u << b | 1u << c | 1u << d | 1u << e | 1u << f | 1u << g)
#define SENDS_EACH IS(SCATTER, SCATTERV, ALLTOALL, ALLTOALLV, ALLTOALLW, REDUCE_SCATTER, REDUCE_SCATTER_BLOCK)
#define RECEIVES_EACH IS(GATHER, GATHERV, ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW)
#define UNEVEN IS(GATHERV, SCATTERV, ALLGATHERV, ALLTOALLV, ALLTOALLW, REDUCE_SCATTER)

static int cells_between(const Job *job, int from, int to) {
    if (!UNEVEN) return job->cells;
    if (!SENDS_EACH) to = 0;
    if (!RECEIVES_EACH) from = 0;
    // An exchange in place must be symmetric.
    uint64_t bits = job->in_place ? hash(job, 0, 0, (from + 1) * (to + 1)) : hash(job, from, to, -1);
    return bits % 4 ? bits / 4 % (job->cells + 1) : 0;
}

// Lays out the `blocks` whose `cells` are set. Those with displacements go in reverse, with gaps.
static void lay_out(const Job *job, Side *side, struct Layout *layout, int blocks) {
    int plain = layout == layouts && job->op != composition, scale = plain ? 2 : 1, end = 0;
    int scattered = blocks > 1 && UNEVEN && !IS(REDUCE_SCATTER) && job->number % 2;
    side->layout = layout;
    side->type = plain ? MPI_UNSIGNED : layout->type;
    for (int n = 0; n < blocks; n++) {
        int i = scattered ? blocks - 1 - n : n;
        side->starts[i] = end + scattered;
        end = side->starts[i] + side->cells[i];
        side->counts[i] = side->cells[i] * scale;
        side->places[i] = side->starts[i] * scale;
        side->bytes[i] = side->starts[i] * layout->words * sizeof(uint32_t);
        side->types[i] = side->type;
    }
    side->len = (end + 1) * layout->words * sizeof(uint32_t);
    side->memory = memset(malloc(side->len), GAP, side->len);
    side->expected = memset(malloc(side->len), GAP, side->len);
}

static void prepare(Job *job) {
    int me = job->me, reduces = job->kind >= REDUCE;
    int sends = SENDS_EACH ? job->ranks : 1, receives = RECEIVES_EACH ? job->ranks : 1;
    Side *out = &job->out, *in = &job->in;
    for (int to = 0; to < sends; to++) out->cells[to] = cells_between(job, me, to);
    for (int from = 0; from < receives; from++) in->cells[from] = cells_between(job, from, me);
    // Ranks may describe the same data differently, except in a reduction.
    lay_out(job, out, &layouts[hash(job, reduces ? 0 : me, 0, -2) % LAYOUTS], sends);
    lay_out(job, in, reduces ? out->layout : &layouts[hash(job, me, 0, -3) % LAYOUTS], receives);

    for (int to = 0; to < sends; to++)
        for (int i = 0; i < out->cells[to]; i++)
            store(out->layout, out->memory, out->starts[to] + i, datum(job, me, to, i));
    memcpy(out->expected, out->memory, out->len);

    if (IS(GATHER, GATHERV, SCATTER, SCATTERV, REDUCE) && me != job->root) job->in_place = 0;
    if (IS(BARRIER) || (IS(GATHER, GATHERV, REDUCE) && me != job->root)) return;
    if (job->in_place && IS(SCATTER, SCATTERV)) return;
    for (int from = 0; from < receives; from++) {
        int source = IS(BCAST, SCATTER, SCATTERV) ? job->root : from, to = SENDS_EACH ? me : 0;
        int operands = IS(SCAN) ? me + 1 : IS(EXSCAN) ? me : job->ranks;
        for (int i = 0; i < in->cells[from]; i++) {
            int at = in->starts[from] + i;
            store(in->layout, in->expected, at,
                  reduces ? reduced(job, operands, to, i) : datum(job, source, to, i));
            int given = !RECEIVES_EACH || SENDS_EACH || from == me;
            if (IS(BCAST) ? me == job->root : job->in_place && given)
                store(in->layout, in->memory, at, datum(job, me, SENDS_EACH ? from : 0, i));
        }
    }
}

static void launch(Job *job, MPI_Request *request) {
    Side *o = &job->out, *i = &job->in;
    o->placed = place(o->memory, o->len), i->placed = place(i->memory, i->len);
    void *from = job->in_place ? MPI_IN_PLACE : o->placed.at, *to = i->placed.at;
    if (job->in_place && IS(SCATTER, SCATTERV)) from = o->placed.at, to = MPI_IN_PLACE;
    if (job->in_place && IS(REDUCE_SCATTER, REDUCE_SCATTER_BLOCK)) to = o->placed.at;
    int sent = o->counts[0], got = i->counts[0], root = job->root;
    *request = MPI_REQUEST_NULL;
#define CASE(KIND, Blocking, nonblocking, ...)                              \
    case KIND:                                                              \
        if (job->blocking) MPI_##Blocking(__VA_ARGS__, job->comm);          \
        else if (job->persistent) MPI_##Blocking##_init(__VA_ARGS__, job->comm, MPI_INFO_NULL, request); \
        else MPI_I##nonblocking(__VA_ARGS__, job->comm, request);           \
        break
    switch (job->kind) {
        CASE(BCAST, Bcast, bcast, to, got, i->type, root);
        CASE(GATHER, Gather, gather, from, sent, o->type, to, got, i->type, root);
        CASE(GATHERV, Gatherv, gatherv, from, sent, o->type, to, i->counts, i->places, i->type, root);
        CASE(SCATTER, Scatter, scatter, from, sent, o->type, to, got, i->type, root);
        CASE(SCATTERV, Scatterv, scatterv, from, o->counts, o->places, o->type, to, got, i->type, root);
        CASE(ALLGATHER, Allgather, allgather, from, sent, o->type, to, got, i->type);
        CASE(ALLGATHERV, Allgatherv, allgatherv, from, sent, o->type, to, i->counts, i->places, i->type);
        CASE(ALLTOALL, Alltoall, alltoall, from, sent, o->type, to, got, i->type);
        CASE(ALLTOALLV, Alltoallv, alltoallv, from, o->counts, o->places, o->type, to, i->counts, i->places, i->type);
        CASE(ALLTOALLW, Alltoallw, alltoallw, from, o->counts, o->bytes, o->types, to, i->counts, i->bytes, i->types);
        CASE(REDUCE, Reduce, reduce, from, to, sent, o->type, job->op, root);
        CASE(ALLREDUCE, Allreduce, allreduce, from, to, sent, o->type, job->op);
        CASE(REDUCE_SCATTER, Reduce_scatter, reduce_scatter, from, to, o->counts, o->type, job->op);
        CASE(REDUCE_SCATTER_BLOCK, Reduce_scatter_block, reduce_scatter_block, from, to, sent, o->type, job->op);
        CASE(SCAN, Scan, scan, from, to, sent, o->type, job->op);
        CASE(EXSCAN, Exscan, exscan, from, to, sent, o->type, job->op);
    default:
        if (job->blocking) MPI_Barrier(job->comm);
        else if (job->persistent) MPI_Barrier_init(job->comm, MPI_INFO_NULL, request);
        else MPI_Ibarrier(job->comm, request);
    }
    if (!job->persistent) return;
    for (int again = 0; again < job->restarts; again++) MPI_Start(request), MPI_Wait(request, MPI_STATUS_IGNORE);
    MPI_Start(request);
}

static void verify(Job *job) {
    Side *out = &job->out, *in = &job->in;
    retrieve(&out->placed), retrieve(&in->placed);
    int right = memcmp(out->memory, out->expected, out->len) == 0;
    if (job->in_place && IS(REDUCE_SCATTER, REDUCE_SCATTER_BLOCK))
        right = memcmp(out->memory, in->expected, in->cells[0] * in->layout->words * sizeof(uint32_t)) == 0;
    else if (!IS(EXSCAN) || job->me > 0)
        right &= memcmp(in->memory, in->expected, in->len) == 0;
    if (!right)
        fprintf(stderr, "job %d: kind %d, rank %d of %d, root %d, %d cells, in place %d, blocking %d\n",
                job->number, job->kind, job->me, job->ranks, job->root, job->cells, job->in_place, job->blocking);
    CHECK(right);
    free(out->memory), free(out->expected), free(in->memory), free(in->expected);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 4 && size <= MOST_RANKS);
    random_state = mix(atoi(argv[1]));
    MPI_Op_create(compose, 0, &composition);
    for (struct Layout *layout = layouts; layout < layouts + LAYOUTS; layout++) {
        MPI_Datatype words;
        MPI_Type_create_indexed_block(2, 1, (int[]){layout->a, layout->b}, MPI_UNSIGNED, &words);
        MPI_Type_create_resized(words, 0, layout->words * sizeof(uint32_t), &layout->type);
        MPI_Type_commit(&layout->type);
        MPI_Type_free(&words);
    }
    MPI_Comm reversed_part;
    MPI_Comm_split(WORLD, rank % 3 == 0, -rank, &reversed_part);

    for (int round = 0, number = 0; round < atoi(argv[2]); round++) {
        Job jobs[MOST_AT_ONCE];
        MPI_Request requests[MOST_AT_ONCE];
        int count = 1 + below(MOST_AT_ONCE);
        for (Job *job = jobs; job < jobs + count; job++) {
            *job = (Job){.kind = below(KINDS), .number = number++, .op = MPI_OP_NULL};
            job->comm = below(4) ? WORLD : reversed_part;
            MPI_Comm_rank(job->comm, &job->me);
            MPI_Comm_size(job->comm, &job->ranks);
            job->root = below(job->ranks);
            job->cells = any_scale(atoi(argv[3]));
            job->in_place = below(3) == 0;
            job->blocking = below(3) > 0;
            job->persistent = !job->blocking && job->number % 4 == 0;
            // A call that is not in place gives the same result again.
            job->restarts = job->in_place ? 0 : job->number % 3;
            if (job->kind >= REDUCE) job->op = (MPI_Op[]){MPI_SUM, MPI_MAX, composition}[below(3)];
            prepare(job);
        }
        for (int n = 0; n < count; n++) {
            if (hash(&jobs[n], rank, 0, -4) % 8 == 0) sched_yield();
            launch(&jobs[n], &requests[n]);
        }
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
        for (int n = 0; n < count; n++) {
            if (jobs[n].persistent) MPI_Request_free(&requests[n]);
            verify(&jobs[n]);
        }
    }
    MPI_Comm_free(&reversed_part);
    return MPI_Finalize();
}
