// ranks: 3
// Every form of reading and writing moves the right data, and the right pointer.
#include "files.h"

enum { LEN = 4, MOST = 3 * LEN };
enum Pointer { NONE, INDIVIDUAL, SHARED, ORDERED };

static MPI_File file;
static MPI_Status status;
static MPI_Request request;
static int data[LEN], room[LEN], attempt;

static void prepare(enum Pointer pointer) {
    attempt++;
    for (int i = 0; i < LEN; i++) data[i] = 1000 * attempt + LEN * rank + i;
    if (pointer < SHARED) view_interleaved(file, 1, MPI_INT, "native");
    else MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL);
}

static void check_pointers(enum Pointer pointer) {
    MPI_Offset individual, shared;
    CHECK(count_of(&status, MPI_INT) == LEN);
    status = (MPI_Status){0};
    publish(file);
    MPI_File_get_position(file, &individual);
    MPI_File_get_position_shared(file, &shared);
    CHECK(individual == (pointer == INDIVIDUAL ? LEN : 0) && shared == (pointer >= SHARED ? MOST : 0));
    MPI_File_seek(file, 0, MPI_SEEK_SET);
    MPI_File_seek_shared(file, -shared, MPI_SEEK_CUR);
}

static void check_written(enum Pointer pointer) {
    int all[MOST], at = rank * LEN;
    check_pointers(pointer);
    CHECK(read_directly(all, sizeof all) == sizeof all);
    if (pointer == SHARED)
        for (at = 0; at < MOST - LEN && all[at] != data[0];) at += LEN;
    for (int i = 0; i < LEN; i++) CHECK(all[pointer < SHARED ? i * size + rank : at + i] == data[i]);
}

// Through the shared pointer a rank gets any rank's block, but no two get the same.
static void check_read(enum Pointer pointer) {
    int writer = pointer == SHARED ? room[0] % 1000 / LEN : rank;
    check_pointers(pointer);
    for (int i = 0; i < LEN; i++) CHECK(room[i] == 1000 * attempt + LEN * writer + i);
    CHECK(sum_over(WORLD, 1 << writer) == (1 << size) - 1);
}

#define BLOCKING(name, c, ...) MPI_File_##name##c(file, __VA_ARGS__, LEN, MPI_INT, &status)
#define NONBLOCKING(name, c, ...) \
    MPI_File_i##name##c(file, __VA_ARGS__, LEN, MPI_INT, &request), MPI_Wait(&request, &status)
#define SPLIT(name, c, ...) \
    MPI_File_##name##_begin##c(file, __VA_ARGS__, LEN, MPI_INT), MPI_File_##name##_end(file, room, &status)

#define TRY(FORM, pointer, suffix, c, ...)                                          \
    prepare(pointer);                                                               \
    FORM(write##suffix, c, ##__VA_ARGS__, data), check_written(pointer);            \
    FORM(read##suffix, c, ##__VA_ARGS__, room), check_read(pointer)
#define BOTH_COUNTS(FORM, pointer, suffix, ...) \
    TRY(FORM, pointer, suffix, , ##__VA_ARGS__); \
    TRY(FORM, pointer, suffix, _c, ##__VA_ARGS__)

// Collectives that are under way together end in any order of waiting.
static void overlapping(void) {
    MPI_Request requests[LEN];
    prepare(INDIVIDUAL);
    for (int i = 0; i < LEN - 1; i++) MPI_File_iwrite_all(file, &data[i], 1, MPI_INT, &requests[i]);
    MPI_File_write_all(file, &data[LEN - 1], 1, MPI_INT, IGNORE);
    for (int i = 0; i < LEN - 1; i++) MPI_Wait(&requests[(i + rank) % (LEN - 1)], IGNORE);
    MPI_Status_set_elements(&status, MPI_INT, LEN);
    check_written(INDIVIDUAL);
}

int main(void) {
    start_with_folder(3);
    file = scratch_file(MPI_INFO_NULL);
    BOTH_COUNTS(BLOCKING, NONE, _at, 0);
    BOTH_COUNTS(NONBLOCKING, NONE, _at, 0);
    BOTH_COUNTS(BLOCKING, NONE, _at_all, 0);
    BOTH_COUNTS(NONBLOCKING, NONE, _at_all, 0);
    BOTH_COUNTS(SPLIT, NONE, _at_all, 0);
    BOTH_COUNTS(BLOCKING, INDIVIDUAL, );
    BOTH_COUNTS(NONBLOCKING, INDIVIDUAL, );
    BOTH_COUNTS(BLOCKING, INDIVIDUAL, _all);
    BOTH_COUNTS(NONBLOCKING, INDIVIDUAL, _all);
    BOTH_COUNTS(SPLIT, INDIVIDUAL, _all);
    BOTH_COUNTS(BLOCKING, SHARED, _shared);
    BOTH_COUNTS(NONBLOCKING, SHARED, _shared);
    BOTH_COUNTS(BLOCKING, ORDERED, _ordered);
    BOTH_COUNTS(SPLIT, ORDERED, _ordered);
    overlapping();
    MPI_File_close(&file);
    return finish_with_folder();
}
