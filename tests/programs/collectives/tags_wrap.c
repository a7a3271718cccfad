// Run with few tags and contexts. Collectives that are alive, and messages that were left, never
// meet the later ones that get their numbers. With an argument, it leaves out what `--check` reports.
#include "../library/library.h"
#include <mpi-ext.h>

enum { KEPT = 3, MANY = 100 };

// Ranks free and start them in different orders.
static void persistent(MPI_Comm comm) {
    int kept[KEPT], passing;
    MPI_Request requests[KEPT + 1], late = MPI_REQUEST_NULL;
    for (int i = 0; i < KEPT; i++) MPI_Bcast_init(&kept[i], 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[i]);
    for (int round = 0; round < MANY; round++) {
        MPI_Bcast_init(&passing, 1, MPI_INT, 0, comm, MPI_INFO_NULL, &requests[KEPT]);
        for (int i = 0; i < KEPT; i++) kept[i] = rank ? -1 : round + i;
        passing = rank ? -1 : -round;
        for (int i = 0; i <= KEPT; i++) MPI_Start(&requests[(i + rank) % (KEPT + 1)]);
        MPI_Waitall(KEPT + 1, requests, MPI_STATUSES_IGNORE);
        CHECK(passing == -round && HOLDS(kept, round, round + 1, round + 2));
        if (late != MPI_REQUEST_NULL) MPI_Request_free(&late);
        if (rank == round % size) late = requests[KEPT];
        else MPI_Request_free(&requests[KEPT]);
    }
    if (late != MPI_REQUEST_NULL) MPI_Request_free(&late);
    for (int i = 0; i < KEPT; i++) MPI_Request_free(&requests[i]);
}

static void too_many_persistent(MPI_Comm comm) {
    MPI_Request requests[MANY];
    int made = 0, code;
    while (!(code = MPI_Barrier_init(comm, MPI_INFO_NULL, &requests[made]))) CHECK(++made < MANY);
    CHECK(made == 8 && says(code, "free some"));
    while (made > 0) MPI_Request_free(&requests[--made]);
}

// A root that changes makes messages of one tag come in different orders.
static void outstanding(MPI_Comm comm) {
    int values[MANY], sums[MANY];
    MPI_Request requests[3 * MANY];
    MPI_Comm copies[2];
    for (int i = 0; i < MANY; i++) {
        values[i] = rank == i / 8 % size ? i : -1, sums[i] = i;
        MPI_Ibcast(&values[i], 1, MPI_INT, i / 8 % size, comm, &requests[2 * i]);
        MPI_Iallreduce(MPI_IN_PLACE, &sums[i], 1, MPI_INT, MPI_SUM, comm, &requests[2 * i + 1]);
    }
    for (int i = 0; i < 2; i++) MPI_Comm_idup(comm, &copies[i], &requests[2 * MANY + i]);
    for (int i = 0; i < MANY; i++) CHECK(sum_over(comm, i) == i * size);
    MPI_Waitall(2 * MANY + 2, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++) CHECK(values[i] == i && sums[i] == i * size);
    for (int i = 0; i < 2; i++) {
        CHECK(sum_over(copies[i], 1) == size);
        MPI_Comm_free(&copies[i]);
    }
}

static void agreements(MPI_Comm comm) {
    int flags[MANY];
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        flags[i] = rank == i % size ? i : ~0;
        MPIX_Comm_iagree(comm, &flags[i], &requests[i]);
    }
    MPI_Waitall(MANY, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < MANY; i++) CHECK(flags[i] == i);
}

// Rank 0 sends to rank 1. `makers` has a bit for each that makes the request, and `value` is sent
// unless it is zero.
static void partitioned(MPI_Comm comm, int makers, int value) {
    int data = rank ? 0 : value;
    MPI_Request request;
    if (!(makers >> rank & 1)) return;
    if (rank == 0) MPI_Psend_init(&data, 1, 1, MPI_INT, 1, 0, comm, MPI_INFO_NULL, &request);
    else MPI_Precv_init(&data, 1, 1, MPI_INT, 0, 0, comm, MPI_INFO_NULL, &request);
    if (value) {
        MPI_Start(&request);
        if (rank == 0) MPI_Pready(0, request);
        MPI_Wait(&request, IGNORE);
        CHECK(data == value);
    }
    MPI_Request_free(&request);
}

static void leftovers(void) {
    for (int round = 1; round <= MANY; round++) {
        MPI_Comm comm;
        int got, unused = round % 4;
        CHECK(!MPI_Comm_dup(WORLD, &comm));
        partitioned(comm, 3, round);
        partitioned(comm, unused, 0);
        if (unused == 3) partitioned(comm, 3, -round);
        for (int i = 0; rank == 0 && i < 1 + (round % 5 == 0); i++) MPI_Send(&round, 1, MPI_INT, 1, 0, comm);
        if (rank == 1) MPI_Recv(&got, 1, MPI_INT, 0, 0, comm, IGNORE);
        CHECK(rank != 1 || got == round);
        if (rank == 1 && round % 5 == 0) MPI_Probe(0, 0, comm, IGNORE);
        MPI_Comm_free(&comm);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    outstanding(WORLD);
    agreements(WORLD);
    if (argc > 1) return MPI_Finalize();
    persistent(WORLD);
    leftovers();
    return_errors(WORLD);
    too_many_persistent(WORLD);
    persistent(WORLD);
    return MPI_Finalize();
}
