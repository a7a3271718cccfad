// ranks: 3
// Ranks write neighbouring bytes in every way, and read each other's. With an argument, rank r works in
// the folder of that name with r % 2 appended: two mounts of one file system then play two hosts. With a
// second, the last rank gets no locks, as when a server's lock manager is down.
#define _GNU_SOURCE
#include "files.h"
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/syscall.h>

enum { BLOCK = 1000, RANKS = 3, ALL = RANKS * BLOCK };
enum Way { AT, AT_ALL, IAT_ALL, ORDERED, SHARED, STRIDED, STRIDED_ALL, UNBUFFERED_ALL, WAYS };

static char mine[BLOCK], all[ALL + 1];
static int stamp, refuses_locks, refusals;

int fcntl(int descriptor, int command, ...) {
    va_list rest;
    va_start(rest, command);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (refuses_locks && command == F_OFD_SETLK) return refusals++, errno = ENOLCK, -1;
    return syscall(SYS_fcntl, descriptor, command, argument);
}

static int read_whole(MPI_File file) {
    MPI_Status status;
    memset(all, -1, sizeof all);
    MPI_File_read_at(file, 0, all, sizeof all, MPI_BYTE, &status);
    return count_of(&status, MPI_BYTE);
}

static void view_bytes(MPI_File file) { MPI_File_set_view(file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL); }

static void write_in(enum Way way, MPI_File file) {
    MPI_Request request;
    int is_strided = way >= STRIDED, len = is_strided ? 100 : BLOCK, seen[RANKS] = {0};
    stamp = (stamp + RANKS) % 120;
    memset(mine, stamp + rank, BLOCK);
    MPI_File_set_info(file, INFO("collective_buffering", way == UNBUFFERED_ALL ? "false" : "true"));
    if (is_strided) view_interleaved(file, len, MPI_BYTE, "native");
    if (way == AT) MPI_File_write_at(file, rank * BLOCK, mine, BLOCK, MPI_BYTE, IGNORE);
    if (way == AT_ALL) MPI_File_write_at_all(file, rank * BLOCK, mine, BLOCK, MPI_BYTE, IGNORE);
    if (way == IAT_ALL) MPI_File_iwrite_at_all(file, rank * BLOCK, mine, BLOCK, MPI_BYTE, &request), MPI_Wait(&request, IGNORE);
    if (way == ORDERED) MPI_File_write_ordered(file, mine, BLOCK, MPI_BYTE, IGNORE);
    if (way == SHARED) MPI_File_write_shared(file, mine, BLOCK, MPI_BYTE, IGNORE);
    if (way == STRIDED) MPI_File_write(file, mine, BLOCK, MPI_BYTE, IGNORE);
    if (way > STRIDED) MPI_File_write_all(file, mine, BLOCK, MPI_BYTE, IGNORE);
    publish(file);
    if (is_strided) {
        (way == STRIDED ? MPI_File_read_at : MPI_File_read_at_all)(file, 0, all, BLOCK, MPI_BYTE, IGNORE);
        CHECK(!memcmp(all, mine, BLOCK));
    }
    view_bytes(file);
    CHECK(size_of_file(file) == ALL && read_whole(file) == ALL);
    for (int i = 0; i < ALL; i++) {
        int writer = way == SHARED ? all[i - i % BLOCK] - stamp : i / len % RANKS;
        CHECK(writer >= 0 && writer < RANKS && all[i] == stamp + writer);
        seen[writer]++;
    }
    CHECK(HOLDS(seen, BLOCK, BLOCK, BLOCK));
    publish(file);
}

