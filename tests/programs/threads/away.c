// ranks: 2
// A long message arrives while its receiver makes no call, given a transport that keeps being polled.
#include "../cases/check.h"
#include <unistd.h>

enum { LONG = 1 << 16 };
static volatile int data[LONG];

int main(void) {
    start(2);
    MPI_Request request;
    if (rank == 0) {
        data[LONG - 1] = 7;
        MPI_Ssend((int *)data, LONG, MPI_INT, 1, 0, WORLD);
    } else {
        MPI_Irecv((int *)data, LONG, MPI_INT, 0, 0, WORLD, &request);
        while (data[LONG - 1] != 7) usleep(1000);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
