// One rank after another comes late, long enough for the rest to fall asleep or run out of room.
#include "../cases/check.h"
#include <time.h>

enum { RUN_AHEAD = 100, LONG = 3000 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void dawdle(int late) {
    if (rank == late) nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    static int data[LONG], sum[LONG];
    for (int late = 0; late < size; late += 1 + size / 3) {
        dawdle(late);
        double entered = now(), last_entered;
        MPI_Barrier(WORLD);
        double left = now();
        MPI_Allreduce(&entered, &last_entered, 1, MPI_DOUBLE, MPI_MAX, WORLD);
        CHECK(left >= last_entered);

        for (int count = 1, root = size - 1; count <= LONG; count *= LONG) {
            dawdle(late);
            for (int call = 0; call < RUN_AHEAD; call++) {
                data[0] = data[count - 1] = rank == root ? call : -1;
                MPI_Bcast(data, count, MPI_INT, root, WORLD);
                CHECK(data[0] == call && data[count - 1] == call);
            }
            dawdle(late);
            for (int call = 0; call < RUN_AHEAD; call++) {
                data[count - 1] = call;
                MPI_Reduce(data, sum, count, MPI_INT, MPI_SUM, root, WORLD);
                CHECK(rank != root || sum[count - 1] == call * size);
            }
        }
    }
    return MPI_Finalize();
}
