// ranks: 2
// Each bad argument gives the standard's class, and leaves the job able to go on.
#include "library.h"

static int data[4], room[4];
static MPI_Request request;

static void messages(void) {
    MPI_Datatype raw;
    MPI_Type_contiguous(2, MPI_INT, &raw);
    FAILS(RANK, MPI_Send(data, 1, MPI_INT, 2, 0, WORLD));
    FAILS(RANK, MPI_Isend(data, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &request));
    FAILS(RANK, MPI_Probe(-9, 0, WORLD, IGNORE));
    FAILS(COUNT, MPI_Recv(room, -1, MPI_INT, 0, 0, WORLD, IGNORE));
    FAILS(COUNT, MPI_Send_c(data, INT64_MAX, MPI_INT, 0, 0, WORLD));
    FAILS(TAG, MPI_Send(data, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(TAG, MPI_Irecv(room, 1, MPI_INT, 0, -1, WORLD, &request));
    FAILS(TYPE, MPI_Send(data, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    CHECK(!MPI_Send(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD));
    FAILS(TYPE, MPI_Send(data, 1, raw, 0, 0, WORLD));
    FAILS(BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD));
    FAILS(ARG, MPI_Irecv(room, 1, MPI_INT, 0, 0, WORLD, NULL));
    FAILS(RANK, MPI_Sendrecv(data, 1, MPI_INT, 1 - rank, 0, room, 1, MPI_INT, 2, 0, WORLD, IGNORE));

    MPI_Status status;
    data[0] = 6;
    room[1] = -1;
    FAILS(TRUNCATE, MPI_Sendrecv(data, 2, MPI_INT, 1 - rank, 3, room, 1, MPI_INT, 1 - rank,
                                 MPI_ANY_TAG, WORLD, &status));
    CHECK(room[1] == -1 && status.MPI_TAG == 3);
}

static void handles(void) {
    MPI_Comm comm, stale_comm;
    MPI_Datatype type, stale_type;
    MPI_Request stale_request;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_dup(MPI_INT, &type);
    FAILS(COMM, MPI_Barrier((MPI_Comm)type));
    FAILS(TYPE, MPI_Send(data, 1, (MPI_Datatype)comm, 0, 0, WORLD));
    FAILS(COMM, MPI_Barrier((MPI_Comm)MPI_INT));
    FAILS(COMM, MPI_Barrier(NULL));
    FAILS(COMM, MPI_Barrier(MPI_COMM_NULL));
    stale_comm = comm, stale_type = type;
    MPI_Comm_free(&comm);
    MPI_Type_free(&type);
    // New objects do not take the freed ones' numbers at once.
    for (int i = 0; i < 1000; i++) {
        MPI_Type_dup(MPI_INT, &type);
        FAILS(TYPE, MPI_Type_commit(&stale_type));
        MPI_Type_free(&type);
    }
    MPI_Comm_dup(WORLD, &comm);
    FAILS(COMM, MPI_Comm_free(&stale_comm));
    MPI_Comm_free(&comm);
    FAILS(TYPE, MPI_Type_commit(&stale_type));
    FAILS(COMM, MPI_Comm_free((MPI_Comm[]){WORLD}));
    FAILS(TYPE, MPI_Type_free((MPI_Datatype[]){MPI_INT}));
    FAILS(OP, MPI_Op_free((MPI_Op[]){MPI_SUM}));

    MPI_Irecv(room, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    FAILS(REQUEST, MPI_Start(&request));
    stale_request = request;
    MPI_Wait(&request, IGNORE);
    FAILS(REQUEST, MPI_Wait(&stale_request, IGNORE));
    FAILS(REQUEST, MPI_Waitall(1, &stale_request, IGNORE));
    FAILS(REQUEST, MPI_Request_free(&request));
    FAILS(COUNT, MPI_Waitall(-1, &request, IGNORE));
}

static void collectives(void) {
    FAILS(ROOT, MPI_Bcast(data, 1, MPI_INT, 2, WORLD));
    FAILS(ROOT, MPI_Ireduce(data, room, 1, MPI_INT, MPI_SUM, MPI_ROOT, WORLD, &request));
    FAILS(OP, MPI_Allreduce(data, room, 1, MPI_INT, MPI_OP_NULL, WORLD));
    FAILS(OP, MPI_Allreduce(data, room, 1, MPI_FLOAT, MPI_BAND, WORLD));
    FAILS(OP, MPI_Scan(data, room, 1, MPI_INT, MPI_REPLACE, WORLD));
    FAILS(BUFFER, MPI_Allreduce(data, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Allreduce(data, data, 2, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Reduce_local(data, data, 1, MPI_INT, MPI_SUM));
    CHECK(!MPI_Allreduce(data, data, 0, MPI_INT, MPI_SUM, WORLD));
    CHECK(!MPI_Reduce(rank ? data : room, data, 1, MPI_INT, MPI_SUM, 0, WORLD));
    FAILS(TRUNCATE, MPI_Allgather(data, 2, MPI_INT, room, 1, MPI_INT, WORLD));
    // One rank's misfit leaves no message behind for the next collective.
    CHECK(class_of(MPI_Gather(data, 2 - rank, MPI_INT, room, 1, MPI_INT, 0, WORLD)) == (rank ? 0 : MPI_ERR_TRUNCATE));
    CHECK(class_of(MPI_Scatter(data, 2, MPI_INT, room, 1 + rank, MPI_INT, 0, WORLD)) == (rank ? 0 : MPI_ERR_TRUNCATE));
    CHECK(class_of(MPI_Alltoall(data, 2 - rank, MPI_INT, room, 1, MPI_INT, WORLD)) == (rank ? 0 : MPI_ERR_TRUNCATE));
    CHECK(sum_over(WORLD, 1) == 2);
    FAILS(COUNT, MPI_Reduce_scatter(data, room, (int[]){1, -1}, MPI_INT, MPI_SUM, WORLD));
    FAILS(ARG, MPI_Allgatherv(data, 1, MPI_INT, room, NULL, NULL, MPI_INT, WORLD));
    // A call that reuses the list of an earlier one is checked as well.
    int counts[] = {1, 1}, places[] = {1, 0};
    for (int call = 0; call < 2; call++) CHECK(!MPI_Allgatherv(&rank, 1, MPI_INT, room, counts, places, MPI_INT, WORLD) && HOLDS(room, 1, 0));
    FAILS(COUNT, MPI_Allgatherv(data, 1, MPI_INT, room, (int[]){1, -1}, places, MPI_INT, WORLD));
    FAILS(BUFFER, MPI_Allgatherv(data, 1, MPI_INT, NULL, counts, places, MPI_INT, WORLD));
    FAILS(BUFFER, MPI_Allgatherv(data, 1, MPI_INT, MPI_IN_PLACE, counts, places, MPI_INT, WORLD));
    // What only the root uses is not looked at elsewhere.
    CHECK(!MPI_Gather(&rank, 1, MPI_INT, rank ? NULL : room, rank ? -1 : 1,
                      rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD));
    CHECK(rank || HOLDS(room, 0, 1));
}

// The standard forbids these, and Open MPI runs them.
static void own_slot(void) {
    int all[2] = {0}, one = rank + 1;
    all[rank] = rank + 1;
    CHECK(!MPI_Allgather(all + rank, 1, MPI_INT, all, 1, MPI_INT, WORLD) && HOLDS(all, 1, 2));
    all[rank] = rank + 3;
    CHECK(!MPI_Gather(all + rank, 1, MPI_INT, all, 1, MPI_INT, 1, WORLD) && (!rank || HOLDS(all, 3, 4)));
    all[0] = 5 * rank;
    CHECK(!MPI_Scatter(all, 1, MPI_INT, all + rank, 1, MPI_INT, 1, WORLD) && all[rank] == 5 - rank);
    all[0] = rank, all[1] = rank + 2;
    CHECK(!MPI_Alltoall(all, 1, MPI_INT, all, 1, MPI_INT, WORLD) && HOLDS(all, 2 * rank, 2 * rank + 1));
    CHECK(!MPI_Reduce_scatter_block(all, all, 1, MPI_INT, MPI_SUM, WORLD) && all[0] == 2 + 2 * rank);
    CHECK(!MPI_Scan(&one, &one, 1, MPI_INT, MPI_SUM, WORLD) && one == 1 + 2 * rank);
    CHECK(!MPI_Allreduce(&one, &one, 1, MPI_INT, MPI_SUM, WORLD) && one == 4);
}

int main(void) {
    start(2);
    return_errors(WORLD);
    messages();
    handles();
    collectives();
    own_slot();
    FAILS(TRUNCATE, MPI_Pack(data, 2, MPI_INT, room, 7, (int[]){0}, WORLD));
    FAILS(OTHER, MPI_Init(NULL, NULL));
    CHECK(sum_over(WORLD, 1) == 2);
    return MPI_Finalize();
}
