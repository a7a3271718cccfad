// ranks: 3
// What fails on one rank in a collective call is an error on all, and the file stays usable.
#include "files.h"
#include <signal.h>

enum { MANY = 3 << 19 };

static MPI_File file;
static int data[MANY];

static void is_usable(void) {
    int all[3];
    MPI_File_set_atomicity(file, 0), MPI_File_set_info(file, INFO("collective_buffering", "true"));
    view_interleaved(file, 1, MPI_INT, "native");
    CHECK(!MPI_File_write_all(file, &rank, 1, MPI_INT, IGNORE));
    publish(file);
    CHECK(read_directly(all, sizeof all) == sizeof all && HOLDS(all, 0, 1, 2));
    CHECK(!MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
}

// Rank 1 may not write that far, in the ways in which each rank writes for itself.
static void one_write_fails(void) {
    struct rlimit usual;
    MPI_Request request;
    signal(SIGXFSZ, SIG_IGN), getrlimit(RLIMIT_FSIZE, &usual);
    for (int way = 0; way < 3; way++) {
        int count = way == 0 ? LONG : 100;
        MPI_Offset at = rank * count * sizeof(int);
        MPI_File_set_atomicity(file, way == 1);
        MPI_File_set_info(file, INFO("collective_buffering", way == 2 ? "false" : "true"));
        if (rank == 1) setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
        FAILS(IO, MPI_File_write_at_all(file, at, data, count, MPI_INT, IGNORE));
        FAILS(IO, MPI_File_write_ordered(file, data, count, MPI_INT, IGNORE));
        MPI_File_iwrite_at_all(file, at, data, count, MPI_INT, &request);
        FAILS(IO, MPI_Wait(&request, IGNORE));
        MPI_File_write_at_all_begin(file, at, data, count, MPI_INT);
        FAILS(IO, MPI_File_write_at_all_end(file, data, IGNORE));
        setrlimit(RLIMIT_FSIZE, &usual);
        is_usable();
    }
}

static int width(MPI_Datatype type, MPI_Aint *extent, void *state) { return *extent = sizeof(int), MPI_SUCCESS; }

// It fails on rank 2, once the access is under way.
static int convert(void *ints, MPI_Datatype type, int count, void *bytes, MPI_Offset position, void *state) {
    return rank == 2 && position + count == MANY ? MPI_ERR_OTHER : MPI_SUCCESS;
}

static void one_conversion_fails(void) {
    MPI_Register_datarep("frail", convert, convert, width, NULL);
    MPI_File_set_size(file, size * sizeof data);
    view_interleaved(file, 1024, MPI_INT, "frail");
    FAILS(CONVERSION, MPI_File_write_at_all(file, 0, data, MANY, MPI_INT, IGNORE));
    FAILS(CONVERSION, MPI_File_read_at_all(file, 0, data, MANY, MPI_INT, IGNORE));
    FAILS(NOT_SAME, MPI_File_set_view(file, 0, MPI_INT, MPI_INT, rank == 1 ? "external32" : "native", MPI_INFO_NULL));
    is_usable();
}

static void one_open_fails(void) {
    MPI_File other;
    FAILS(NO_SUCH_FILE, MPI_File_open(WORLD, rank == 2 ? "no/such/file" : path, MPI_MODE_RDONLY, MPI_INFO_NULL, &other));
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &other));
    MPI_File_close(&other);
}

int main(void) {
    start_with_folder(3);
    file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    one_write_fails(), one_conversion_fails(), one_open_fails();
    CHECK(!MPI_File_close(&file));
    return finish_with_folder();
}
