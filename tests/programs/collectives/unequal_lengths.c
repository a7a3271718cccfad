// usage: unequal_lengths USUAL ODD
// The last rank gives ODD integers where the others give USUAL. Some rank gets an error, none writes
// beyond its buffer or waits for ever, and the communicator goes on working.
#include "../cases/check.h"

static void expect_error(int code, const int *beyond) {
    int class, seen;
    MPI_Error_class(code, &class);
    CHECK(class == MPI_SUCCESS || class == MPI_ERR_TRUNCATE);
    CHECK(*beyond == 0);
    CHECK(MPI_Allreduce(&class, &seen, 1, MPI_INT, MPI_MAX, WORLD) == MPI_SUCCESS);
    CHECK(seen == MPI_ERR_TRUNCATE);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(argc == 3);
    int count = atoi(argv[rank == size - 1 ? 2 : 1]), all = count * size;
    int *out = calloc(all, sizeof(int)), *in = calloc(all + 1, sizeof(int));
    for (int i = 0; i < all; i++) in[i] = out[i] = 1;
    int *one = in + all - count;
    expect_error(MPI_Bcast(one, count, MPI_INT, 0, WORLD), in + all);
    expect_error(MPI_Reduce(out, one, count, MPI_INT, MPI_SUM, 0, WORLD), in + all);
    // The result is wrong everywhere, and on one host every rank is told.
    MPI_Comm host;
    int neighbours;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &neighbours);
    int code = MPI_Allreduce(out, one, count, MPI_INT, MPI_SUM, WORLD);
    CHECK(code != MPI_SUCCESS || neighbours < size);
    expect_error(code, in + all);
    expect_error(MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, WORLD), in + all);
    expect_error(MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD), in + all);
    int counts[size], places[size];
    for (int i = 0; i < size; i++) counts[i] = count, places[i] = i * count;
    // Over messages, only short blocks are sure to keep the ranks on one side of a switch.
    if (atoi(argv[1]) + atoi(argv[2]) < 100) {
        expect_error(MPI_Allgatherv(out, count, MPI_INT, in, counts, places, MPI_INT, WORLD), in + all);
    }
    expect_error(MPI_Reduce_scatter(out, one, counts, MPI_INT, MPI_SUM, WORLD), in + all);
    enum { BLOCK = 100 };
    int sent[size * BLOCK], got[size * BLOCK];
    for (int i = 0; i < size * BLOCK; i++) sent[i] = rank * size + i / BLOCK;
    CHECK(MPI_Alltoall(sent, BLOCK, MPI_INT, got, BLOCK, MPI_INT, WORLD) == MPI_SUCCESS);
    for (int i = 0; i < size * BLOCK; i++) CHECK(got[i] == i / BLOCK * size + rank);
    return MPI_Finalize();
}
