// usage: messages SEED ROUNDS BITS [basic]
// Random messages in every mode, between any two ranks or from one to itself. `basic` keeps to the
// standard sends and plain receives.
#include "shapes.h"

enum Mode { STANDARD, SYNCHRONOUS, BUFFERED, READY, MODES };
enum Form { BLOCKING, IMMEDIATE, PERSISTENT, FREED, MATCHED, MATCHED_IMMEDIATE, RECEIVE_FORMS, SEND_FORMS = MATCHED };
enum { DATA_TAG, READY_TAG, DONE_TAG, PARTITIONS = 4, UNUSED_TAG = 1000 };

static int is_basic;

static void signal_from(int from, int to, int tag) {
    if (rank == from && from != to) MPI_Ssend(NULL, 0, MPI_INT, to, tag, WORLD);
    if (rank == to && from != to) MPI_Recv(NULL, 0, MPI_INT, from, tag, WORLD, IGNORE);
}

static void start_send(Shaped *out, enum Mode mode, enum Form form, int to, MPI_Request *request) {
#define IN_MODE(...) ((typeof(&FIRST(__VA_ARGS__))[]){__VA_ARGS__})[mode]
#define FIRST(first, ...) first
    if (form == BLOCKING) IN_MODE(MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend)(DATA(*out), to, DATA_TAG, WORLD);
    if (form == IMMEDIATE || form == FREED)
        IN_MODE(MPI_Isend, MPI_Issend, MPI_Ibsend, MPI_Irsend)(DATA(*out), to, DATA_TAG, WORLD, request);
    if (form == PERSISTENT && *request == MPI_REQUEST_NULL)
        IN_MODE(MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init, MPI_Rsend_init)(DATA(*out), to, DATA_TAG, WORLD, request);
    if (form == PERSISTENT) MPI_Start(request);
    if (form == FREED) MPI_Request_free(request);
}

static void start_receive(Shaped *in, enum Form form, int from, MPI_Request *request, MPI_Status *status) {
    MPI_Message message;
    if (form >= MATCHED) MPI_Mprobe(from, DATA_TAG, WORLD, &message, IGNORE);
    if (form == BLOCKING) MPI_Recv(DATA(*in), from, DATA_TAG, WORLD, status);
    if (form == IMMEDIATE || form == FREED) MPI_Irecv(DATA(*in), from, DATA_TAG, WORLD, request);
    if (form == PERSISTENT && *request == MPI_REQUEST_NULL) MPI_Recv_init(DATA(*in), from, DATA_TAG, WORLD, request);
    if (form == PERSISTENT) MPI_Start(request);
    if (form == FREED) MPI_Request_free(request);
    if (form == MATCHED) MPI_Mrecv(DATA(*in), &message, status);
    if (form == MATCHED_IMMEDIATE) MPI_Imrecv(DATA(*in), &message, request);
}

static void one_way(int seed, int len) {
    int from = below(size), to = below(size), slack = below(2) * below(50);
    enum Mode mode = is_basic ? STANDARD : below(MODES);
    enum Form sending = below(is_basic ? PERSISTENT : SEND_FORMS), receiving = below(is_basic ? PERSISTENT : RECEIVE_FORMS);
    int is_posted_first = below(2) || mode == READY, polls = below(2);
    if (is_posted_first && (receiving == BLOCKING || receiving >= MATCHED)) receiving = IMMEDIATE;
    if (!is_posted_first && sending == BLOCKING && from == to) sending = IMMEDIATE;
    Shaped out = shaped(below(SHAPES), len), in = shaped(below(SHAPES), len + slack);
    MPI_Request send = MPI_REQUEST_NULL, receive = MPI_REQUEST_NULL;
    for (int again = 0; again < 2; again++) {
        MPI_Status status;
        refill(&out, seed + again, len), refill(&in, 0, 0);
        if (rank == to && is_posted_first) start_receive(&in, receiving, from, &receive, &status);
        if (is_posted_first) signal_from(to, from, READY_TAG);
        if (rank == from) start_send(&out, mode, sending, to, &send);
        if (rank == to && !is_posted_first) start_receive(&in, receiving, from, &receive, &status);
        for (int done = receive == MPI_REQUEST_NULL; !done;)
            polls ? MPI_Test(&receive, &done, &status) : (done = !MPI_Wait(&receive, &status));
        MPI_Wait(&send, IGNORE);
        // No call says when a freed receive is over.
        while (receiving == FREED && rank == to && !has_values(&in, seed + again, len))
            MPI_Iprobe(rank, UNUSED_TAG, WORLD, &(int){0}, IGNORE);
        CHECK(rank != to || receiving == FREED || count_of(&status, MPI_INT) == len);
        int is_right = has_values(&in, seed + again, rank == to ? len : 0) && has_values(&out, seed + again, len);
        if (!is_right)
            fprintf(stderr, "%d integers from %d (%s, mode %d, form %d) to %d (%s, form %d)\n", len, from,
                    MEMORY_NAMES[out.memory.kind], mode, sending, to, MEMORY_NAMES[in.memory.kind], receiving);
        CHECK(is_right);
        signal_from(to, from, DONE_TAG);
    }
    if (send != MPI_REQUEST_NULL) MPI_Request_free(&send);
    if (receive != MPI_REQUEST_NULL) MPI_Request_free(&receive);
    discard(&out), discard(&in);
}

