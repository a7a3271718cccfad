// Every kind of send is cancelled if no receive has matched it, and only that very message is.
#include "library/library.h"

typedef int Start(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static int was_cancelled(MPI_Request *request) {
    MPI_Status status;
    int flag;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &flag);
    if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
    return flag;
}

int main(void) {
    start(2);
    Start *kinds[] = {MPI_Isend,     MPI_Issend,     MPI_Ibsend,
                      MPI_Send_init, MPI_Ssend_init, MPI_Bsend_init};
    int *data = calloc(3 * LONG, sizeof *data), counts[] = {1, 1000, 15000, LONG}, flag;
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int turn = 0; turn < 6 * 4; turn++) {
        int count = counts[turn / 6];
        MPI_Request sends[3];
        // Three alike, of which the second is taken back.
        for (int index = 0; index < 3 && rank == 0; index++) {
            data[index * LONG] = index;
            kinds[turn % 6](data + index * LONG, count, MPI_INT, 1, 5, WORLD, &sends[index]);
            if (turn % 6 >= 3) MPI_Start(&sends[index]);
        }
        if (rank == 0) CHECK(was_cancelled(&sends[1]));
        MPI_Barrier(WORLD);
        for (int index = 0; index < 3 && rank == 1; index += 2) {
            MPI_Recv(data, count, MPI_INT, 0, 5, WORLD, IGNORE);
            CHECK(data[0] == index);
        }
        MPI_Iprobe(0, MPI_ANY_TAG, WORLD, &flag, IGNORE);
        CHECK(!flag);
        MPI_Barrier(WORLD);
        if (rank == 0) CHECK(!was_cancelled(&sends[0]) && !was_cancelled(&sends[2]));
    }
    // One to itself needs no wait.
    MPI_Request request;
    MPI_Status status;
    MPI_Issend(data, 1, MPI_INT, rank, 0, WORLD, &request);
    MPI_Cancel(&request);
    CHECK(!MPI_Test(&request, &flag, &status) && flag && !MPI_Test_cancelled(&status, &flag) && flag);
    return MPI_Finalize();
}
