// ranks: 2
// The large-count and the rarer forms of messages, statuses and one-sided calls.
#include "library.h"

static int peer, sent, got;
static MPI_Request requests[2];
static MPI_Status status;

#define OUT &sent, 1, MPI_INT, peer, 7
#define IN &got, 1, MPI_INT, peer, 7

// The receive is posted first, as a ready send needs.
#define SWAP(...)                                                  \
    MPI_Irecv_c(IN, WORLD, &requests[0]), MPI_Barrier(WORLD);      \
    sent++, __VA_ARGS__;                                           \
    CHECK(!MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) && got == sent)
#define BLOCKING(Name) SWAP(MPI_##Name(OUT, WORLD))
#define STARTED(Name) SWAP(MPI_##Name(OUT, WORLD, &requests[1]))
#define PERSISTENT(Name) \
    SWAP(MPI_##Name(OUT, WORLD, &requests[1]), MPI_Start(&requests[1])); \
    MPI_Request_free(&requests[1])

static void sends(void) {
    static char buffer[2 * MPI_BSEND_OVERHEAD];
    MPI_Count bytes;
    void *address;
    requests[1] = MPI_REQUEST_NULL;
    MPI_Buffer_attach_c(buffer, sizeof buffer);
    BLOCKING(Send_c); BLOCKING(Ssend_c); BLOCKING(Rsend_c); BLOCKING(Bsend_c);
    STARTED(Isend_c); STARTED(Issend_c); STARTED(Irsend); STARTED(Irsend_c); STARTED(Ibsend); STARTED(Ibsend_c);
    PERSISTENT(Send_init_c); PERSISTENT(Ssend_init); PERSISTENT(Ssend_init_c);
    PERSISTENT(Rsend_init); PERSISTENT(Rsend_init_c); PERSISTENT(Bsend_init_c);
    SWAP(MPI_Bsend(OUT, WORLD), MPI_Buffer_iflush(&requests[1]));
    CHECK(!MPI_Buffer_detach_c(&address, &bytes) && address == buffer && bytes == sizeof buffer);
    MPI_Comm_attach_buffer_c(WORLD, buffer, sizeof buffer);
    SWAP(MPI_Bsend(OUT, WORLD), MPI_Comm_flush_buffer(WORLD));
    CHECK(!MPI_Comm_detach_buffer_c(WORLD, &address, &bytes) && address == buffer && bytes == sizeof buffer);
}

#define RECEIVE(...)                                      \
    sent++, MPI_Isend(OUT, WORLD, &requests[1]), __VA_ARGS__; \
    CHECK(!MPI_Wait(&requests[1], IGNORE) && got == sent)

static void receives(void) {
    MPI_Message message;
    RECEIVE(MPI_Recv_c(IN, WORLD, IGNORE));
    RECEIVE(MPI_Recv_init_c(IN, WORLD, requests), MPI_Start(requests), MPI_Wait(requests, IGNORE));
    MPI_Request_free(requests);
    RECEIVE(MPI_Mprobe(peer, 7, WORLD, &message, IGNORE), MPI_Mrecv_c(&got, 1, MPI_INT, &message, IGNORE));
    RECEIVE(MPI_Mprobe(peer, 7, WORLD, &message, IGNORE), MPI_Imrecv_c(&got, 1, MPI_INT, &message, requests),
            MPI_Wait(requests, IGNORE));
    sent = rank;
    CHECK(!MPI_Sendrecv_c(OUT, IN, WORLD, IGNORE) && got == peer);
    CHECK(!MPI_Sendrecv_replace_c(IN, peer, 7, WORLD, IGNORE) && got == rank);
    CHECK(!MPI_Isendrecv(OUT, IN, WORLD, requests) && !MPI_Wait(requests, IGNORE) && got == peer);
    CHECK(!MPI_Isendrecv_replace_c(IN, peer, 7, WORLD, requests) && !MPI_Wait(requests, IGNORE) && got == rank);
}

// Looking at a request does not end it.
static void looks(void) {
    int done, count, indices[2];
    MPI_Irecv(&got, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &requests[0]);
    MPI_Irecv(&got, 1, MPI_INT, 0, 2, MPI_COMM_SELF, &requests[1]);
    MPI_Ssend(&sent, 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    // The end of a synchronous send shows only that its receive has begun.
    for (done = 0; !done;) CHECK(!MPI_Request_get_status(requests[1], &done, &status));
    CHECK(status.MPI_TAG == 2);
    CHECK(!MPI_Request_get_status_all(2, requests, &done, MPI_STATUSES_IGNORE) && !done);
    CHECK(!MPI_Request_get_status_some(2, requests, &count, indices, MPI_STATUSES_IGNORE) && count == 1 && indices[0] == 1);
    MPI_Ssend(&sent, 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    for (done = 0; !done;) CHECK(!MPI_Request_get_status_all(2, requests, &done, MPI_STATUSES_IGNORE));
    CHECK(requests[1] != MPI_REQUEST_NULL && !MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
}

static void statuses(void) {
    const MPI_Count many = 1LL << 33;
    MPI_F08_status modern;
    MPI_Fint old[MPI_F_STATUS_SIZE];
    MPI_Count counts[3];
    int fields[4];
    MPI_Status_set_source(&status, 1), MPI_Status_set_tag(&status, 2), MPI_Status_set_error(&status, 3);
    MPI_Status_set_cancelled(&status, 1), MPI_Status_set_elements_x(&status, MPI_INT, many);
    MPI_Status_c2f08(&status, &modern), MPI_Status_f082f(&modern, old);
    CHECK(old[MPI_F_SOURCE] == 1 && old[MPI_F_TAG] == 2 && old[MPI_F_ERROR] == 3);
    status = (MPI_Status){0}, modern = (MPI_F08_status){0};
    MPI_Status_f2f08(old, &modern), MPI_Status_f082c(&modern, &status);
    MPI_Status_get_source(&status, fields), MPI_Status_get_tag(&status, fields + 1);
    MPI_Status_get_error(&status, fields + 2), MPI_Test_cancelled(&status, fields + 3);
    MPI_Get_count_c(&status, MPI_2INT, counts), MPI_Get_elements_c(&status, MPI_2INT, counts + 1);
    MPI_Get_elements_x(&status, MPI_INT, counts + 2);
    CHECK(HOLDS(fields, 1, 2, 3, 1) && counts[0] == many / 2 && counts[1] == many && counts[2] == many);
}

#define ORIGIN(value) &value, 1, MPI_INT
#define TARGET peer, 0, 1, MPI_INT
#define COMPLETE() MPI_Wait(requests, IGNORE), MPI_Win_flush(peer, window)

static void accesses(MPI_Win window) {
    const int one = 1, ten = 10;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Put_c(ORIGIN(one), TARGET, window), COMPLETE();
    MPI_Accumulate_c(ORIGIN(one), TARGET, MPI_SUM, window), COMPLETE();
    MPI_Get_accumulate_c(ORIGIN(one), ORIGIN(got), TARGET, MPI_SUM, window), COMPLETE();
    CHECK(got == 2);
    MPI_Get_c(ORIGIN(got), TARGET, window), COMPLETE();
    CHECK(got == 3);
    MPI_Rput_c(ORIGIN(ten), TARGET, window, requests), COMPLETE();
    MPI_Raccumulate_c(ORIGIN(ten), TARGET, MPI_SUM, window, requests), COMPLETE();
    MPI_Rget_accumulate_c(ORIGIN(ten), ORIGIN(got), TARGET, MPI_SUM, window, requests), COMPLETE();
    CHECK(got == 20);
    MPI_Rget_c(ORIGIN(got), TARGET, window, requests), COMPLETE();
    CHECK(got == 30);
    MPI_Win_unlock(peer, window);
    MPI_Win_free(&window);
}

static void windows(void) {
    static int own;
    MPI_Win window;
    MPI_Aint bytes, unit;
    int *part, *found;
    MPI_Win_create_c(&own, sizeof own, sizeof own, MPI_INFO_NULL, WORLD, &window), accesses(window);
    MPI_Win_allocate_c(sizeof own, sizeof own, MPI_INFO_NULL, WORLD, &part, &window), accesses(window);
    MPI_Win_allocate_shared_c(8, 4, MPI_INFO_NULL, MPI_COMM_SELF, &part, &window);
    CHECK(!MPI_Win_shared_query_c(window, 0, &bytes, &unit, &found) && bytes == 8 && unit == 4 && found == part);
    CHECK(own == 30 && !MPI_Win_free(&window));
}

int main(void) {
    start(2);
    peer = 1 - rank;
    sends();
    receives();
    looks();
    statuses();
    windows();
    return MPI_Finalize();
}
