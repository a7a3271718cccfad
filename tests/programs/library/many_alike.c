// ranks: 2
// Among very many requests that look alike, or attributes, each call finds the very one that it names.
#include "library.h"

enum { MANY = 30000, STRIDE = 7919 };
static MPI_Request requests[MANY];
static int words[MANY], keys[MANY], next_deleted = MANY;

// The odd ones, in no order.
static void cancel_half(void) {
    for (int step = 0, flag; step < MANY; step++) {
        MPI_Status status;
        int index = step * STRIDE % MANY;
        if (index % 2 == 0) continue;
        MPI_Cancel(requests + index);
        MPI_Wait(requests + index, &status);
        MPI_Test_cancelled(&status, &flag);
        CHECK(flag);
    }
}

static void receives(void) {
    for (int i = 0; i < MANY && rank == 0; i++) MPI_Irecv(words + i, 1, MPI_INT, 1, 0, WORLD, requests + i);
    if (rank == 0) cancel_half();
    MPI_Barrier(WORLD);
    for (int i = 0; i < MANY && rank == 1; i += 2) MPI_Send(&i, 1, MPI_INT, 0, 0, WORLD);
    if (rank == 0) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY && rank == 0; i++) CHECK(words[i] == (i % 2 ? 0 : i));
}

static void sends(int (*start)(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *)) {
    for (int i = 0; i < MANY; i++) words[i] = i;
    for (int i = 0; i < MANY && rank == 0; i++) start(words + i, 1, MPI_INT, 1, 0, WORLD, requests + i);
    if (rank == 0) cancel_half();
    MPI_Barrier(WORLD);
    for (int i = 0, got; i < MANY && rank == 1; i += 2) {
        MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        CHECK(got == i);
    }
    if (rank == 0) MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    MPI_Barrier(WORLD);
}

static int deleted(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)state;
    CHECK(key == keys[--next_deleted] && value == words + next_deleted);
    return MPI_SUCCESS;
}

static void attributes(void) {
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, deleted, keys + i, NULL);
        MPI_Comm_set_attr(comm, keys[i], words + i);
    }
    for (int step = 0, flag, *value; step < MANY; step++) {
        MPI_Comm_get_attr(comm, keys[step * STRIDE % MANY], &value, &flag);
        CHECK(flag && value == words + step * STRIDE % MANY);
    }
    MPI_Comm_free(&comm);
    CHECK(next_deleted == 0);
}

int main(void) {
    start(2);
    receives();
    sends(MPI_Isend);
    sends(MPI_Issend);
    attributes();
    return MPI_Finalize();
}
