// ranks: 3
// Opening, sizing and deleting files, and the errors of misuse and of a full disk.
#include "files.h"
#include <signal.h>
#include <sys/resource.h>

static MPI_File file;
static int data[1024];

static int open_with(int mode) { return MPI_File_open(WORLD, path, mode, MPI_INFO_NULL, &file); }

static void opening(void) {
    struct stat facts;
    MPI_Info used;
    MPI_Group group;
    MPI_Offset individual, shared;
    int mode, members;
    FAILS(NO_SUCH_FILE, open_with(MPI_MODE_RDWR));
    CHECK(says(MPI_ERR_NO_SUCH_FILE, path));
    FAILS(AMODE, open_with(MPI_MODE_RDONLY | MPI_MODE_CREATE));
    FAILS(AMODE, open_with(rank == 1 ? MPI_MODE_CREATE : MPI_MODE_RDWR));
    FAILS(NOT_SAME, open_with(rank == 1 ? MPI_MODE_RDONLY : MPI_MODE_RDWR));
    FAILS(BAD_FILE, MPI_File_open(WORLD, folder, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));

    MPI_Info hints = INFO("file_perm", "0600", "cb_nodes", rank ? "1" : "99", "cb_buffer_size", "lots");
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_WRONLY | MPI_MODE_CREATE, hints, &file));
    CHECK(stat(path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
    MPI_File_get_info(file, &used), MPI_File_get_amode(file, &mode), MPI_File_get_group(file, &group);
    CHECK(has_hint(used, "cb_nodes", "3") && has_hint(used, "cb_buffer_size", "16777216"));
    CHECK(mode == (MPI_MODE_WRONLY | MPI_MODE_CREATE) && !MPI_Group_size(group, &members) && members == size);
    CHECK(!MPI_File_preallocate(file, 100) && !MPI_File_preallocate(file, 50) && size_of_file(file) == 100);
    FAILS(NOT_SAME, MPI_File_set_size(file, rank));
    FAILS(ACCESS, MPI_File_read(file, data, 1, MPI_INT, IGNORE));
    CHECK(!MPI_File_close(&file) && file == MPI_FILE_NULL);
    FAILS(FILE, MPI_File_sync(file));

    FAILS(FILE_EXISTS, open_with(MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL));
    CHECK(!open_with(MPI_MODE_RDONLY | MPI_MODE_APPEND));
    MPI_File_get_position(file, &individual), MPI_File_get_position_shared(file, &shared);
    CHECK(individual == 100 && shared == 100);
    FAILS(READ_ONLY, MPI_File_write(file, data, 1, MPI_INT, IGNORE));
    FAILS(ARG, MPI_File_seek(file, -101, MPI_SEEK_CUR));
    FAILS(ARG, MPI_File_read_at(file, INT64_MAX, data, 1, MPI_INT, IGNORE));
    FAILS(IO, MPI_File_read_all_end(file, data, IGNORE));
    MPI_File_read_all_begin(file, data, 1, MPI_INT);
    FAILS(IO, MPI_File_read_all_begin(file, data, 1, MPI_INT));
    CHECK(!MPI_File_read_all_end(file, data, IGNORE));
    FAILS(ARG, MPI_File_set_view(file, rank == 2 ? -4 : 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "internal", MPI_INFO_NULL);
    FAILS(TYPE, MPI_File_read(file, data, 3, MPI_BYTE, IGNORE));
    MPI_File_close(&file);
    if (rank == 0) {
        CHECK(!MPI_File_delete(path, MPI_INFO_NULL));
        FAILS(NO_SUCH_FILE, MPI_File_delete(path, MPI_INFO_NULL));
    }
}

static void sequential(void) {
    int all[7];
    CHECK(!open_with(MPI_MODE_WRONLY | MPI_MODE_CREATE | MPI_MODE_SEQUENTIAL | MPI_MODE_DELETE_ON_CLOSE));
    FAILS(UNSUPPORTED_OPERATION, MPI_File_write_at(file, 0, data, 1, MPI_INT, IGNORE));
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE);
    CHECK(!MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    MPI_File_write_ordered(file, (int[]){10 * rank, 10 * rank + 1}, rank, MPI_INT, IGNORE);
    publish(file);
    CHECK(read_directly(all, sizeof all) == 6 * sizeof(int) && HOLDS(all, 0, 1, 2, 10, 20, 21));
    MPI_File_close(&file);
}

// Every rank hears of it, though only the aggregator makes the system call.
static void full_disk(void) {
    MPI_Request request;
    CHECK(!MPI_File_open(WORLD, "/dev/full", MPI_MODE_WRONLY, INFO("cb_nodes", "1"), &file));
    view_interleaved(file, 1, MPI_INT, "native");
    FAILS(NO_SPACE, MPI_File_write(file, data, 8, MPI_INT, IGNORE));
    FAILS(NO_SPACE, MPI_File_write_all(file, data, 8, MPI_INT, IGNORE));
    CHECK(says(MPI_ERR_NO_SPACE, "/dev/full") && says(MPI_ERR_NO_SPACE, "No space left"));
    // These would end the job if they went to a communicator's handler.
    MPI_File_iwrite(file, data, 8, MPI_INT, &request);
    FAILS(NO_SPACE, MPI_Wait(&request, IGNORE));
    MPI_File_iwrite_all(file, data, 8, MPI_INT, &request);
    FAILS(IN_STATUS, MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
    MPI_File_write_all_begin(file, data, 8, MPI_INT);
    FAILS(NO_SPACE, MPI_File_write_all_end(file, data, IGNORE));
    CHECK(!MPI_File_close(&file));
}

// The system takes the first hundred bytes, and says nothing of the rest.
static void short_write(void) {
    struct rlimit usual;
    file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, usual.rlim_max});
    int code = MPI_File_write(file, data, 1024, MPI_INT, IGNORE);
    setrlimit(RLIMIT_FSIZE, &usual);
    CHECK(code == MPI_ERR_IO && says(code, "ulimit -f") && size_of_file(file) == 100);
    MPI_File_close(&file);
}

int main(void) {
    start_with_folder(3);
    opening();
    sequential();
    full_disk();
    short_write();
    return finish_with_folder();
}
