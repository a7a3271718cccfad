// usage: between_groups TIMES
// The collectives that go by trees between two large groups of unequal size.
#include "../library/library.h"

// Appends decimal digits: associative, and not commutative.
static void append(void *left, void *right, int *count, MPI_Datatype *type) {
    (void)type;
    for (long *a = left, *b = right, i = 0; i < *count; i++) {
        long scale = 10;
        while (scale <= b[i]) scale *= 10;
        b[i] += a[i] * scale;
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    MPI_Comm half, inter;
    MPI_Op op;
    int cut = size / 3, high = rank >= cut, there = high ? cut : size - cut, first = high ? 0 : cut;
    MPI_Comm_split(WORLD, high, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, first, 0, &inter);
    MPI_Op_create(append, 0, &op);
    long digit = 1 + rank % 9, expected = 0, got;
    for (int i = 0; i < there; i++) expected = 10 * expected + 1 + (first + i) % 9;
    for (int time = 0; time < atoi(argv[1]); time++) {
        int is_roots_group = high == time % 2, chosen = time % cut, all[64];
        int root = !is_roots_group ? chosen : rank_in(inter) == chosen ? MPI_ROOT : MPI_PROC_NULL;
        MPI_Barrier(inter);
        got = rank;
        MPI_Bcast(&got, 1, MPI_LONG, root, inter);
        CHECK(got == (is_roots_group ? rank : first + chosen));
        MPI_Reduce(&digit, &got, 1, MPI_LONG, op, root, inter);
        CHECK(root != MPI_ROOT || got == expected);
        MPI_Allreduce(&digit, &got, 1, MPI_LONG, op, inter);
        CHECK(got == expected);
        MPI_Allgather(&rank, 1, MPI_INT, all, 1, MPI_INT, inter);
        for (int i = 0; i < there; i++) CHECK(all[i] == first + i);
    }
    return MPI_Finalize();
}
