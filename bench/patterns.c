// Times the patterns that applications are made of, beyond mpibench.c's. Standard MPI only.
// Buffers come from malloc. Every step checks what it received, so a fast wrong answer aborts the run.
#include "harness.h"

enum { FACES = 6, BURST = 64 };
#define WORLD MPI_COMM_WORLD

static int left, right, words;
static double *out, *in, *exposed, step;
static int *counts, *places, *blocks;
static MPI_Request requests[2 * BURST];
static MPI_Datatype types[2 * FACES];
static MPI_Comm ring;
static MPI_Win window;
static MPI_File file;

static void expect(double got, double want) {
    if (got == want) return;
    fprintf(stderr, "rank %d: got %g, want %g\n", rank, got, want);
    MPI_Abort(WORLD, 1);
}

// Writes, and later reads, one word of every cache line, as an application that uses its data does.
static void produce(double *buffer, int count) {
    for (int i = 0; i < count; i += 8) buffer[i] = step;
}

static void consume(const double *buffer, int count, double want) {
    for (int i = 0; i < count; i += 8) expect(buffer[i], want);
}

static void produce_blocks(int n) {
    for (int i = 0; i < n; i++) produce(out + (size_t)i * words, words);
}

static void consume_blocks(int n) {
    for (int i = 0; i < n; i++) consume(in + (size_t)i * words, words, step);
}

// ---- Messages ----

static void post_halo(int persistent) {
    for (int f = 0; f < FACES; f++) {
        size_t at = (size_t)f * words;
        int to = f % 2 ? left : right, from = f % 2 ? right : left;
        (persistent ? MPI_Recv_init : MPI_Irecv)(in + at, words, MPI_DOUBLE, from, f, WORLD, &requests[f]);
        (persistent ? MPI_Send_init : MPI_Isend)(out + at, words, MPI_DOUBLE, to, f, WORLD, &requests[FACES + f]);
    }
}

static void halo(void) {
    produce_blocks(FACES);
    post_halo(0);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    consume_blocks(FACES);
}

static void open_persistent(void) { post_halo(1); }

static void halo_persistent(void) {
    produce_blocks(FACES);
    MPI_Startall(2 * FACES, requests);
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    consume_blocks(FACES);
}

// The faces of a cube of BYTES, sent from and into the cube itself.
static int edge;

static void open_faces(void) {
    for (edge = 4; (edge + 1) * (edge + 1) * (edge + 1) <= words;) edge++;
    for (int t = 0; t < 2 * FACES; t++) {
        int axis = t % FACES / 2, high = t % 2, ghost = t >= FACES;
        int whole[3] = {edge, edge, edge}, part[3] = {edge - 2, edge - 2, edge - 2}, start[3] = {1, 1, 1};
        part[axis] = 1;
        start[axis] = ghost ? (high ? 0 : edge - 1) : (high ? edge - 2 : 1);
        MPI_Type_create_subarray(3, whole, part, start, MPI_ORDER_C, MPI_DOUBLE, &types[t]);
        MPI_Type_commit(&types[t]);
    }
}

static void halo_faces(void) {
    out[(edge + 1) * edge + 1] = step;
    for (int f = 0; f < FACES; f++) {
        MPI_Irecv(out, 1, types[FACES + f], f % 2 ? left : right, f, WORLD, &requests[f]);
        MPI_Isend(out, 1, types[f], f % 2 ? right : left, f, WORLD, &requests[FACES + f]);
    }
    MPI_Waitall(2 * FACES, requests, MPI_STATUSES_IGNORE);
    expect(out[(edge + 1) * edge + edge - 1], step);
}

