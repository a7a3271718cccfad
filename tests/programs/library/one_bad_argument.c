// ranks: 4
// One rank's bad argument to a constructor, or to a collective of a window, a file, an inter-communicator
// or neighbours, makes the call fail wherever it is needed, and leaves no rank waiting.
#include "library.h"
#include <unistd.h>

static int is_bad;

static void fails_everywhere(int code, MPI_Comm made) {
    CHECK(code != MPI_SUCCESS && made == MPI_COMM_NULL);
    CHECK(is_bad || says(code, "rank"));
    CHECK(sum_over(WORLD, 1) == size);
}

#define FAILS_EVERYWHERE(call)          \
    do {                                \
        MPI_Comm made = MPI_COMM_NULL;  \
        int code = call;                \
        fails_everywhere(code, made);   \
    } while (0)

static void constructors(void) {
    MPI_Group all;
    MPI_Comm grid;
    MPI_Comm_group(WORLD, &all);
    int next = is_bad ? 99 : (rank + 1) % size, previous = (rank + size - 1) % size, one = 1, no = 0;
    MPI_Cart_create(WORLD, 1, &size, &no, 0, &grid);
    FAILS_EVERYWHERE(MPI_Comm_dup(WORLD, is_bad ? NULL : &made));
    FAILS_EVERYWHERE(MPI_Comm_split(WORLD, is_bad ? -5 : 0, 0, &made));
    FAILS_EVERYWHERE(MPI_Comm_split_type(WORLD, is_bad ? 4321 : MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made));
    FAILS_EVERYWHERE(MPI_Comm_create(WORLD, is_bad ? MPI_GROUP_NULL : all, &made));
    FAILS_EVERYWHERE(MPI_Cart_create(WORLD, 1, (int[]){is_bad ? 9 : 4}, &no, 0, &made));
    FAILS_EVERYWHERE(MPI_Cart_sub(grid, is_bad ? NULL : &one, &made));
    FAILS_EVERYWHERE(MPI_Graph_create(WORLD, is_bad ? -1 : 2, (int[]){1, 2}, (int[]){1, 0}, 0, &made));
    FAILS_EVERYWHERE(MPI_Dist_graph_create(WORLD, 1, &rank, &one, &next, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &made));
    FAILS_EVERYWHERE(MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, MPI_UNWEIGHTED, 1, &next, MPI_UNWEIGHTED,
                                                    MPI_INFO_NULL, 0, &made));

    MPI_Comm copy;
    MPI_Request request;
    int code = MPI_Comm_idup(WORLD, &copy, is_bad ? NULL : &request);
    fails_everywhere(code ? code : MPI_Wait(&request, IGNORE), MPI_COMM_NULL);

    // Only its neighbours need the rank.
    int got[2], bad = sum_over(WORLD, is_bad * rank);
    code = MPI_Neighbor_allgather(&rank, is_bad ? -1 : 1, MPI_INT, got, 1, MPI_INT, grid);
    CHECK((code != MPI_SUCCESS) == (abs(rank - bad) <= 1));
    CHECK(!MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, grid));
    CHECK((rank == 0 || got[0] == rank - 1) && (rank == size - 1 || got[1] == rank + 1));
    MPI_Comm_free(&grid), MPI_Group_free(&all);
}

// The bad rank leads neither group.
static void two_groups(void) {
    MPI_Comm half, both;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    FAILS_EVERYWHERE(MPI_Intercomm_create(half, is_bad ? 7 : 0, WORLD, 1 - rank % 2, 5, &made));
    CHECK(!MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 5, &both));
    FAILS_EVERYWHERE(MPI_Intercomm_merge(both, 0, is_bad ? NULL : &made));
    FAILS_EVERYWHERE(MPI_Comm_split(both, is_bad ? -5 : 0, 0, &made));
    static int ones[LONG], sums[LONG];
    int other_is_bad = sum_over(both, is_bad);
    for (int wrong = -1; wrong < 2; wrong += 2) {
        int code = MPI_Allreduce(ones, sums, is_bad ? wrong : LONG, MPI_INT, MPI_SUM, both);
        // In a tree, the bad rank's own group needs it too.
        int is_tree = getenv("OMPI_MCA_bcol_inter_direct_ranks") != NULL;
        CHECK(is_bad || other_is_bad ? code != MPI_SUCCESS : code == MPI_SUCCESS || is_tree);
        CHECK(sum_over(both, 1) == 2);
    }
    MPI_Comm_free(&both), MPI_Comm_free(&half);
}

