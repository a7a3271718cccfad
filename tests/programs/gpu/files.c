// usage: files SEED ROUNDS BITS
// Random writes and reads in every form, with buffers in any memory.
#include "../library/files.h"
#include "shapes.h"

enum Form { AT, AT_ALL, IMMEDIATE, IMMEDIATE_ALL, SPLIT, POINTER, ORDERED, FORMS };

// The ordered forms need one view for all, in which ranks then follow one another.
#define TRANSFER(verb)                                                                          \
    static int verb##_in(enum Form form, MPI_File file, Shaped *it) {                           \
        MPI_Status status;                                                                      \
        MPI_Request request;                                                                    \
        MPI_File_seek(file, 0, MPI_SEEK_SET);                                                   \
        if (form == AT) MPI_File_##verb##_at(file, 0, DATA(*it), &status);                      \
        if (form == AT_ALL) MPI_File_##verb##_at_all(file, 0, DATA(*it), &status);              \
        if (form == IMMEDIATE) MPI_File_i##verb##_at(file, 0, DATA(*it), &request);             \
        if (form == IMMEDIATE_ALL) MPI_File_i##verb##_all(file, DATA(*it), &request);           \
        if (form == IMMEDIATE || form == IMMEDIATE_ALL) MPI_Wait(&request, &status);            \
        if (form == SPLIT) MPI_File_##verb##_at_all_begin(file, 0, DATA(*it));                  \
        if (form == SPLIT) MPI_File_##verb##_at_all_end(file, it->buffer, &status);             \
        if (form == POINTER) MPI_File_##verb(file, DATA(*it), &status);                         \
        if (form == ORDERED) MPI_File_seek_shared(file, 0, MPI_SEEK_SET);                       \
        if (form == ORDERED) MPI_File_##verb##_ordered(file, DATA(*it), &status);               \
        return count_of(&status, MPI_INT);                                                      \
    }
TRANSFER(write)
TRANSFER(read)

static void trial(int seed) {
    enum Form writing = below(FORMS), reading = writing == ORDERED ? ORDERED : below(ORDERED);
    int run = 1 + any_scale(bits / 2), len = run * (1 + any_scale(bits / 2)), is_external = below(3) == 0;
    const char *representation = is_external ? "external32" : "native";
    MPI_File file = scratch_file(MPI_INFO_NULL);
    if (writing == ORDERED) run = len, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, representation, MPI_INFO_NULL);
    else view_interleaved(file, run, MPI_INT, representation);
    // A read stops where the file does.
    Shaped out = shaped(below(SHAPES), len), in = shaped(below(SHAPES), len + (writing == ORDERED ? 0 : below(2) * run));
    refill(&out, seed + rank, len);
    CHECK(write_in(writing, file, &out) == len);
    publish(file);
    int *all = malloc((size * len + 1) * sizeof(int));
    CHECK(read_directly(all, (size * len + 1) * sizeof(int)) == size * len * sizeof(int));
    for (int n = 0; n < len; n++) {
        int found = all[(n / run * size + rank) * run + n % run];
        CHECK((is_external ? (int)__builtin_bswap32(found) : found) == value_of(seed + rank, n));
    }
    CHECK(read_in(reading, file, &in) == len && has_values(&in, seed + rank, len));
    MPI_File_close(&file);
    free(all), discard(&out), discard(&in);
}

int main(int argc, char **argv) {
    start_random(argc, argv);
    make_folder();
    for (int round = 0; round < rounds; round++) trial(100 * round);
    return finish_with_folder();
}
