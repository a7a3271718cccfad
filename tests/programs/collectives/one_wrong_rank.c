// usage: one_wrong_rank SEED ROUNDS BITS
// In each round one rank gives a collective a bad argument, or a length of its own below 2^BITS.
// All come back, none succeeds unless its result is right, and the communicator goes on working.
// With $PERSISTENT, all the wrong calls are persistent ones.
#include "../library/library.h"
#include "../random.h"

enum { BARRIER, BCAST, REDUCE, ALLREDUCE, SCAN, REDUCE_SCATTER, GATHER, SCATTER, ALLGATHER, ALLGATHERV,
       ALLTOALL, ALLTOALLV, KINDS };
enum { BLOCKING, NON_BLOCKING, PERSISTENT, FORMS };
enum { REFUSED = -1, UNTOUCHED = -7 };

// What all ranks know of a call. The odd rank has `odd_count`, which may be REFUSED.
static int kind, form, root, odd, usual_count, odd_count, number;
static int *out, *in;

static int count_at(int who) { return who == odd ? odd_count : usual_count; }

static int value(int from, int to, int index) { return (number + from * 31 + to * 7 + index) % 1009; }

static int gets_block_of(int from) {
    if (kind == BCAST || kind == SCATTER) return from == root;
    if (kind == REDUCE || kind == GATHER) return rank == root;
    return kind != SCAN || from <= rank;
}

static int is_reduction(void) { return kind >= REDUCE && kind <= REDUCE_SCATTER; }

static int has_block_for_each(void) { return kind == REDUCE_SCATTER || kind == SCATTER || kind >= ALLTOALL; }

#define CALL(Name, Iname, ...)                                                \
    (form == BLOCKING       ? MPI_##Name(__VA_ARGS__)                          \
     : form == NON_BLOCKING ? MPI_##Iname(__VA_ARGS__, request)                \
                            : MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, request))

static int begin(MPI_Comm comm, MPI_Request *request) {
    int count = count_at(rank), at = root;
    static int counts[64], places[64];
    // Where there is a root, it is the bad argument half of the time.
    if (count == REFUSED && number % 2 && (kind == BCAST || kind == GATHER)) at = size, count = 1;
    if (count == REFUSED && kind == BARRIER) request = NULL;
    for (int i = 0; i < size; i++) counts[i] = count, places[i] = i * count;
    MPI_Datatype type = MPI_INT;
    switch (kind) {
    case BARRIER: return CALL(Barrier, Ibarrier, comm);
    case BCAST: return CALL(Bcast, Ibcast, rank == root ? out : in, count, type, at, comm);
    case REDUCE: return CALL(Reduce, Ireduce, out, in, count, type, MPI_SUM, at, comm);
    case ALLREDUCE: return CALL(Allreduce, Iallreduce, out, in, count, type, MPI_SUM, comm);
    case SCAN: return CALL(Scan, Iscan, out, in, count, type, MPI_SUM, comm);
    case REDUCE_SCATTER: return CALL(Reduce_scatter, Ireduce_scatter, out, in, counts, type, MPI_SUM, comm);
    case GATHER: return CALL(Gather, Igather, out, count, type, in, count, type, at, comm);
    case SCATTER: return CALL(Scatter, Iscatter, out, count, type, in, count, type, at, comm);
    case ALLGATHER: return CALL(Allgather, Iallgather, out, count, type, in, count, type, comm);
    case ALLGATHERV: return CALL(Allgatherv, Iallgatherv, out, count, type, in, counts, places, type, comm);
    case ALLTOALL: return CALL(Alltoall, Ialltoall, out, count, type, in, count, type, comm);
    default: return CALL(Alltoallv, Ialltoallv, out, counts, places, type, in, counts, places, type, comm);
    }
}

