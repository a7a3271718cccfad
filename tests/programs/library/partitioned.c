// ranks: 2
// Partitions travel as they become ready, whatever the receiver's own division is.
#include "library.h"

enum { PARTS = 8 };
static int data[2 * LONG];

static MPI_Request pair(void *buffer, int sent, int received, int total, MPI_Datatype type, int tag) {
    MPI_Request request;
    if (rank == 0) MPI_Psend_init(buffer, sent, sent ? total / sent : 0, type, 1, tag, WORLD, MPI_INFO_NULL, &request);
    else MPI_Precv_init(buffer, received, total / received, type, 0, tag, WORLD, MPI_INFO_NULL, &request);
    return request;
}

static int has_arrived(MPI_Request request, int partition) {
    int flag;
    MPI_Parrived(request, partition, &flag);
    return flag;
}

// The receiver has two partitions, and its ints lie `step` apart.
static void halves(int total, int step) {
    MPI_Datatype spaced;
    MPI_Status status;
    MPI_Type_create_resized(MPI_INT, 0, (rank ? step : 1) * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Request request = pair(data, PARTS, 2, total, spaced, 5);
    MPI_Type_free(&spaced);
    for (int round = 1; round < 4; round++) {
        MPI_Start(&request);
        if (rank == 0) {
            for (int i = 0; i < total; i++) data[i] = round * i;
            MPI_Pready_list(4, (int[]){7, 0, 5, 4}, request);
            MPI_Pready(6, request);
        } else {
            while (!has_arrived(request, 1)) continue;
            CHECK(!has_arrived(request, 0) && data[step * (total - 1)] == round * (total - 1));
        }
        MPI_Barrier(WORLD);
        if (rank == 0) MPI_Pready_range(1, 3, request);
        MPI_Wait(&request, &status);
        if (rank == 0) continue;
        CHECK(status.MPI_SOURCE == 0 && status.MPI_TAG == 5 && count_of(&status, MPI_INT) == total);
        for (int i = 0; i < total; i++) CHECK(data[step * i] == round * i);
        CHECK(has_arrived(request, 0));
    }
    MPI_Request_free(&request);
}

// Requests match in the order in which they were made, and never match a plain message.
static void matching(void) {
    int values[2] = {rank ? 0 : 10, rank ? 0 : 20}, plain = rank ? 0 : 30;
    MPI_Request requests[] = {pair(values, 1, 1, 1, MPI_INT, 0), pair(values + 1, 1, 1, 1, MPI_INT, 0)};
    for (int i = 0; i < 2; i++) {
        MPI_Start(&requests[i == rank]);
        if (rank == 0) MPI_Pready(0, requests[i == rank]);
    }
    if (rank == 0) MPI_Send(&plain, 1, MPI_INT, 1, 0, WORLD);
    else MPI_Recv(&plain, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, IGNORE);
    MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    CHECK(HOLDS(values, 10, 20) && plain == 30);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
}

static void edges(void) {
    MPI_Status status;
    MPI_Request request = pair(data, 0, 1, 0, MPI_INT, 0);
    MPI_Start(&request);
    CHECK(!MPI_Wait(&request, &status) && count_of(&status, MPI_INT) == 0);
    MPI_Request_free(&request);

    request = pair(data, 2, 2, rank ? 4 : 8, MPI_INT, 0);
    FAILS(REQUEST, MPI_Pready(0, request));
    MPI_Start(&request);
    if (rank == 0) {
        FAILS(ARG, MPI_Pready(2, request));
        FAILS(ARG, MPI_Pready_list(2, (int[]){1, 1}, request));
        CHECK(!MPI_Pready_range(0, 1, request) && !MPI_Wait(&request, IGNORE));
    } else {
        FAILS(TRUNCATE, MPI_Wait(&request, IGNORE));
    }
    MPI_Request_free(&request);

    FAILS(RANK, MPI_Precv_init(data, 1, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, MPI_INFO_NULL, &request));
    MPI_Precv_init(data, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    CHECK(has_arrived(request, 0) && !MPI_Wait(&request, &status) && status.MPI_SOURCE == MPI_PROC_NULL);
    MPI_Request_free(&request);
}

int main(void) {
    start(2);
    halves(PARTS, 1), halves(LONG, 1), halves(LONG, 2);
    matching();
    return_errors(WORLD);
    edges();
    return MPI_Finalize();
}
