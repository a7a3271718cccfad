// ranks: 4
// Each kind of value that differs between binary interfaces, in and out. It needs only MPI-3.
#include "../library/library.h"
#include <dlfcn.h>
#include <unistd.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void ranks_and_statuses(void) {
    int next = (rank + 1) % size, got[3] = {0}, index, flag;
    MPI_Status status, statuses[2];
    MPI_Sendrecv((int[]){rank, 7}, 2, MPI_INT, next, 3, got, 3, MPI_INT, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, WORLD, &status);
    CHECK(status.MPI_SOURCE == got[0] && status.MPI_TAG == 3 && count_of(&status, MPI_INT) == 2);
    MPI_Recv(got, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);

    MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    MPI_Waitany(2, requests, &index, &status);
    CHECK(index == MPI_UNDEFINED && status.MPI_SOURCE == MPI_ANY_SOURCE);
    MPI_Irecv(got, 1, MPI_INT, rank, 9, WORLD, &requests[1]);
    CHECK(MPI_Request_f2c(MPI_Request_c2f(requests[1])) == requests[1]);
    MPI_Cancel(&requests[1]);
    MPI_Waitall(2, requests, statuses);
    MPI_Test_cancelled(&statuses[1], &flag);
    CHECK(flag && requests[1] == MPI_REQUEST_NULL);

    MPI_Count many;
    MPI_Status_set_elements_x(&status, MPI_BYTE, 5LL << 32 | 3);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Get_elements_x(&status, MPI_BYTE, &many);
    CHECK(many == (5LL << 32 | 3));

    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(NULL, 0, MPI_INT, &message, IGNORE);
    CHECK(message == MPI_MESSAGE_NULL);
}

static void add(void *input, void *result, int *count, MPI_Datatype *type) {
    CHECK(*type == MPI_LONG && *count == 1);
    *(long *)result += *(long *)input;
}

static void collectives(void) {
    long value = rank;
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_LONG, op, WORLD);
    MPI_Op_free(&op);
    CHECK(value == 6 && op == MPI_OP_NULL);

    // An ignored argument may hold anything.
    int all[4] = {-1, -1, -1, -1};
    all[rank] = rank;
    MPI_Allgather(MPI_IN_PLACE, 0, (MPI_Datatype)0x7ffff000, all, 1, MPI_INT, WORLD);
    CHECK(HOLDS(all, 0, 1, 2, 3));

    struct { double value; int rank; } best = {rank == 2, rank};
    MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    CHECK(best.rank == 2);
}

static void datatypes(void) {
    int given[] = {4, rank, 2, 8, 6, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC,
                   MPI_DISTRIBUTE_DFLT_DARG, 1, 2, 2, MPI_ORDER_FORTRAN};
    int found[12], integers, addresses, types, combiner;
    MPI_Datatype array, element;
    MPI_Type_create_darray(4, rank, 2, given + 3, given + 5, given + 7, given + 9, given[11],
                           MPI_FLOAT, &array);
    MPI_Type_get_envelope(array, &integers, &addresses, &types, &combiner);
    CHECK(combiner == MPI_COMBINER_DARRAY && integers == 12);
    MPI_Type_get_contents(array, 12, 0, 1, found, NULL, &element);
    CHECK(!memcmp(given, found, sizeof given) && element == MPI_FLOAT);
    MPI_Type_free(&array);
    MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &element);
    CHECK(array == MPI_DATATYPE_NULL && (element == MPI_COMPLEX16 || element == MPI_DOUBLE_COMPLEX));
}

static void communicators(void) {
    MPI_Comm comm;
    MPI_Group group;
    int found, other, weighted;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
    MPI_Comm_compare(comm, WORLD, &found);
    CHECK(found == MPI_CONGRUENT);
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &comm);
    MPI_Topo_test(comm, &found);
    CHECK(found == MPI_CART);
    MPI_Cart_shift(comm, 0, 4, &found, &other);
    CHECK(found == MPI_PROC_NULL && other == MPI_PROC_NULL);
    MPI_Dist_graph_create_adjacent(WORLD, 1, &rank, MPI_UNWEIGHTED, 1, &rank, MPI_UNWEIGHTED,
                                   MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &found, &other, &weighted);
    CHECK(!weighted);
    MPI_Comm_group(WORLD, &group);
    MPI_Group_translate_ranks(group, 1, (int[]){MPI_PROC_NULL}, group, &found);
    CHECK(found == MPI_PROC_NULL);
    MPI_Group_range_incl(group, 1, (int[][3]){{3, 0, -1}}, &group);
    MPI_Group_rank(group, &found);
    CHECK(found == 3 - rank);
}