// Migrating particles: a type is made for one use.
static void particles(void) {
    MPI_Datatype type;
    for (int i = 0; i < words / 4; i++) blocks[i] = 8 * i + (i + (int)step) % 2 * 3;
    out[blocks[0]] = step;
    MPI_Type_create_indexed_block(words / 4, 4, blocks, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, 1, type, right, 0, in, words, MPI_DOUBLE, left, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Type_free(&type);
    expect(in[0], step);
}

// A sparse exchange in which no rank knows who will send to it, or how much.
static void sparse(void) {
    int sent = 0, done = 0, found, count;
    MPI_Status status;
    produce(out, words);
    MPI_Issend(out, words, MPI_DOUBLE, right, (int)step % 2, WORLD, &requests[0]);
    while (!done) {
        MPI_Iprobe(MPI_ANY_SOURCE, (int)step % 2, WORLD, &found, &status);
        if (found) {
            MPI_Get_count(&status, MPI_DOUBLE, &count);
            MPI_Recv(in, count, MPI_DOUBLE, status.MPI_SOURCE, status.MPI_TAG, WORLD, MPI_STATUS_IGNORE);
        }
        if (sent) MPI_Test(&requests[1], &done, MPI_STATUS_IGNORE);
        else if (MPI_Test(&requests[0], &sent, MPI_STATUS_IGNORE), sent) MPI_Ibarrier(WORLD, &requests[1]);
    }
    consume(in, words, step);
}

// Rank 0 sends and then computes; rank 1 receives and then computes. With progress they overlap.
static void busy_sender(void) {
    if (rank == 0) {
        produce(out, words);
        MPI_Isend(out, words, MPI_DOUBLE, 1, 0, WORLD, &requests[0]);
    } else {
        MPI_Recv(in, words, MPI_DOUBLE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        consume(in, words, step);
    }
    for (double until = now() + 500e-6; now() < until;) {}
    if (rank == 0) MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

// ---- Collectives ----

static void open_blocks(void) {
    for (int i = 0; i < size; i++) counts[i] = words, places[i] = i * words;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
}

static void iallreduce(void) {
    produce(out, words);
    MPI_Iallreduce(out, in, words, MPI_DOUBLE, MPI_SUM, WORLD, &requests[0]);
    MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
    consume(in, words, step * size);
}

static void allreduce_in_place(void) {
    produce(in, words);
    MPI_Allreduce(MPI_IN_PLACE, in, words, MPI_DOUBLE, MPI_MAX, WORLD);
    consume(in, words, step);
}

static void reduce(void) {
    int root = (int)step % size;
    produce(out, words);
    MPI_Reduce(out, in, words, MPI_DOUBLE, MPI_SUM, root, WORLD);
    if (rank == root) consume(in, words, step * size);
}

static void scan(void) {
    produce(out, words);
    MPI_Scan(out, in, words, MPI_DOUBLE, MPI_SUM, WORLD);
    consume(in, words, step * (rank + 1));
}

static void alltoallv(void) {
    produce_blocks(size);
    MPI_Alltoallv(out, counts, places, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD);
    consume_blocks(size);
}

static void allgatherv(void) {
    produce(out, words);
    MPI_Allgatherv(out, words, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, WORLD);
    consume_blocks(size);
}

static void scatter_gather(void) {
    if (rank == 0) produce_blocks(size);
    MPI_Scatterv(out, counts, places, MPI_DOUBLE, exposed, words, MPI_DOUBLE, 0, WORLD);
    MPI_Gatherv(exposed, words, MPI_DOUBLE, in, counts, places, MPI_DOUBLE, 0, WORLD);
    if (rank == 0) consume_blocks(size);
}

static void neighbours(void) {
    produce_blocks(2);
    MPI_Neighbor_alltoall(out, words, MPI_DOUBLE, in, words, MPI_DOUBLE, ring);
    consume_blocks(2);
}

// A library's call: a communicator is made, used once and freed.
static void split(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -rank, &comm);
    MPI_Allreduce(&step, in, 1, MPI_DOUBLE, MPI_MAX, comm);
    MPI_Comm_free(&comm);
    expect(in[0], step);
}

// ---- One-sided, on the program's own memory ----

static void open_window(void) { MPI_Win_create(exposed, words * 8L * BURST, 8, MPI_INFO_NULL, WORLD, &window); }

static void fence_put(void) {
    produce(out, words);
    MPI_Put(out, words, MPI_DOUBLE, right, 0, words, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    consume(exposed, words, step);
    MPI_Win_fence(0, window);
}

static void open_fence(void) {
    open_window();
    MPI_Win_fence(0, window);
}

static void many_gets(void) {
    for (int i = 0; i < BURST; i++) exposed[(size_t)i * words] = step;
    MPI_Win_fence(0, window);
    for (int i = 0; i < BURST; i++)
        MPI_Get(in + (size_t)i * words, words, MPI_DOUBLE, right, (MPI_Aint)i * words, words, MPI_DOUBLE, window);
    MPI_Win_fence(0, window);
    for (int i = 0; i < BURST; i++) expect(in[(size_t)i * words], step);
}

static void open_allocated(void) {
    double *base;
    MPI_Win_allocate(words * 8L, 8, MPI_INFO_NULL, WORLD, &base, &window);
    memset(base, 0, words * 8L);
    MPI_Barrier(WORLD);
}

// As Global Arrays does it.
static void accumulate(void) {
    for (int i = 0; i < words; i += 8) out[i] = 1;
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, window);
    MPI_Accumulate(out, words, MPI_DOUBLE, right, 0, words, MPI_DOUBLE, MPI_SUM, window);
    MPI_Get_accumulate(NULL, 0, MPI_DOUBLE, in, 1, MPI_DOUBLE, right, 0, 1, MPI_DOUBLE, MPI_NO_OP, window);
    MPI_Win_unlock(right, window);
    expect(in[0], step);
}

// ---- Files: each rank owns every size-th run of 256 bytes ----

static void open_file(void) {
    MPI_Datatype run;
    MPI_File_open(WORLD, "patterns.data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_Type_vector(words / 32, 32, 32 * size, MPI_DOUBLE, &run);
    MPI_Type_commit(&run);
    MPI_File_set_view(file, rank * 256L, MPI_DOUBLE, run, "native", MPI_INFO_NULL);
    MPI_Type_free(&run);
}

static void file_collective(void) {
    produce(out, words);
    MPI_File_write_at_all(file, 0, out, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, in, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    consume(in, words, step);
}

static void file_independent(void) {
    produce(out, words);
    MPI_File_write_at(file, 0, out, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, in, words, MPI_DOUBLE, MPI_STATUS_IGNORE);
    consume(in, words, step);
}

#define CASE(name, open) {#name, name, open}
static const struct Case {
    const char *name;
    void (*step)(void), (*open)(void);
} CASES[] = {
    CASE(halo, NULL),                   CASE(halo_persistent, open_persistent),
    CASE(halo_faces, open_faces),       CASE(particles, NULL),
    CASE(sparse, NULL),                 CASE(busy_sender, NULL),
    CASE(iallreduce, NULL),             CASE(allreduce_in_place, NULL),
    CASE(reduce, NULL),                 CASE(scan, NULL),
    CASE(alltoallv, open_blocks),       CASE(allgatherv, open_blocks),
    CASE(scatter_gather, open_blocks),  CASE(neighbours, open_blocks),
    CASE(split, NULL),                  CASE(fence_put, open_fence),
    CASE(many_gets, open_window),       CASE(accumulate, open_allocated),
    CASE(file_collective, open_file),   CASE(file_independent, open_file),
};

static const struct Case *current;

static void next_step(void) {
    step = step_number;
    current->step();
}

static double *zeroes(size_t count) {
    double *buffer = malloc(count * sizeof *buffer);
    expect(buffer != NULL, 1);
    for (size_t i = 0; i < count; i++) ((volatile double *)buffer)[i] = 0; // real pages
    return buffer;
}

static double measure(const char *name, long bytes) {
    const struct Case *c = NULL;
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        if (strcmp(CASES[i].name, name) == 0) c = &CASES[i];
    if (!c || bytes % 8 || (c->step == busy_sender && size != 2)) return -1;
    current = c, words = (int)(bytes / 8);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
    size_t capacity = (size_t)words * (c->step == many_gets || c->step == fence_put ? BURST : FACES + size) + 8;
    out = zeroes(capacity), in = zeroes(capacity), exposed = zeroes(capacity);
    counts = calloc(size, sizeof *counts), places = calloc(size, sizeof *places);
    blocks = calloc((size_t)words + 1, sizeof *blocks);
    window = MPI_WIN_NULL, file = MPI_FILE_NULL;
    if (c->open) c->open();
    double seconds = median_step_seconds(next_step);
    for (int i = 0; c->open == open_persistent && i < 2 * FACES; i++) MPI_Request_free(&requests[i]);
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
    if (file != MPI_FILE_NULL) MPI_File_close(&file);
    free(out), free(in), free(exposed), free(counts), free(places), free(blocks);
    return seconds;
}
