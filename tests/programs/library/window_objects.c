// ranks: 3
// What a window remembers, and the errors of misusing one.
#include "library.h"

static int deletions, handled, value;

static int on_delete(MPI_Win win, int key, void *attribute, void *state) {
    deletions += attribute == &value;
    return MPI_SUCCESS;
}

static void on_error(MPI_Win *win, int *code, ...) { handled = class_of(*code); }

static void *attribute(MPI_Win win, int key) {
    void *found;
    int is_set;
    MPI_Win_get_attr(win, key, &found, &is_set);
    return is_set ? found : NULL;
}

static void remembers(MPI_Win win, int *base, int flavor) {
    CHECK(attribute(win, MPI_WIN_BASE) == base);
    CHECK(*(MPI_Aint *)attribute(win, MPI_WIN_SIZE) == 4 * sizeof(int));
    CHECK(*(int *)attribute(win, MPI_WIN_DISP_UNIT) == sizeof(int));
    CHECK(*(int *)attribute(win, MPI_WIN_CREATE_FLAVOR) == flavor);
    CHECK(*(int *)attribute(win, MPI_WIN_MODEL) == MPI_WIN_UNIFIED);
    int key, len, is_set;
    deletions = 0;
    MPI_Win_create_keyval(MPI_WIN_NULL_COPY_FN, on_delete, &key, NULL);
    MPI_Win_set_attr(win, key, &value);
    CHECK(attribute(win, key) == &value);
    MPI_Win_delete_attr(win, key);
    CHECK(deletions == 1 && !attribute(win, key));
    MPI_Win_set_attr(win, key, &value);
    MPI_Win_free_keyval(&key);

    char text[MPI_MAX_OBJECT_NAME];
    MPI_Win_set_name(win, "halo");
    MPI_Win_get_name(win, text, &len);
    CHECK(len == 4 && !strcmp(text, "halo"));
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "accumulate_ordering", "none");
    MPI_Win_set_info(win, info);
    MPI_Info_free(&info);
    MPI_Win_get_info(win, &info);
    MPI_Info_get_string(info, "accumulate_ordering", &(int){sizeof text}, text, &is_set);
    CHECK(is_set && !strcmp(text, "none"));
    MPI_Info_free(&info);
}

static void refuses(MPI_Win win) {
    MPI_Errhandler handler, found;
    MPI_Win_get_errhandler(win, &found);
    CHECK(found == MPI_ERRORS_ARE_FATAL);
    MPI_Win_create_errhandler(on_error, &handler);
    MPI_Win_set_errhandler(win, handler);
    MPI_Errhandler_free(&handler);
    MPI_Win_call_errhandler(win, MPI_ERR_OTHER);
    CHECK(handled == MPI_ERR_OTHER);

    int two[2] = {0};
    float real = 0;
    FAILS(RMA_SYNC, MPI_Put(two, 1, MPI_INT, 0, 0, 1, MPI_INT, win));
    CHECK(handled == MPI_ERR_RMA_SYNC);
    FAILS(RMA_SYNC, MPI_Win_unlock(0, win));
    FAILS(RMA_SYNC, MPI_Win_unlock_all(win));
    FAILS(RMA_SYNC, MPI_Win_flush(0, win));
    FAILS(RMA_SYNC, MPI_Win_flush_all(win));
    FAILS(RMA_SYNC, MPI_Win_complete(win));
    FAILS(RMA_SYNC, MPI_Win_wait(win));
    FAILS(LOCKTYPE, MPI_Win_lock(0, 0, 0, win));
    FAILS(RANK, MPI_Win_lock(MPI_LOCK_SHARED, 3, 0, win));
    FAILS(ASSERT, MPI_Win_fence(MPI_MODE_NOCHECK, win));
    FAILS(RMA_FLAVOR, MPI_Win_attach(win, two, sizeof two));
    CHECK(MPI_Win_fence(0, win) == MPI_SUCCESS);
    CHECK(MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win) == MPI_SUCCESS);
    FAILS(RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win));
    FAILS(RMA_SYNC, MPI_Win_fence(0, win));
    FAILS(RMA_SYNC, MPI_Win_free(&win));
    FAILS(RMA_SYNC, MPI_Get(two, 1, MPI_INT, 1, 0, 1, MPI_INT, win));
    FAILS(RMA_RANGE, MPI_Put(two, 2, MPI_INT, 0, 3, 2, MPI_INT, win));
    FAILS(RMA_RANGE, MPI_Get(two, 1, MPI_INT, 0, (MPI_Aint)1 << 62, 1, MPI_INT, win));
    FAILS(RMA_RANGE, MPI_Fetch_and_op(two, two + 1, MPI_INT, 0, 4, MPI_SUM, win));
    FAILS(DISP, MPI_Put(two, 1, MPI_INT, 0, -1, 1, MPI_INT, win));
    FAILS(BUFFER, MPI_Put(NULL, 1, MPI_INT, 0, 0, 1, MPI_INT, win));
    FAILS(TYPE, MPI_Put(two, 2, MPI_INT, 0, 0, 1, MPI_INT, win));
    FAILS(TYPE, MPI_Accumulate(&real, 1, MPI_FLOAT, 0, 0, 1, MPI_INT, MPI_SUM, win));
    FAILS(TYPE, MPI_Compare_and_swap(&real, &real, two, MPI_FLOAT, 0, 0, win));
    FAILS(OP, MPI_Accumulate(&real, 1, MPI_FLOAT, 0, 0, 1, MPI_FLOAT, MPI_BAND, win));
    FAILS(OP, MPI_Accumulate(two, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_NO_OP, win));
    CHECK(MPI_Win_unlock(0, win) == MPI_SUCCESS);
    FAILS(RMA_SYNC, MPI_Get(two, 1, MPI_INT, 0, 0, 1, MPI_INT, win));
    CHECK(MPI_Win_free(&win) == MPI_SUCCESS && deletions == 2);
}

