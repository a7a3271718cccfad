// ranks: 2
// Datatypes through the C interface: the removed calls, large counts, decoding and packing.
#include "library.h"

static void removed_calls(void) {
    struct {
        char tag;
        double value;
    } cells[2] = {{'a' + rank, rank}, {'c' + rank, 2 + rank}};
    MPI_Aint start, value, lb, ub, extent;
    MPI_Datatype cell, spaced, picked;
    MPI_Address(cells, &start);
    MPI_Address(&cells[0].value, &value);
    MPI_Type_struct(4, (int[]){1, 1, 1, 1}, (MPI_Aint[]){0, 0, value - start, sizeof *cells},
                    (MPI_Datatype[]){MPI_LB, MPI_CHAR, MPI_DOUBLE, MPI_UB}, &cell);
    MPI_Type_commit(&cell);
    MPI_Bcast(cells, 2, cell, 1, WORLD);
    CHECK(cells[1].tag == 'd' && cells[1].value == 3);
    MPI_Type_hvector(3, 1, 40, cell, &spaced);
    MPI_Type_hindexed(1, (int[]){1}, (MPI_Aint[]){-8}, spaced, &picked);
    MPI_Type_lb(picked, &lb);
    MPI_Type_ub(picked, &ub);
    MPI_Type_extent(picked, &extent);
    CHECK(lb == -8 && ub == 88 && extent == 96);

    MPI_Errhandler handler;
    MPI_Errhandler_set(WORLD, MPI_ERRORS_RETURN);
    MPI_Errhandler_get(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_RETURN);
}

static void decoding(void) {
    MPI_Datatype inner, outer, found;
    MPI_Count counts[4], large[3], bytes;
    int integers[3], combiner, small;
    MPI_Type_vector(2, 3, 4, MPI_SHORT, &inner);
    MPI_Type_vector_c(1L << 32, 1, 2, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_size(outer, &small);
    MPI_Type_size_c(outer, &bytes);
    CHECK(small == MPI_UNDEFINED && bytes == 12L << 32);
    MPI_Type_get_envelope_c(outer, &counts[0], &counts[1], &counts[2], &counts[3], &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && counts[0] == 0 && counts[2] == 3 && counts[3] == 1);
    FAILS(TYPE, MPI_Type_get_envelope(outer, &small, &small, &small, &combiner));
    MPI_Type_get_contents_c(outer, 0, 0, 3, 1, NULL, NULL, large, &inner);
    MPI_Type_get_contents(inner, 3, 0, 1, integers, NULL, &found);
    CHECK(large[0] == 1L << 32 && HOLDS(integers, 2, 3, 4) && found == MPI_SHORT);

    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &inner);
    MPI_Type_create_f90_real(6, MPI_UNDEFINED, &found);
    CHECK(inner == found);
    MPI_Type_get_value_index(MPI_DOUBLE, MPI_INT, &found);
    CHECK(found == MPI_DOUBLE_INT);
}

static void packing(void) {
    unsigned char packed[16];
    int values[] = {1, 2, 3}, position = 0, back[3] = {0};
    MPI_Aint external = 0;
    MPI_Datatype ends;
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Pack(values, 1, ends, packed, sizeof packed, &position, WORLD);
    MPI_Pack(values + 1, 1, MPI_INT, packed, sizeof packed, &position, WORLD);
    MPI_Unpack(packed, position, (int[]){0}, back, 3, MPI_INT, WORLD);
    CHECK(position == 12 && HOLDS(back, 1, 3, 2));
    MPI_Pack_external("external32", values, 1, ends, packed, sizeof packed, &external);
    CHECK(external == 8 && memcmp(packed, "\0\0\0\1\0\0\0\3", 8) == 0);

    int sums[] = {10, 20, 30};
    MPI_Reduce_local(values, sums, 1, ends, MPI_SUM);
    CHECK(HOLDS(sums, 11, 20, 33));
}

// Scratch copies are made anew at each start.
static void persistent_collectives(void) {
    MPI_Datatype ends;
    MPI_Request requests[2];
    int sums[3], swapped[2];
    MPI_Type_vector(2, 1, 2, MPI_INT, &ends);
    MPI_Type_commit(&ends);
    MPI_Allreduce_init(MPI_IN_PLACE, sums, 1, ends, MPI_SUM, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Alltoall_init(MPI_IN_PLACE, 0, MPI_INT, swapped, 1, MPI_INT, WORLD, MPI_INFO_NULL,
                      &requests[1]);
    MPI_Type_free(&ends);
    for (int round = 0; round < 3; round++) {
        sums[0] = sums[1] = round, sums[2] = rank;
        swapped[0] = swapped[1] = 10 * round + rank;
        MPI_Start(&requests[rank]);
        MPI_Start(&requests[1 - rank]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        CHECK(HOLDS(sums, 2 * round, round, 1) && HOLDS(swapped, 10 * round, 10 * round + 1));
    }
}

static void add_all(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes;
    CHECK(MPI_Type_size(*type, &bytes) == MPI_SUCCESS);
    for (int i = 0; i < *count * bytes / (int)sizeof(int); i++) ((int *)inout)[i] += ((int *)in)[i];
}

static void an_operation_can_ask_about_its_freed_datatype(void) {
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Request request;
    int sums[] = {1, rank};
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_all, 1, &op);
    MPI_Allreduce_init(MPI_IN_PLACE, sums, 1, pair, op, WORLD, MPI_INFO_NULL, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    MPI_Start(&request);
    MPI_Wait(&request, IGNORE);
    CHECK(HOLDS(sums, 2, 1));
}

int main(void) {
    start(2);
    removed_calls();
    decoding();
    packing();
    persistent_collectives();
    an_operation_can_ask_about_its_freed_datatype();
    return MPI_Finalize();
}