static void neighbours(void) {
    MPI_File file = scratch_file(INFO("cb_nodes", "3", "cb_block_size", "1"));
    for (enum Way way = 0; way < WAYS; way++) {
        // Once at the end of the file, and once over pages that every rank has cached.
        MPI_File_set_size(file, 0);
        CHECK(size_of_file(file) == 0 && read_whole(file) == 0);
        MPI_Barrier(WORLD);
        write_in(way, file), write_in(way, file);
    }
    char last = all[ALL - 1];
    MPI_File_preallocate(file, 5 * ALL);
    CHECK(size_of_file(file) == 5 * ALL && read_whole(file) == ALL + 1 && all[ALL - 1] == last && !all[ALL]);
    MPI_File_close(&file);
}

// Each rank has an opening of its own, and looks for the name before it exists.
static void separate_openings(void) {
    for (int round = 0; round < 2; round++) {
        MPI_File file;
        CHECK(access(path, F_OK) != 0 || round > 0);
        MPI_Barrier(WORLD);
        if (rank == 0) CHECK(!MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_WRONLY | MPI_MODE_CREATE, MPI_INFO_NULL, &file));
        MPI_Barrier(WORLD);
        if (rank != 0) CHECK(!MPI_File_open(MPI_COMM_SELF, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
        for (int value = 1; value <= 3; value++) {
            memset(mine, value + round, BLOCK);
            if (rank == 0) CHECK(!MPI_File_write_at(file, 0, mine, value * 300, MPI_BYTE, IGNORE));
            publish(file);
            if (rank != 0) CHECK(read_whole(file) == value * 300 && !memcmp(all, mine, value * 300));
            publish(file);
        }
        MPI_File_close(&file);
        MPI_Barrier(WORLD);
        // The second round's file takes the name of one that still exists.
        char old[sizeof path + 4];
        sprintf(old, "%s.old", path);
        if (rank == 0) CHECK(round == 0 ? !rename(path, old) : !unlink(path) && !unlink(old));
    }
    MPI_Barrier(WORLD);
}

// A reader sees all of one write, though that takes many system calls.
static void atomic_mode(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Datatype tile;
    MPI_Type_create_resized(MPI_INT, 0, 512, &tile), MPI_Type_commit(&tile);
    MPI_File_set_view(file, 0, MPI_INT, tile, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    for (int round = 0; round < 12; round++) {
        int values[24];
        for (int i = 0; i < 24; i++) values[i] = round * RANKS + rank;
        (round % 3 ? MPI_File_write_at : MPI_File_write_at_all)(file, 0, values, 24, MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, values, 24, MPI_INT, IGNORE);
        for (int i = 0; i < 24; i++) CHECK(values[i] == values[0]);
    }
    MPI_File_close(&file);
}

// Rank 1 holds a lock of its own on the whole file until rank 0, which is in a write, has answered.
static void beside_a_foreign_lock(int is_atomic) {
    static int message[LONG];
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_File_set_atomicity(file, is_atomic);
    int own = rank == 1 ? open(path, O_RDWR) : -1;
    if (rank == 1) fcntl(own, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK});
    if (rank == 0) MPI_Irecv(message, LONG, MPI_INT, 1, 0, WORLD, &request);
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_File_write_at(file, 0, "held", 4, MPI_BYTE, IGNORE);
    if (rank == 1) usleep(50 * 1000), MPI_Ssend(message, LONG, MPI_INT, 0, 0, WORLD);
    // Only atomic mode may wait for the lock.
    if (!is_atomic) MPI_Barrier(WORLD);
    if (rank == 1) close(own);
    MPI_Wait(&request, IGNORE);
    publish(file);
    CHECK(read_whole(file) == 4 && !memcmp(all, "held", 4));
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    start(RANKS);
    if (argc > 1) {
        char mount[256];
        sprintf(mount, "%s%d", argv[1], rank % 2);
        CHECK(chdir(mount) == 0);
    }
    refuses_locks = argc > 2 && rank == RANKS - 1;
    make_folder();
    separate_openings();
    neighbours();
    atomic_mode();
    beside_a_foreign_lock(0), beside_a_foreign_lock(1);
    CHECK(!refuses_locks || refusals > 0);
    return finish_with_folder();
}
