// usage: restarted STARTS
// Starts three persistent collectives again and again, with new data each time.
#include "../cases/check.h"

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 2);
    int own, sum, root = size - 1;
    int *gathered = calloc(size, sizeof(int)), *out = calloc(size, sizeof(int)), *in = calloc(size, sizeof(int));
    MPI_Request requests[3];
    MPI_Allreduce_init(&own, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Gather_init(&own, 1, MPI_INT, gathered, 1, MPI_INT, root, WORLD, MPI_INFO_NULL, &requests[1]);
    MPI_Alltoall_init(out, 1, MPI_INT, in, 1, MPI_INT, WORLD, MPI_INFO_NULL, &requests[2]);
    for (int start = 0; start < atoi(argv[1]); start++) {
        own = start + rank;
        for (int to = 0; to < size; to++) out[to] = 1000 * start + size * rank + to;
        MPI_Startall(3, requests);
        MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
        CHECK(sum == size * start + size * (size - 1) / 2);
        for (int from = 0; from < size; from++) {
            CHECK(in[from] == 1000 * start + size * from + rank);
            CHECK(rank != root || gathered[from] == start + from);
        }
    }
    for (int index = 0; index < 3; index++) MPI_Request_free(&requests[index]);
    return MPI_Finalize();
}
