// ranks: 2
// Every wait and test, persistent and generalized requests, cancelling, and freeing.
#include "library.h"

static void null_and_inactive_requests_are_empty(void) {
    MPI_Request requests[2] = {MPI_REQUEST_NULL};
    MPI_Status status = {1, 1, 1, {0}};
    int value, index, flag, count, indices[2];
    MPI_Recv_init(&value, 1, MPI_INT, 0, 0, WORLD, &requests[1]);
    MPI_Wait(&requests[1], &status);
    CHECK(status.MPI_SOURCE == MPI_ANY_SOURCE && status.MPI_TAG == MPI_ANY_TAG);
    CHECK(status.MPI_ERROR == MPI_SUCCESS && count_of(&status, MPI_INT) == 0);
    MPI_Waitany(2, requests, &index, IGNORE);
    CHECK(index == MPI_UNDEFINED);
    MPI_Testany(2, requests, &index, &flag, IGNORE);
    CHECK(flag && index == MPI_UNDEFINED);
    MPI_Waitsome(2, requests, &count, indices, IGNORE);
    CHECK(count == MPI_UNDEFINED);
    MPI_Testall(0, NULL, &flag, IGNORE);
    CHECK(flag && requests[1] != MPI_REQUEST_NULL);
    MPI_Request_free(&requests[1]);
    CHECK(requests[1] == MPI_REQUEST_NULL);
}