static void unattached_memory(void) {
    MPI_Win win;
    MPI_Aint address;
    int memory[3] = {1, 2, 3}, two[2] = {7, 8};
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    // A region of no bytes overlaps nothing, whether it comes first or second.
    CHECK(!MPI_Win_attach(win, memory + 1, 0) && !MPI_Win_attach(win, memory, sizeof two));
    CHECK(!MPI_Win_attach(win, memory, 0) && !MPI_Win_detach(win, memory));
    FAILS(RMA_ATTACH, MPI_Win_attach(win, memory + 1, sizeof two));
    MPI_Get_address(memory + 1, &address);
    MPI_Bcast(&address, 1, MPI_AINT, 0, WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Put(two, 2, MPI_INT, 0, address, 2, MPI_INT, win);
    FAILS(RMA_RANGE, MPI_Win_flush(0, win));
    MPI_Get(two, 2, MPI_INT, 0, address, 2, MPI_INT, win);
    FAILS(RMA_RANGE, MPI_Win_flush(0, win));
    MPI_Get(two, 1, MPI_INT, 0, address, 1, MPI_INT, win);
    CHECK(MPI_Win_unlock(0, win) == MPI_SUCCESS && HOLDS(two, 2, 8));
    MPI_Barrier(WORLD);
    CHECK(MPI_Win_detach(win, memory) == MPI_SUCCESS && HOLDS(memory, 1, 2, 3));
    FAILS(BASE, MPI_Win_detach(win, memory));
    CHECK(!MPI_Win_detach(win, memory + 1));
    MPI_Win_free(&win);
}

// Rank r of a host has r integers, right after those of the rank before it.
static void shares(void) {
    MPI_Comm host;
    MPI_Win win;
    MPI_Aint bytes;
    int *mine, *first, *theirs, unit;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    int me = rank_in(host);
    MPI_Win_allocate_shared(me * sizeof(int), sizeof(int), MPI_INFO_NULL, host, &mine, &win);
    for (int i = 0; i < me; i++) mine[i] = me;
    MPI_Win_fence(0, win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &first);
    CHECK(bytes == 0 && first == NULL);
    MPI_Win_shared_query(win, MPI_PROC_NULL, &bytes, &unit, &first);
    CHECK(bytes == (size_of(host) > 1 ? sizeof(int) : 0));
    for (int other = 1; other < size_of(host); first += other++) {
        MPI_Win_shared_query(win, other, &bytes, &unit, &theirs);
        CHECK(bytes == other * sizeof(int) && unit == sizeof(int));
        CHECK(theirs == first && theirs[other - 1] == other);
    }
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
}

int main(void) {
    start(3);
    MPI_Win win;
    int own[4], *allocated;
    return_errors(WORLD);
    FAILS(WIN, MPI_Win_fence(0, MPI_WIN_NULL));
    // One rank's mistake is an error on all.
    FAILS(SIZE, MPI_Win_create(own, rank == 1 ? -1 : 4, 1, MPI_INFO_NULL, WORLD, &win));
    FAILS(DISP, MPI_Win_allocate(4, rank, MPI_INFO_NULL, WORLD, &allocated, &win));
    FAILS(NO_MEM, MPI_Win_allocate((MPI_Aint)rank << 58, 1, MPI_INFO_NULL, WORLD, &allocated, &win));
    FAILS(RMA_FLAVOR, rank ? MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win) : MPI_Win_allocate(4, 1, MPI_INFO_NULL, WORLD, &allocated, &win));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);

    MPI_Win_create(own, sizeof own, sizeof(int), MPI_INFO_NULL, WORLD, &win);
    remembers(win, own, MPI_WIN_FLAVOR_CREATE);
    refuses(win);
    MPI_Win_allocate(sizeof own, sizeof(int), MPI_INFO_NULL, WORLD, &allocated, &win);
    remembers(win, allocated, MPI_WIN_FLAVOR_ALLOCATE);
    refuses(win);
    unattached_memory();
    shares();
    // A window that is never freed must not keep the job from ending.
    MPI_Win_create(own, sizeof own, 1, MPI_INFO_NULL, WORLD, &win);
    return MPI_Finalize();
}
