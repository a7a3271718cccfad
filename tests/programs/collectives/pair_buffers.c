// Two ranks keep track of who holds which pair buffer, through calls that fail or go by messages.
#include "../cases/check.h"

enum { LONGEST = 70000, UNTOUCHED = -1 };

static int out[2 * LONGEST], in[2 * LONGEST], step;

static void prepare(void) {
    step++;
    for (int at = 0; at < 2 * LONGEST; at++) out[at] = (at + step) * (rank + 1), in[at] = UNTOUCHED;
}

static int iallreduce(int count) {
    MPI_Request request;
    prepare();
    int error = MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, WORLD, &request);
    if (!error) error = MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int at = 0; !error && at <= count; at++) CHECK(in[at] == (at < count ? 3 * (at + step) : UNTOUCHED));
    return error;
}

// Rank 0 sends `count` and rank 1 half as many. Rank 1 has room for `slack` more than it is sent.
static int alltoallv(int count, int slack) {
    int sent[] = {1, 1}, rooms[] = {1, 1}, places[] = {0, LONGEST}, other = 1 - rank;
    sent[other] = count >> rank, rooms[other] = (count >> other) + rank * slack;
    prepare();
    int error = MPI_Alltoallv(out, sent, places, MPI_INT, in, rooms, places, MPI_INT, WORLD);
    for (int at = 0; !error && at <= count >> other; at++)
        CHECK(in[places[other] + at] == (at < count >> other ? (places[rank] + at + step) * (other + 1) : UNTOUCHED));
    CHECK(in[places[other] + rooms[other]] == UNTOUCHED);
    return error;
}

static void persistent(int count) {
    MPI_Request request;
    MPI_Allreduce_init(MPI_IN_PLACE, out, count, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int turn = 0; turn < 3; turn++) {
        prepare();
        MPI_Start(&request);
        CHECK(MPI_Wait(&request, MPI_STATUS_IGNORE) == MPI_SUCCESS);
        for (int at = 0; at < count; at++) CHECK(out[at] == 3 * (at + step));
    }
    MPI_Request_free(&request);
}

int main(void) {
    start(2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    const int counts[] = {1025, 8192, 8193, 40001, 65536};
    for (int each = 0; each < 5; each++) {
        int count = counts[each];
        CHECK(iallreduce(count) == MPI_SUCCESS);
        CHECK(iallreduce(count - rank) != MPI_SUCCESS);
        CHECK(iallreduce(count) == MPI_SUCCESS);
        persistent(count);
        CHECK(alltoallv(count, 0) == MPI_SUCCESS);
        CHECK(alltoallv(count, 1) == MPI_SUCCESS);
        CHECK((alltoallv(count, -1) == MPI_SUCCESS) == (rank == 0));
        CHECK(alltoallv(count, 0) == MPI_SUCCESS);
    }
    CHECK(iallreduce(65537) == MPI_SUCCESS);
    return MPI_Finalize();
}
