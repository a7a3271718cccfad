// A receive that is too short holds the start of its message, and nothing beyond its end, whether
// it was posted before the message came or after. The standard does not ask for the first; ob1 does.
#include "library/library.h"

int main(void) {
    start(2);
    return_errors(WORLD);
    static int data[LONG];
    for (int count = 2; count <= LONG; count *= 2) {
        for (int is_early = 0; is_early < 2; is_early++) {
            int room = count / 2;
            MPI_Request request;
            for (int i = 0; i < count; i++) data[i] = rank == 0 ? count + i : -1;
            if (rank == 1 && is_early) MPI_Irecv(data, room, MPI_INT, 0, 0, WORLD, &request);
            MPI_Barrier(WORLD);
            if (rank == 0) {
                MPI_Send(data, count, MPI_INT, 1, 0, WORLD);
                continue;
            }
            if (!is_early) MPI_Probe(0, 0, WORLD, IGNORE);
            if (!is_early) MPI_Irecv(data, room, MPI_INT, 0, 0, WORLD, &request);
            FAILS(TRUNCATE, MPI_Wait(&request, IGNORE));
            for (int i = 0; i < count; i++) CHECK(data[i] == (i < room ? count + i : -1));
        }
    }
    return MPI_Finalize();
}