static void verify(int count) {
    // More room than is sent is forgiven where a rank cannot tell that from a short block.
    int forgives = kind == SCATTER || kind == ALLGATHERV || kind == ALLTOALLV;
    int to = has_block_for_each() ? rank : 0;
    for (int from = 0; from < size; from++) {
        if (!gets_block_of(from) || (kind == BCAST && rank == root) || (count == 0 && kind != BARRIER)) continue;
        int sent = count_at(from), *block = kind == BCAST || kind == SCATTER ? in : in + from * count;
        CHECK(sent != REFUSED && (kind == BARRIER || sent == count || (forgives && sent < count)));
        for (int i = 0; kind != BARRIER && i < sent; i++)
            if (is_reduction()) in[i] -= value(from, to, i);
            else CHECK(block[i] == value(from, to, i));
    }
    for (int i = 0; is_reduction() && gets_block_of(0) && i < count; i++) CHECK(in[i] == 0);
}

static int attempt(MPI_Comm comm) {
    int count = count_at(rank) > 0 ? count_at(rank) : 0;
    out = malloc((size * count + 1) * sizeof *out), in = malloc((size * count + 1) * sizeof *in);
    for (int i = 0; i < size * count; i++) out[i] = value(rank, i / count, i % count), in[i] = UNTOUCHED;
    in[size * count] = UNTOUCHED;
    MPI_Request request = MPI_REQUEST_NULL;
    int code = begin(comm, &request);
    if (!code && form == PERSISTENT) code = MPI_Start(&request);
    // Some ranks may be several starts ahead of one that is still in the first.
    for (int again = form == PERSISTENT ? number % 4 : 0; !code && again > 0; again--)
        if (!(code = MPI_Wait(&request, IGNORE))) code = MPI_Start(&request);
    if (!code && number % 3) code = MPI_Wait(&request, IGNORE);
    for (int done = number % 3; !code && !done;) code = MPI_Test(&request, &done, IGNORE);
    if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
    CHECK(in[size * count] == UNTOUCHED);
    if (count_at(rank) == REFUSED) CHECK(code != MPI_SUCCESS);
    if (!code) verify(count);
    free(out), free(in);
    return code;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(argc == 4 && size <= 64);
    random_state = mix(atoi(argv[1]));
    int bits = atoi(argv[3]);
    MPI_Comm comm;
    return_errors(WORLD);
    MPI_Comm_dup(WORLD, &comm);
    for (number = 0; number < atoi(argv[2]); number++) {
        // A new communicator may get the contexts of the one that has had failures.
        if (below(40) == 0) CHECK(!MPI_Comm_free(&comm) && !MPI_Comm_dup(WORLD, &comm));
        kind = below(KINDS), form = below(2) ? BLOCKING : below(FORMS), root = below(size), odd = below(size);
        if (getenv("PERSISTENT")) form = PERSISTENT;
        usual_count = any_scale(bits);
        // Multiples make the pieces of one algorithm as long as the whole of another.
        int others[] = {REFUSED, REFUSED, any_scale(bits), usual_count * 2, usual_count / 2, usual_count * size};
        odd_count = others[below(6)];
        if (kind == BARRIER) odd_count = REFUSED, form = NON_BLOCKING;
        if (getenv("VERBOSE") && rank == 0)
            fprintf(stderr, "%d: kind %d form %d root %d odd %d counts %d %d\n", number, kind, form, root, odd, usual_count, odd_count);
        int class = class_of(attempt(comm));
        if (odd_count != REFUSED) CHECK(class == MPI_SUCCESS || class == MPI_ERR_TRUNCATE);
        for (int right = below(3); right > 0; right--) {
            kind = below(KINDS), form = below(2) ? BLOCKING : below(FORMS), root = below(size);
            odd_count = usual_count = any_scale(bits);
            if (getenv("VERBOSE") && rank == 0) fprintf(stderr, "  then kind %d form %d root %d count %d\n", kind, form, root, usual_count);
            CHECK(attempt(comm) == MPI_SUCCESS);
        }
    }
    return MPI_Finalize();
}