static void only_what_has_come_completes(void) {
    int got[3] = {0}, sent[3] = {10, 11, 12}, index, flag, count, indices[3];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    for (int i = 0; i < 3; i++) MPI_Irecv(&got[i], 1, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    MPI_Testany(3, requests, &index, &flag, IGNORE);
    CHECK(!flag && index == MPI_UNDEFINED);
    MPI_Testsome(3, requests, &count, indices, IGNORE);
    CHECK(count == 0);

    MPI_Send(&sent[1], 1, MPI_INT, 0, 1, MPI_COMM_SELF);
    do MPI_Request_get_status_any(3, requests, &index, &flag, statuses);
    while (!flag);
    CHECK(index == 1 && statuses[0].MPI_TAG == 1 && requests[1] != MPI_REQUEST_NULL);
    MPI_Testall(3, requests, &flag, statuses);
    CHECK(!flag && requests[1] != MPI_REQUEST_NULL);
    statuses[0].MPI_ERROR = 77;
    MPI_Waitany(3, requests, &index, statuses);
    CHECK(index == 1 && requests[1] == MPI_REQUEST_NULL && statuses[0].MPI_ERROR == 77);

    MPI_Send(&sent[2], 1, MPI_INT, 0, 2, MPI_COMM_SELF);
    MPI_Waitsome(3, requests, &count, indices, statuses);
    CHECK(count == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS);
    MPI_Send(&sent[0], 1, MPI_INT, 0, 0, MPI_COMM_SELF);
    do MPI_Test(&requests[0], &flag, statuses);
    while (!flag);
    CHECK(HOLDS(got, 10, 11, 12) && requests[0] == MPI_REQUEST_NULL);
}

static void a_failure_among_many_is_in_the_statuses(void) {
    int two[2] = {1, 2}, room[3];
    MPI_Request requests[3];
    MPI_Status statuses[3];
    return_errors(WORLD);
    for (int i = 0; i < 3; i++) MPI_Irecv(&room[i], 1, MPI_INT, 1 - rank, i, WORLD, &requests[i]);
    for (int i = 0; i < 3; i++) MPI_Send(two, i == 1 ? 2 : 1, MPI_INT, 1 - rank, i, WORLD);
    FAILS(IN_STATUS, MPI_Waitall(3, requests, statuses));
    for (int i = 0; i < 3; i++) {
        CHECK(statuses[i].MPI_ERROR == (i == 1 ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        CHECK(requests[i] == MPI_REQUEST_NULL && (i == 1 || room[i] == 1));
    }
    int index = -1;
    MPI_Irecv(room, 1, MPI_INT, 1 - rank, 0, WORLD, &requests[2]);
    MPI_Send(two, 2, MPI_INT, 1 - rank, 0, WORLD);
    FAILS(TRUNCATE, MPI_Waitany(3, requests, &index, IGNORE));
    CHECK(index == 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void persistent_requests_send_what_is_there_at_each_start(void) {
    static int out[LONG], in[LONG];
    for (int count = 1; count <= LONG; count += LONG - 1) {
        MPI_Request requests[2];
        MPI_Recv_init(in, count, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[0]);
        MPI_Send_init(out, count, MPI_INT, 1 - rank, 5, WORLD, &requests[1]);
        for (int round = 1; round <= 3; round++) {
            MPI_Status statuses[2];
            out[count - 1] = round;
            MPI_Startall(2, requests);
            MPI_Waitall(2, requests, statuses);
            CHECK(in[count - 1] == round && statuses[0].MPI_TAG == 5);
        }
        for (int i = 0; i < 2; i++) MPI_Request_free(&requests[i]);
    }
}

static void freed_requests_still_deliver(void) {
    enum { MANY = 2000 };
    static int numbers[MANY];
    for (int i = 0; i < MANY; i++) {
        MPI_Request request;
        numbers[i] = i;
        MPI_Issend(&numbers[i], 1, MPI_INT, 1 - rank, 0, WORLD, &request);
        MPI_Request_free(&request);
        if (i % 500 < 499) continue;
        for (int expected = i - 499, got; expected <= i; expected++) {
            MPI_Recv(&got, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
            CHECK(got == expected);
        }
    }
}

struct Calls {
    int queries, frees, cancels;
};

static int query(void *calls, MPI_Status *status) {
    ((struct Calls *)calls)->queries++;
    status->MPI_TAG = 9;
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *calls) {
    ((struct Calls *)calls)->frees++;
    return MPI_SUCCESS;
}

static int cancel(void *calls, int complete) {
    ((struct Calls *)calls)->cancels += !complete;
    return MPI_SUCCESS;
}

static void generalized_requests_call_back(void) {
    struct Calls calls = {0};
    MPI_Request request, copy;
    MPI_Status status;
    int flag;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &flag, &status);
    MPI_Cancel(&request);
    CHECK(!flag && HOLDS(&calls, 0, 0, 1));
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    CHECK(HOLDS(&calls, 1, 1, 1) && status.MPI_TAG == 9 && count_of(&status, MPI_INT) == 3);

    calls.frees = 0;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK(calls.frees == 0);
    MPI_Grequest_complete(copy);
    CHECK(HOLDS(&calls, 1, 1, 1));
}

static void a_message_that_ends_inside_an_element_is_refused(void) {
    int in[4], out[2] = {1, 2};
    MPI_Comm self;
    MPI_Datatype pair;
    MPI_Request request;
    MPI_Comm_dup(MPI_COMM_SELF, &self);
    MPI_Comm_set_errhandler(self, MPI_ERRORS_RETURN);
    MPI_Type_vector(2, 1, 2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    CHECK(MPI_Sendrecv(out, 1, MPI_INT, 0, 0, in, 1, pair, 0, 0, self, IGNORE) == MPI_SUCCESS);
    CHECK(MPI_Sendrecv(out, 3, MPI_CHAR, 0, 0, in, 1, pair, 0, 0, self, IGNORE) == MPI_ERR_TYPE);
    MPI_Irecv(in, 1, pair, 0, 0, self, &request);
    MPI_Send(out, 5, MPI_CHAR, 0, 0, self);
    CHECK(MPI_Wait(&request, IGNORE) == MPI_ERR_TYPE);
    MPI_Type_free(&pair);
    MPI_Comm_free(&self);
}

int main(void) {
    start(2);
    null_and_inactive_requests_are_empty();
    only_what_has_come_completes();
    a_failure_among_many_is_in_the_statuses();
    persistent_requests_send_what_is_there_at_each_start();
    freed_requests_still_deliver();
    generalized_requests_call_back();
    a_message_that_ends_inside_an_element_is_refused();
    return MPI_Finalize();
}
