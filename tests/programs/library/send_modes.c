// ranks: 2
// Synchronous, buffered and ready sends, combined sends and receives, and probes.
#include "library.h"

static int out[LONG], in[LONG], other;

static void a_synchronous_send_waits_for_its_receive(void) {
    MPI_Request request;
    int flag;
    MPI_Issend(out, 1, MPI_INT, other, 0, WORLD, &request);
    MPI_Probe(other, 0, WORLD, IGNORE);
    MPI_Test(&request, &flag, IGNORE);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    MPI_Recv(in, 1, MPI_INT, other, 0, WORLD, IGNORE);
    MPI_Wait(&request, IGNORE);

    MPI_Irecv(in, 2, MPI_INT, other, 1, WORLD, &request);
    MPI_Barrier(WORLD);
    out[1] = 8;
    (rank ? MPI_Rsend : MPI_Ssend)(out, 2, MPI_INT, other, 1, WORLD);
    MPI_Wait(&request, IGNORE);
    CHECK(in[1] == 8);
}

// The shortest travel with their offer. The receive comes first or last, and may be a byte short.
static void synchronous_sends_of_every_short_length_arrive_whole(void) {
    enum { MOST = 70 };
    return_errors(WORLD);
    for (int turn = 0; turn < 4 * MOST; turn++) {
        int len = turn / 4 + 1, is_early = turn & 1, room = len - (turn >> 1 & 1), count;
        char sent[MOST], got[MOST + 1] = {0};
        for (int i = 0; i < len; i++) sent[i] = 1 + (turn + i) % 100;
        MPI_Request send, receive;
        MPI_Status status;
        if (is_early) MPI_Irecv(got, room, MPI_CHAR, other, 2, WORLD, &receive);
        MPI_Barrier(WORLD);
        MPI_Issend(sent, len, MPI_CHAR, other, 2, WORLD, &send);
        if (!is_early) {
            MPI_Probe(other, 2, WORLD, &status);
            MPI_Get_count(&status, MPI_CHAR, &count);
            CHECK(count == len);
            MPI_Irecv(got, room, MPI_CHAR, other, 2, WORLD, &receive);
        }
        if (room < len) FAILS(TRUNCATE, MPI_Wait(&receive, IGNORE));
        else CHECK(MPI_Wait(&receive, IGNORE) == MPI_SUCCESS && memcmp(got, sent, len) == 0);
        CHECK(got[room] == 0 && MPI_Wait(&send, IGNORE) == MPI_SUCCESS);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void a_buffered_send_returns_at_once_within_its_room(void) {
    static char room[sizeof out + MPI_BSEND_OVERHEAD];
    void *address;
    int len;
    return_errors(WORLD);
    FAILS(BUFFER, MPI_Bsend(out, 1, MPI_INT, other, 0, WORLD));
    MPI_Buffer_attach(room, sizeof room);
    FAILS(BUFFER, MPI_Buffer_attach(room, sizeof room));
    for (int round = 1; round <= 3; round++) {
        out[LONG - 1] = round;
        CHECK(MPI_Bsend(out, LONG, MPI_INT, other, 0, WORLD) == MPI_SUCCESS);
        out[LONG - 1] = -1;
        FAILS(BUFFER, MPI_Bsend(out, LONG, MPI_INT, other, 0, WORLD));
        MPI_Barrier(WORLD);
        MPI_Recv(in, LONG, MPI_INT, other, 0, WORLD, IGNORE);
        CHECK(in[LONG - 1] == round);
        MPI_Buffer_flush();
    }
    MPI_Buffer_detach(&address, &len);
    CHECK(address == room && len == sizeof room);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Request requests[2];
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    MPI_Bsend_init(out, LONG, MPI_INT, other, 0, WORLD, &requests[0]);
    for (out[0] = 0; out[0] < 3; out[0]++) {
        MPI_Start(&requests[0]);
        MPI_Wait(&requests[0], IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Comm_iflush_buffer(WORLD, &requests[1]);
    for (int i = 0; i < 3; i++) {
        MPI_Recv(in, LONG, MPI_INT, other, 0, WORLD, IGNORE);
        CHECK(in[0] == i);
    }
    MPI_Wait(&requests[1], IGNORE);
    MPI_Comm_detach_buffer(WORLD, &address, &len);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
}

static void both_ranks_can_swap_long_messages_at_once(void) {
    MPI_Request request;
    MPI_Status status;
    out[LONG - 1] = rank;
    MPI_Sendrecv(out, LONG, MPI_INT, other, rank, in, LONG, MPI_INT, other, other, WORLD, &status);
    CHECK(in[LONG - 1] == other && status.MPI_SOURCE == other);
    CHECK(count_of(&status, MPI_INT) == LONG);
    MPI_Sendrecv_replace(in, LONG, MPI_INT, other, 0, other, 0, WORLD, IGNORE);
    CHECK(in[LONG - 1] == rank);
    MPI_Isendrecv_replace(in, LONG, MPI_INT, other, 4, other, MPI_ANY_TAG, WORLD, &request);
    MPI_Wait(&request, &status);
    CHECK(in[LONG - 1] == other && status.MPI_TAG == 4);
    MPI_Isendrecv_c(in, LONG, MPI_INT, other, 0, out, LONG, MPI_INT, other, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    CHECK(out[LONG - 1] == rank);
}

static void a_matched_probe_hides_its_message(void) {
    MPI_Message first, second;
    MPI_Request requests[3];
    MPI_Status status;
    int flag;
    out[0] = 21;
    MPI_Isend(out, LONG, MPI_INT, other, 1, WORLD, &requests[0]);
    MPI_Isend(out, 1, MPI_INT, other, 2, WORLD, &requests[1]);
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &first, &status);
    CHECK(status.MPI_TAG == 1 && count_of(&status, MPI_INT) == LONG);
    do MPI_Improbe(other, MPI_ANY_TAG, WORLD, &flag, &second, &status);
    while (!flag);
    CHECK(status.MPI_TAG == 2 && count_of(&status, MPI_DOUBLE) == MPI_UNDEFINED);
    MPI_Iprobe(other, 1, WORLD, &flag, IGNORE);
    CHECK(!flag);
    int one = in[0] = 0;
    MPI_Mrecv(&one, 1, MPI_INT, &second, &status);
    MPI_Imrecv(in, LONG, MPI_INT, &first, &requests[2]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(one == 21 && in[0] == 21 && status.MPI_SOURCE == other && first == MPI_MESSAGE_NULL);
}

static int is_from_nobody(const MPI_Status *status) {
    return status->MPI_SOURCE == MPI_PROC_NULL && status->MPI_TAG == MPI_ANY_TAG &&
           count_of(status, MPI_INT) == 0;
}

static void the_null_process_answers_at_once(void) {
    MPI_Status statuses[4];
    MPI_Request request;
    MPI_Message message;
    MPI_Ssend(out, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Recv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &statuses[0]);
    MPI_Irecv(in, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &statuses[1]);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &statuses[2]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 1, MPI_INT, &message, &statuses[3]);
    for (int i = 0; i < 4; i++) CHECK(is_from_nobody(&statuses[i]));
}

int main(void) {
    start(2);
    other = 1 - rank;
    a_synchronous_send_waits_for_its_receive();
    synchronous_sends_of_every_short_length_arrive_whole();
    a_buffered_send_returns_at_once_within_its_room();
    both_ranks_can_swap_long_messages_at_once();
    a_matched_probe_hides_its_message();
    the_null_process_answers_at_once();
    return MPI_Finalize();
}