static void around_the_ring(int seed, int len) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, way = below(is_basic ? 1 : 4);
    Shaped out = shaped((below(SHAPES) + rank) % SHAPES, len), in = shaped(below(SHAPES), len);
    MPI_Request request = MPI_REQUEST_NULL;
    refill(&out, seed + rank, len);
    if (way == 0) MPI_Sendrecv(DATA(out), next, 0, DATA(in), previous, 0, WORLD, IGNORE);
    if (way == 1) MPI_Isendrecv(DATA(out), next, 0, DATA(in), previous, 0, WORLD, &request);
    if (way == 2) MPI_Sendrecv_replace(DATA(out), next, 0, previous, 0, WORLD, IGNORE);
    if (way == 3) MPI_Isendrecv_replace(DATA(out), next, 0, previous, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    CHECK(has_values(way < 2 ? &in : &out, seed + previous, len));
    discard(&out), discard(&in);
}

// A partition is filled only just before it is ready.
static void partitioned(int seed, int each) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size, len = PARTITIONS * each;
    Shaped out = shaped(DENSE, len), in = shaped(DENSE, len);
    MPI_Request requests[2];
    MPI_Psend_init(out.buffer, PARTITIONS, each, MPI_INT, next, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Precv_init(in.buffer, PARTITIONS / 2, 2 * each, MPI_INT, previous, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    for (int again = 0; again < 2; again++) {
        refill(&out, 0, 0), refill(&in, 0, 0);
        MPI_Startall(2, requests);
        for (int part = 0; part < PARTITIONS; part++) {
            int *values = malloc((each + 1) * sizeof(int));
            for (int n = 0; n < each; n++) values[n] = value_of(seed + again, part * each + n);
            copy(out.buffer + part * each, values, each * sizeof(int)), free(values);
            MPI_Pready(part, requests[0]);
        }
        for (int has_arrived = 0; !has_arrived;) MPI_Parrived(requests[1], 0, &has_arrived);
        CHECK(!each || int_at(in.buffer + 2 * each - 1) == value_of(seed + again, 2 * each - 1));
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(has_values(&in, seed + again, len));
    }
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    discard(&out), discard(&in);
}

// One type names two buffers by their addresses.
static void from_the_bottom(int seed, int len) {
    Shaped parts[2][2];
    MPI_Datatype types[2];
    for (int side = 0; side < 2; side++) {
        Shaped *two = parts[side];
        MPI_Aint addresses[2];
        for (int n = 0; n < 2; n++) two[n] = shaped(below(SHAPES), len), MPI_Get_address(two[n].buffer, &addresses[n]);
        MPI_Type_create_struct(2, (int[]){two[0].count, two[1].count}, addresses, (MPI_Datatype[]){two[0].type, two[1].type}, &types[side]);
        MPI_Type_commit(&types[side]);
    }
    refill(&parts[0][0], seed, len), refill(&parts[0][1], seed + 1, len);
    MPI_Sendrecv(MPI_BOTTOM, 1, types[0], (rank + 1) % size, 0, MPI_BOTTOM, 1, types[1], (rank + size - 1) % size, 0, WORLD, IGNORE);
    CHECK(has_values(&parts[1][0], seed, len) && has_values(&parts[1][1], seed + 1, len));
    for (int side = 0; side < 2; side++) MPI_Type_free(&types[side]), discard(&parts[side][0]), discard(&parts[side][1]);
}

// More at once than there are buffers to stage them in.
static void crowd(int seed, int len) {
    enum { MESSAGES = 48 };
    Shaped out[MESSAGES], in[MESSAGES];
    MPI_Request requests[2][MESSAGES];
    for (int n = 0; n < MESSAGES; n++) out[n] = shaped(below(SHAPES), len), in[n] = shaped(below(SHAPES), len), refill(&out[n], seed + n, len);
    for (int n = 0; n < MESSAGES; n++) MPI_Isend(DATA(out[n]), (rank + 1) % size, n, WORLD, &requests[0][n]);
    for (int n = MESSAGES; n--;) MPI_Irecv(DATA(in[n]), (rank + size - 1) % size, n, WORLD, &requests[1][n]);
    MPI_Waitall(2 * MESSAGES, requests[0], MPI_STATUSES_IGNORE);
    for (int n = 0; n < MESSAGES; n++) {
        CHECK(has_values(&in[n], seed + n, len));
        discard(&out[n]), discard(&in[n]);
    }
}

int main(int argc, char **argv) {
    start_random(argc, argv);
    is_basic = argc > 4;
    int room = 4 * ((sizeof(int) << bits) + MPI_BSEND_OVERHEAD);
    MPI_Buffer_attach(malloc(room), room);
    for (int round = 0; round < rounds; round++) {
        int seed = 100 * round, len = any_scale(bits), kind = below(is_basic ? 16 : 21);
        if (kind < 12) one_way(seed, len);
        else if (kind < 16) around_the_ring(seed, len);
        else if (kind < 18) partitioned(seed, len / PARTITIONS);
        else if (kind < 20) from_the_bottom(seed, len / 8);
        else crowd(seed, len / 8);
    }
    return MPI_Finalize();
}
