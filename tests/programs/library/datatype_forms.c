// ranks: 1
// The large-count and the rarer forms of the datatype calls.
#include "library.h"

#define COUNTS(...) (MPI_Count[]){__VA_ARGS__}
#define ADDRESSES(...) (MPI_Aint[]){__VA_ARGS__}
#define INTS(...) (int[]){__VA_ARGS__}

static const int numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
static MPI_Datatype type;

// Whether two elements of `type` are these ints of `numbers`.
#define PICKS(...) picks((int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__}))

static int picks(const int *expected, MPI_Count bytes) {
    int packed[8];
    MPI_Count position = 0, room;
    MPI_Type_commit(&type);
    MPI_Pack_size_c(2, type, WORLD, &room);
    MPI_Pack_c(numbers, 2, type, packed, sizeof packed, &position, WORLD);
    MPI_Type_free(&type);
    return position == bytes && room == bytes && !memcmp(packed, expected, bytes);
}

static void constructors(void) {
    const int cyclic[] = {MPI_DISTRIBUTE_CYCLIC}, usual[] = {MPI_DISTRIBUTE_DFLT_DARG};
    CHECK(!MPI_Type_contiguous_c(2, MPI_INT, &type) && PICKS(0, 1, 2, 3));
    CHECK(!MPI_Type_create_hvector_c(2, 1, 8, MPI_INT, &type) && PICKS(0, 2, 3, 5));
    CHECK(!MPI_Type_indexed(2, INTS(1, 2), INTS(3, 0), MPI_INT, &type) && PICKS(3, 0, 1, 7, 4, 5));
    CHECK(!MPI_Type_indexed_c(2, COUNTS(1, 2), COUNTS(3, 0), MPI_INT, &type) && PICKS(3, 0, 1, 7, 4, 5));
    CHECK(!MPI_Type_create_hindexed(2, INTS(1, 2), ADDRESSES(12, 0), MPI_INT, &type) && PICKS(3, 0, 1, 7, 4, 5));
    CHECK(!MPI_Type_create_hindexed_c(2, COUNTS(1, 2), COUNTS(12, 0), MPI_INT, &type) && PICKS(3, 0, 1, 7, 4, 5));
    CHECK(!MPI_Type_create_indexed_block_c(2, 1, COUNTS(2, 0), MPI_INT, &type) && PICKS(2, 0, 5, 3));
    CHECK(!MPI_Type_create_hindexed_block(2, 1, ADDRESSES(8, 0), MPI_INT, &type) && PICKS(2, 0, 5, 3));
    CHECK(!MPI_Type_create_hindexed_block_c(2, 1, COUNTS(8, 0), MPI_INT, &type) && PICKS(2, 0, 5, 3));
    CHECK(!MPI_Type_create_struct_c(2, COUNTS(1, 1), COUNTS(12, 0), (MPI_Datatype[]){MPI_INT, MPI_2INT}, &type));
    CHECK(PICKS(3, 0, 1, 7, 4, 5));
    CHECK(!MPI_Type_create_resized_c(MPI_INT, 0, 20, &type) && PICKS(0, 5));
    CHECK(!MPI_Type_create_subarray_c(1, COUNTS(4), COUNTS(2), COUNTS(1), MPI_ORDER_C, MPI_INT, &type));
    CHECK(PICKS(1, 2, 5, 6));
    CHECK(!MPI_Type_create_darray(2, 1, 1, INTS(4), cyclic, usual, INTS(2), MPI_ORDER_C, MPI_INT, &type));
    CHECK(PICKS(1, 3, 5, 7));
    CHECK(!MPI_Type_create_darray_c(2, 0, 1, COUNTS(4), cyclic, usual, INTS(2), MPI_ORDER_C, MPI_INT, &type));
    CHECK(PICKS(0, 2, 4, 6));
}

#define BOUNDS(call, Type, lower, extent) \
    { Type found[2]; CHECK(!MPI_Type_##call(type, found, found + 1) && found[0] == lower && found[1] == extent); }

static MPI_Count size_of_type(MPI_Datatype of) {
    MPI_Count bytes;
    MPI_Type_size_x(of, &bytes);
    return bytes;
}

static int is_named(MPI_Datatype of, const char *expected) {
    char name[MPI_MAX_OBJECT_NAME];
    return !MPI_Type_get_name(of, name, &(int){0}) && !strcmp(name, expected);
}

static void queries(void) {
    const MPI_Count far = 1LL << 40;
    int key, found;
    void *value;
    MPI_Type_create_resized_c(MPI_DOUBLE, -8, far, &type);
    BOUNDS(get_extent, MPI_Aint, -8, far) BOUNDS(get_extent_c, MPI_Count, -8, far) BOUNDS(get_extent_x, MPI_Count, -8, far)
    BOUNDS(get_true_extent, MPI_Aint, 0, 8) BOUNDS(get_true_extent_c, MPI_Count, 0, 8) BOUNDS(get_true_extent_x, MPI_Count, 0, 8)
    CHECK(!MPI_Type_set_name(type, "sparse") && is_named(type, "sparse"));
    CHECK(is_named(MPI_LONG_LONG, "MPI_LONG_LONG_INT") && is_named(MPI_C_FLOAT_COMPLEX, "MPI_C_COMPLEX"));
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, MPI_TYPE_NULL_DELETE_FN, &key, NULL);
    MPI_Type_set_attr(type, key, &key), MPI_Type_delete_attr(type, key);
    CHECK(!MPI_Type_get_attr(type, key, &value, &found) && !found);
    CHECK(!MPI_Type_free_keyval(&key) && key == MPI_KEYVAL_INVALID);
    CHECK(!MPI_Type_create_f90_integer(10, &type) && size_of_type(type) == 8);
    CHECK(!MPI_Type_create_f90_complex(7, MPI_UNDEFINED, &type) && size_of_type(type) == 16);
    CHECK(!MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type) && type == MPI_REAL8);
    CHECK(MPI_Aint_add(100, -4) == 96 && MPI_Aint_diff(96, 100) == -4);
}

static void packing(void) {
    const long value = -2;
    char bytes[4];
    long back[2] = {0};
    int small, pair[2];
    MPI_Aint plain, at = 0;
    MPI_Count large, position = 0;
    CHECK(!MPI_Pack_size(3, MPI_SHORT, WORLD, &small) && small == 6);
    CHECK(!MPI_Pack_external_size("external32", 3, MPI_LONG, &plain) && plain == 12);
    CHECK(!MPI_Pack_external_size_c("external32", 1LL << 33, MPI_LONG, &large) && large == 1LL << 35);
    MPI_Pack_external_c("external32", &value, 1, MPI_LONG, bytes, 4, &position);
    CHECK(position == 4 && !memcmp(bytes, "\xff\xff\xff\xfe", 4));
    MPI_Unpack_external("external32", bytes, 4, &at, &back[0], 1, MPI_LONG);
    MPI_Unpack_external_c("external32", bytes, 4, (position = 0, &position), &back[1], 1, MPI_LONG);
    CHECK(back[0] == value && back[1] == value && at == 4);
    CHECK(!MPI_Unpack_c(numbers, sizeof numbers, &position, pair, 2, MPI_INT, WORLD) && HOLDS(pair, 1, 2));
}

int main(void) {
    start(1);
    constructors();
    queries();
    packing();
    return MPI_Finalize();
}
