// ranks: 3
// Two ranks write short runs by themselves, while the third writes the gaps with no MPI. Nothing is
// lost, in a file that grows and that is open for writing only, and a local one takes few system calls.
#include "files.h"
#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

// The file is longer than what is mapped at once, and a run lies across that boundary.
enum { RUN = 100, RUNS = 16000, ROUNDS = 3, PERIOD = 3 * RUN };

static unsigned char byte_at(long offset, int round) { return 1 + (offset / 7 + round) % 251; }

static void count_call(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *calls) {
    ++*(int *)calls;
}

int main(void) {
    static unsigned char mine[2 * RUNS * RUN], found[RUNS * PERIOD];
    static int writes;
    start_with_folder(3);
    int index;
    MPI_T_event_registration registration;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &index), MPI_T_event_get_index("file_written", &index);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_INFO_NULL, &writes, count_call);

    MPI_File file;
    MPI_Datatype tile, spaced;
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
    MPI_Type_vector(RUNS, RUN, PERIOD, MPI_BYTE, &tile), MPI_Type_commit(&tile);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spaced), MPI_Type_commit(&spaced);
    MPI_File_set_view(file, rank * RUN, MPI_BYTE, tile, "native", MPI_INFO_NULL);
    int raw = open(path, O_RDWR);
    for (int round = 0; round < ROUNDS; round++) {
        int step = rank == 1 ? 2 : 1;
        for (long i = 0; i < RUNS * RUN; i++) mine[step * i] = byte_at(i / RUN * PERIOD + rank * RUN + i % RUN, round);
        MPI_Barrier(WORLD);
        if (rank < 2) CHECK(!MPI_File_write_at(file, 0, mine, RUNS * RUN, rank ? spaced : MPI_BYTE, IGNORE));
        for (long i = 0; rank == 2 && i < RUNS; i++) CHECK(pwrite(raw, mine + i * RUN, RUN, i * PERIOD + 2 * RUN) == RUN);
        publish(file);
        CHECK(pread(raw, found, sizeof found, 0) == sizeof found && pread(raw, &index, 1, sizeof found) == 0);
        for (long at = 0; at < (long)sizeof found; at++) CHECK(found[at] == byte_at(at, round));
        MPI_Barrier(WORLD);
    }
    struct statfs system;
    CHECK(fstatfs(raw, &system) == 0);
    int is_local = system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC || system.f_type == TMPFS_MAGIC;
    CHECK(writes <= ROUNDS * (is_local ? RUNS / 100 : RUNS));
    close(raw), MPI_File_close(&file);
    if (rank == 0) unlink(path);
    MPI_T_finalize();
    return finish_with_folder();
}
