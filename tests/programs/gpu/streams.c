// ranks: 2
// Calls in the order of a GPU's stream. The program waits for nothing until all is enqueued.
#include "shapes.h"

enum { ROUNDS = 4 };

static void *stream;
static MPI_Comm comm;

static MPIX_Stream adopt(void *of_driver) {
    MPIX_Stream adopted;
    MPI_Info info = INFO("type", EITHER("cudaStream_t", "hipStream_t"));
    MPIX_Info_set_hex(info, "value", &of_driver, sizeof of_driver);
    MPIX_Stream_create(info, &adopted), MPI_Info_free(&info);
    return adopted;
}

// Each message is what the stream has just made, and its room is used again at once.
static void messages(int len, int is_immediate) {
    char *out = allocate(DEVICE, len), *in = allocate(DEVICE, len), *log = allocate(PINNED, ROUNDS);
    MPI_Status statuses[ROUNDS][2];
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Request requests[2];
        enqueue_fill(out, 10 * round + rank, len, stream);
        if (is_immediate) {
            MPIX_Irecv_enqueue(in, len, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, comm, &requests[0]);
            MPIX_Isend_enqueue(out, len, MPI_BYTE, 1 - rank, round, comm, &requests[1]);
            if (round % 2) MPIX_Waitall_enqueue(2, requests, statuses[round]);
            else MPIX_Wait_enqueue(&requests[1], IGNORE), MPIX_Wait_enqueue(&requests[0], statuses[round]);
            CHECK(requests[0] == MPI_REQUEST_NULL && requests[1] == MPI_REQUEST_NULL);
        }
        for (int turn = 0; turn < 2 && !is_immediate; turn++)
            if (turn == rank) MPIX_Send_enqueue(out, len, MPI_BYTE, 1 - rank, round, comm);
            else MPIX_Recv_enqueue(in, len, MPI_BYTE, 1 - rank, round, comm, statuses[round]);
        enqueue_copy(log + round, in + len - 1, 1, stream);
    }
    drain(stream);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Status *status = statuses[round];
        CHECK(log[round] == 10 * round + 1 - rank);
        CHECK(status->MPI_SOURCE == 1 - rank && status->MPI_TAG == round && count_of(status, MPI_BYTE) == len);
    }
    release(DEVICE, out), release(DEVICE, in), release(PINNED, log);
}

// The message is shorter than its room.
static void shapes(int len) {
    for (int round = 0; round < 2 * SHAPES; round++) {
        Shaped it = shaped((round + rank * round / SHAPES) % SHAPES, len + 3 * rank);
        refill(&it, round, rank ? 0 : len);
        if (rank == 0) MPIX_Send_enqueue(DATA(it), 1, 0, comm);
        else MPIX_Recv_enqueue(DATA(it), 0, 0, comm, IGNORE);
        drain(stream);
        CHECK(has_values(&it, round, len));
        discard(&it);
    }
}

static void reductions(int len) {
    Shaped out = shaped(DENSE, len), in = shaped(DENSE, len);
    refill(&out, 1, len);
    MPIX_Allreduce_enqueue(out.buffer, in.buffer, len, MPI_INT, MPI_SUM, comm);
    MPIX_Allreduce_enqueue(MPI_IN_PLACE, in.buffer, len, MPI_INT, MPI_SUM, comm);
    drain(stream);
    CHECK(has_multiples(&in, 1, len, 4));
    discard(&out), discard(&in);
}

// Rank 1's plain calls go on while rank 0's stream waits for them.
static void beside_plain_calls(void) {
    int *word = on_device(&(int){5}, sizeof(int));
    MPI_Request request;
    if (rank == 0) MPIX_Recv_enqueue(word, 1, MPI_INT, 1, 0, comm, IGNORE);
    CHECK(sum_over(WORLD, 1) == 2);
    if (rank == 1) MPI_Send(&(int){6}, 1, MPI_INT, 0, 0, comm);
    if (rank == 0) MPIX_Send_enqueue(word, 1, MPI_INT, 1, 0, comm);
    if (rank == 1) MPIX_Irecv_enqueue(word, 1, MPI_INT, 0, 0, comm, &request), MPI_Wait(&request, IGNORE);
    drain(stream);
    CHECK(int_at(word) == 6);
}

// The stream waits for a reply to a plain send, and work on the default stream may wait for that stream.
static void while_it_is_held(void) {
    int *words = on_device((int[]){1, 2, 3}, 3 * sizeof(int));
    if (rank == 0) {
        MPIX_Recv_enqueue(words, 1, MPI_INT, 1, 0, comm, IGNORE);
        enqueue_fill(words + 2, 0, sizeof(int), NULL);
        MPI_Send(words + 1, 1, MPI_INT, 1, 0, WORLD);
    } else MPI_Recv(words, 1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_Send(words, 1, MPI_INT, 0, 0, comm);
    drain(stream);
    CHECK(int_at(words) == 2);
}

static void by_index(void) {
    MPIX_Stream threads[2], found;
    MPI_Comm both;
    MPI_Request requests[2];
    int got[2];
    MPIX_Stream_create(MPI_INFO_NULL, &threads[0]), MPIX_Stream_create(MPI_INFO_NULL, &threads[1]);
    MPIX_Stream_comm_create_multiplex(WORLD, 2, threads, &both);
    MPIX_Comm_get_stream(both, 1, &found);
    CHECK(found == threads[1]);
    for (int to = 0; to < 2; to++) MPIX_Stream_irecv(&got[to], 1, MPI_INT, 1 - rank, 0, both, 1, to, &requests[to]);
    for (int to = 2; to--;) MPIX_Stream_send(&to, 1, MPI_INT, 1 - rank, 0, both, 1, to);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(HOLDS(got, 0, 1));
    return_errors(both);
    FAILS(ARG, MPIX_Stream_send(got, 1, MPI_INT, 0, 0, both, 0, 2));
    CHECK(says(MPIX_Send_enqueue(got, 1, MPI_INT, 0, 0, both), "has no GPU stream"));
    MPI_Comm_free(&both), MPIX_Stream_free(&threads[0]), MPIX_Stream_free(&threads[1]);
}

int main(void) {
    start(2);
    use_device(rank);
    void *streams[] = {new_stream(0), new_stream(NON_BLOCKING), NULL};
    for (int n = 0; n < 3; n++) {
        MPIX_Stream adopted = adopt(stream = streams[n]);
        MPIX_Stream_comm_create(WORLD, adopted, &comm);
        for (int len = 1; len < 2 << 20; len *= 1100) messages(len, 0), messages(len, 1), shapes(1 + len / 50), reductions(1 + len / 4);
        beside_plain_calls(), while_it_is_held();
        MPI_Comm_free(&comm), MPIX_Stream_free(&adopted);
        CHECK(adopted == MPIX_STREAM_NULL);
    }
    by_index();
    return MPI_Finalize();
}
