// Long blocking sends to receives that are posted before them, after them, too short and scattered.
#include "cases/check.h"

enum { COUNT = 30001, UNTOUCHED = -1 };

static int data[2 * COUNT];

static void pass(int is_posted_first, int room, int stride) {
    static int round;
    round++;
    for (int at = 0; at < 2 * COUNT; at++) data[at] = rank == 0 ? round * COUNT + at : UNTOUCHED;
    if (rank == 0) {
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Send(data, COUNT, MPI_INT, 1, 0, WORLD);
        return;
    }
    MPI_Request request;
    MPI_Datatype element;
    MPI_Type_create_resized(MPI_INT, 0, stride * sizeof(int), &element);
    MPI_Type_commit(&element);
    if (is_posted_first) MPI_Irecv(data, room, element, 0, 0, WORLD, &request);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (!is_posted_first) {
        MPI_Probe(0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Irecv(data, room, element, 0, 0, WORLD, &request);
    }
    CHECK((MPI_Wait(&request, MPI_STATUS_IGNORE) != MPI_SUCCESS) == (room < COUNT));
    for (int at = 0, index; index = at / stride, at < 2 * COUNT; at++)
        CHECK(data[at] == (at % stride == 0 && index < room && index < COUNT ? round * COUNT + index : UNTOUCHED));
    MPI_Type_free(&element);
}

int main(void) {
    start(2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    // The first send to a peer cannot skip the queues.
    MPI_Sendrecv(NULL, 0, MPI_INT, 1 - rank, 1, NULL, 0, MPI_INT, 1 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    const int rooms[] = {COUNT, COUNT - 1, 0, COUNT + 1};
    for (int each = 0; each < 4; each++)
        for (int stride = 1; stride <= 2; stride++) pass(1, rooms[each], stride), pass(0, rooms[each], stride);
    return MPI_Finalize();
}