static int deleted;

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    deleted += comm == MPI_COMM_SELF ? 10 : 1;
    return MPI_SUCCESS;
}

static void attributes_and_windows(void) {
    int key, flag, *value, *base;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, on_delete, &key, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, key, &rank);
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, key, &value, &flag);
    CHECK(flag && value == &rank);
    MPI_Comm_free(&copy);
    MPI_Comm_delete_attr(MPI_COMM_SELF, key);
    MPI_Comm_free_keyval(&key);
    CHECK(deleted == 11 && key == MPI_KEYVAL_INVALID);
    MPI_Comm_get_attr(WORLD, MPI_HOST, &value, &flag);
    CHECK(flag && *value == MPI_PROC_NULL);

    MPI_Win win;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, WORLD, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &value, &flag);
    CHECK(flag && *value == MPI_WIN_FLAVOR_ALLOCATE);
    *base = 0;
    MPI_Win_fence(MPI_MODE_NOPRECEDE, win);
    MPI_Accumulate(&rank, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED | MPI_MODE_NOPUT, win);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOCHECK, win);
    MPI_Get(&flag, 1, MPI_INT, 0, 0, 1, MPI_INT, win);
    MPI_Win_unlock(0, win);
    MPI_Win_free(&win);
    CHECK(flag == 6 && win == MPI_WIN_NULL);
}

static void files(void) {
    char name[64];
    int id = getpid(), mode, got[4];
    MPI_Bcast(&id, 1, MPI_INT, 0, WORLD);
    sprintf(name, "/tmp/tutti-translation-%d", id);
    MPI_File file;
    MPI_Offset position;
    FAILS(NO_SUCH_FILE, MPI_File_open(WORLD, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file));
    int wanted = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE;
    MPI_File_open(WORLD, name, wanted, MPI_INFO_NULL, &file);
    MPI_File_get_amode(file, &mode);
    CHECK(mode == wanted && MPI_File_f2c(MPI_File_c2f(file)) == file);
    MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, IGNORE);
    sum_over(WORLD, 0);
    MPI_File_seek(file, -16, MPI_SEEK_END);
    MPI_File_read(file, got, 4, MPI_INT, IGNORE);
    MPI_File_get_position(file, &position);
    MPI_File_close(&file);
    CHECK(HOLDS(got, 0, 1, 2, 3) && position == 16 && file == MPI_FILE_NULL);
}

static int raised;

static void on_error(MPI_Comm *comm, int *code, ...) { raised = *comm == WORLD ? *code : -1; }

static void errors(void) {
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    FAILS(ROOT, MPI_Bcast(&rank, 1, MPI_INT, 9, WORLD));
    CHECK(class_of(raised) == MPI_ERR_ROOT);
    // Each of these is special in some interface.
    for (int dest = -1; dest >= -4; dest--)
        if (dest != MPI_PROC_NULL) FAILS(RANK, MPI_Send(&rank, 1, MPI_INT, dest, 0, WORLD));
    int class, code, flag, *last;
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Comm_get_attr(WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(class > MPI_ERR_LASTCODE && class_of(code) == class && *last >= class);
    MPI_Comm_call_errhandler(WORLD, code);
    CHECK(raised == code);

    struct { char text[MPI_MAX_ERROR_STRING], after; } room = {.after = 1};
    char long_text[500] = {0};
    MPI_Add_error_string(code, memset(long_text, 'x', sizeof long_text - 1));
    MPI_Error_string(code, room.text, &flag);
    CHECK(flag < MPI_MAX_ERROR_STRING && room.after == 1);
}

int main(void) {
    int level;
    start_with(MPI_THREAD_SERIALIZED, 4);
    MPI_Query_thread(&level);
    CHECK(level == MPI_THREAD_SERIALIZED && MPIX_Query_cuda_support() == (dlopen("libcuda.so.1", RTLD_LAZY) != NULL));
    ranks_and_statuses();
    collectives();
    datatypes();
    communicators();
    attributes_and_windows();
    files();
    errors();
    MPI_Barrier(WORLD);
    return MPI_Finalize();
}