#define ALL_FAIL(call) fails_everywhere(call, MPI_COMM_NULL)

static void windows(void) {
    int cell = -1, *base;
    MPI_Win window;
    ALL_FAIL(MPI_Win_create(&cell, is_bad ? -1 : 4, 4, MPI_INFO_NULL, WORLD, &window));
    ALL_FAIL(MPI_Win_allocate(4, is_bad ? 0 : 4, MPI_INFO_NULL, WORLD, &base, &window));
    ALL_FAIL(MPI_Win_allocate_shared(4, 4, MPI_INFO_NULL, WORLD, is_bad ? NULL : &base, &window));
    ALL_FAIL(MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, is_bad ? NULL : &window));
    CHECK(!MPI_Win_create(&cell, 4, 4, MPI_INFO_NULL, WORLD, &window));
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    ALL_FAIL(MPI_Win_fence(is_bad ? -1 : 0, window));
    if (is_bad) MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window);
    ALL_FAIL(MPI_Win_free(&window));
    if (is_bad) MPI_Win_unlock(rank, window);
    CHECK(!MPI_Win_fence(0, window));
    MPI_Put(&rank, 1, MPI_INT, (rank + 1) % size, 0, 1, MPI_INT, window);
    CHECK(!MPI_Win_fence(0, window) && cell == (rank + size - 1) % size);
    CHECK(!MPI_Win_free(&window));
}

static void files(void) {
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, count = is_bad ? -1 : 1, got[4];
    MPI_File file;
    MPI_Request request;
    ALL_FAIL(MPI_File_open(WORLD, is_bad ? NULL : "one-bad-argument", mode, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_open(WORLD, "one-bad-argument", mode, MPI_INFO_NULL, &file));
    ALL_FAIL(MPI_File_set_size(file, is_bad ? -1 : 16));
    ALL_FAIL(MPI_File_set_view(file, 0, is_bad ? MPI_DATATYPE_NULL : MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    ALL_FAIL(MPI_File_write_all(file, &rank, count, MPI_INT, IGNORE));
    ALL_FAIL(MPI_File_write_ordered(file, &rank, count, MPI_INT, IGNORE));
    ALL_FAIL(MPI_File_read_at_all_begin(file, 0, got, count, MPI_INT));
    int code = MPI_File_iwrite_at_all(file, 0, &rank, count, MPI_INT, &request);
    ALL_FAIL(code ? code : MPI_Wait(&request, IGNORE));
    CHECK(!MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE) && !MPI_File_sync(file));
    CHECK(!MPI_File_read_all(file, got, 4, MPI_INT, IGNORE));
    CHECK(HOLDS(got, 0, 1, 2, 3));
    CHECK(!MPI_File_close(&file));
}

// The others have asked about a communicator's first call of a kind by the time that one rank makes it.
static void late_for_the_first_call(void) {
    MPI_Comm comm;
    MPI_Request request;
    int sum, one = 1;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) usleep(600000), MPI_Iprobe(1, 0, comm, &sum, IGNORE);
    MPI_Scan_init(&one, &sum, 1, MPI_INT, MPI_SUM, comm, MPI_INFO_NULL, &request);
    if (rank == 0) usleep(900000);
    CHECK(!MPI_Start(&request) && !MPI_Wait(&request, IGNORE) && sum == rank + 1);
    MPI_Request_free(&request), MPI_Comm_free(&comm);
}

int main(void) {
    start(4);
    return_errors(WORLD);
    late_for_the_first_call();
    for (int bad = 0; bad < size; bad++) {
        is_bad = rank == bad;
        constructors(), windows(), files();
        if (bad >= 2) two_groups();
    }
    return MPI_Finalize();
}
