// ranks: 2
// external32 and a representation of the program's own change the file's bytes, and its views.
#include "files.h"
#include <stddef.h>

static MPI_Count extent_in(MPI_File file, MPI_Datatype type) {
    MPI_Aint extent;
    MPI_Count large;
    MPI_File_get_type_extent(file, type, &extent);
    MPI_File_get_type_extent_c(file, type, &large);
    CHECK(extent == large);
    return large;
}

static void external32(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype portable, in_bytes, etype, tile;
    MPI_Offset displacement;
    char name[MPI_MAX_DATAREP_STRING], bytes[20];
    long got[2];
    // A long has four bytes there, so the view shrinks with it.
    view_interleaved(file, 1, MPI_LONG, "external32");
    MPI_File_write_all(file, (long[]){0x01020304 + rank, -2 - rank}, 2, MPI_LONG, IGNORE);
    publish(file);
    CHECK(read_directly(bytes, sizeof bytes) == 16);
    CHECK(!memcmp(bytes, "\1\2\3\4\1\2\3\5\xff\xff\xff\xfe\xff\xff\xff\xfd", 16));
    MPI_File_read_at(file, 0, got, 2, MPI_LONG, IGNORE);
    CHECK(got[0] == 0x01020304 + rank && got[1] == -2 - rank);
    MPI_File_get_view(file, &displacement, &etype, &tile, name);
    CHECK(displacement == 0 && etype == MPI_LONG && !strcmp(name, "external32") && extent_in(file, tile) == 8);
    MPI_Type_free(&tile);
    MPI_Type_vector(2, 1, 3, MPI_LONG, &portable);
    MPI_Type_create_hvector(2, 1, 24, MPI_LONG, &in_bytes);
    CHECK(extent_in(file, portable) == 16 && extent_in(file, in_bytes) == 28);
    CHECK(extent_in(file, MPI_DOUBLE_INT) == 12);

    // The file ends inside the second record, after its first member.
    struct Record { long first; double second; } records[2] = {{0, -1}, {0, -1}};
    MPI_Datatype record;
    MPI_Status status;
    int elements;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct Record, second)},
                           (MPI_Datatype[]){MPI_LONG, MPI_DOUBLE}, &record);
    MPI_Type_commit(&record);
    MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "external32", MPI_INFO_NULL);
    MPI_File_read_all(file, records, 2, record, &status);
    MPI_Get_elements(&status, record, &elements);
    CHECK(elements == 3 && records[0].first == 0x01020304 && records[1].first == -3 && records[1].second == -1);
    MPI_File_close(&file);
}

// An int is kept as three decimal digits.
static int width(MPI_Datatype type, MPI_Aint *extent, void *state) {
    *extent = 3;
    return type == MPI_INT && state == path ? MPI_SUCCESS : MPI_ERR_TYPE;
}

static int to_digits(void *ints, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) {
        int value = ((int *)ints)[position + i];
        if (value > 999) return MPI_ERR_OTHER;
        memcpy((char *)bytes + 3 * i, (char[]){'0' + value / 100, '0' + value / 10 % 10, '0' + value % 10}, 3);
    }
    return MPI_SUCCESS;
}

static int from_digits(void *ints, MPI_Datatype type, MPI_Count count, void *bytes, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++) sscanf(memcpy((char[4]){0}, (char *)bytes + 3 * i, 3), "%d", (int *)ints + position + i);
    return MPI_SUCCESS;
}

static void registered(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype pair;
    MPI_Status status;
    char bytes[16];
    int got[4] = {0};
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(UNSUPPORTED_DATAREP, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "digits", MPI_INFO_NULL));
    CHECK(!MPI_Register_datarep_c("digits", from_digits, to_digits, width, path));
    FAILS(DUP_DATAREP, MPI_Register_datarep_c("digits", from_digits, to_digits, width, path));
    FAILS(CONVERSION, MPI_File_set_view(file, 0, MPI_FLOAT, MPI_FLOAT, "digits", MPI_INFO_NULL));
    view_interleaved(file, 1, MPI_INT, "digits");
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    FAILS(CONVERSION, MPI_File_write(file, (int[]){1000}, 1, MPI_INT, IGNORE));
    CHECK(!MPI_File_write_all(file, (int[]){7 + rank, 123 + rank}, 1, pair, IGNORE));
    publish(file);
    CHECK(read_directly(bytes, sizeof bytes) == 12 && !memcmp(bytes, "007008123124", 12));
    CHECK(!MPI_File_read_at(file, 0, got, 2, pair, &status) && count_of(&status, pair) == 1);
    CHECK(HOLDS(got, 7 + rank, 123 + rank, 0, 0));

    CHECK(!MPI_Register_datarep("unconverted", MPI_CONVERSION_FN_NULL, MPI_CONVERSION_FN_NULL, width, path));
    view_interleaved(file, 1, MPI_INT, "unconverted");
    FAILS(CONVERSION, MPI_File_write(file, got, 1, MPI_INT, IGNORE));
    MPI_File_close(&file);
}

int main(void) {
    start_with_folder(2);
    external32();
    registered();
    return finish_with_folder();
}
