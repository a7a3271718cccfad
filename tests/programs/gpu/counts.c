// usage: counts ALLOCATIONS
// What buffers cost in calls of the driver and in memory, between two ranks.
#include "model.h"
#include "shapes.h"

enum { BLOCKS = 10000, LARGE = 3 << 20 };

#define QUERY "PointerGetAttribute"
#define AT_MOST(most, cost)                                                                \
    do {                                                                                   \
        long found = cost;                                                                 \
        if (found > (most)) fprintf(stderr, "rank %d: it is %ld\n", rank, found);          \
        CHECK(found <= (most));                                                            \
    } while (0)

static void pass(void *buffer, int count, MPI_Datatype type, MPI_Comm comm) {
    if (rank == 0) MPI_Send(buffer, count, type, 1, 0, comm);
    else MPI_Recv(buffer, count, type, 0, 0, comm, IGNORE);
}

static void host_buffers_cost_one_query_each(void) {
    static int data[LONG], sum[LONG];
    MPI_Request request;
    for (int len = 1; len <= LONG; len *= 64) {
        CHECK(COST("", pass(data, len, MPI_INT, WORLD)) == 1);
        CHECK(COST("", MPI_Allreduce(data, sum, len, MPI_INT, MPI_SUM, WORLD)) == 2);
        CHECK(COST("", MPI_Alltoall(data, len / 2 + len % 2, MPI_INT, sum, len / 2 + len % 2, MPI_INT, WORLD)) == 2);
        CHECK(COST("", MPI_Ibcast(data, len, MPI_INT, 0, WORLD, &request); MPI_Wait(&request, IGNORE)) == 1);
    }
    CHECK(COST("", pass(data, 0, MPI_INT, WORLD); MPI_Barrier(WORLD)) == 0);
    MPI_Recv_init(data, 1, MPI_INT, rank, 0, WORLD, &request);
    CHECK(COST("", MPI_Start(&request); MPI_Send(sum, 1, MPI_INT, rank, 0, WORLD); MPI_Wait(&request, IGNORE)) == 1);
    MPI_Request_free(&request);

    MPI_Comm asserted;
    MPI_Comm_dup_with_info(WORLD, INFO("mpi_assert_memory_alloc_kinds", "mpi,system"), &asserted);
    CHECK(COST("", pass(data, 1, MPI_INT, asserted); MPI_Allreduce(data, sum, 1, MPI_INT, MPI_SUM, asserted)) == 0);
    MPI_Comm_free(&asserted);
}

static void device_buffers_do_too(void *one, void *other) {
    for (int len = 1; len <= LARGE; len *= 128) {
        CHECK(COST(QUERY, pass(one, len, MPI_BYTE, WORLD)) == 1);
        CHECK(COST(QUERY, MPI_Allreduce(one, other, len, MPI_BYTE, MPI_BOR, WORLD)) == 2);
        CHECK(COST(QUERY, MPI_Allgather(one, len / 2 + 1, MPI_BYTE, other, len / 2 + 1, MPI_BYTE, WORLD)) == 2);
    }
}

static void blocks_cost_no_call_each(void) {
    for (enum Shape shape = STRIDED; shape < SHAPES; shape++) {
        // HIP has no kernel, and no copy goes backward.
        if (is_hip && shape == BACKWARD) continue;
        Shaped it = shaped(shape, BLOCKS);
        int most = shape == UNEVEN ? 15 : 10;
        refill(&it, shape, rank ? 0 : BLOCKS);
        // The first message sets up what all later ones use.
        pass(DATA(it), WORLD);
        AT_MOST(most, COST("", pass(DATA(it), WORLD)));
        CHECK(has_values(&it, shape, BLOCKS));
        AT_MOST(most, COST("", MPI_Bcast(DATA(it), 0, WORLD)));
        discard(&it);
    }
}

static void a_root_in_the_host_learns_to_broadcast_in_rising_order(void *buffer) {
    static int data[LARGE / sizeof(int)], got[LARGE / sizeof(int)];
    for (int round = 0; round < 2; round++) {
        for (size_t at = 0; at < LARGE / sizeof(int); at++) data[at] = at + round;
        long cost = COST("Memcpy", MPI_Bcast(rank ? buffer : data, LARGE, MPI_BYTE, 0, WORLD));
        if (round > 0) AT_MOST(LARGE / (128 << 10), cost);
        if (rank > 0) CHECK(!memcmp(copy(got, buffer, LARGE), data, LARGE));
        MPI_Barrier(WORLD);
    }
}

static void nothing_is_pinned_or_mapped_for_a_message(void *one, void *other) {
    const char *const SETTING_UP[] = {"Alloc", "Malloc", "Register", "Ipc", "Create", "Module"};
    long before[6];
    for (int round = 0; round < 6; round++) {
        for (int len = 1; len <= LARGE; len *= 8)
            pass(one, len, MPI_BYTE, WORLD), MPI_Allreduce(one, other, len, MPI_BYTE, MPI_BOR, WORLD);
        for (int n = 0; n < 6; n++) {
            // How many chunks are busy at once depends on timing, but has a bound.
            if (round > 0) AT_MOST(before[n] + 8, calls(SETTING_UP[n]));
            else before[n] = calls(SETTING_UP[n]);
        }
    }
}

static void long_messages_go_by_their_way(void *buffer, int shares_host) {
    long before = figure("host_bytes");
    figure("busy_streams");
    pass(buffer, LARGE, MPI_BYTE, WORLD);
    long through_host = figure("host_bytes") - before;
    AT_MOST(LARGE / 100, labs(through_host - (shares_host ? 0 : LARGE)));
    // One chunk is copied while another is on the wire.
    CHECK(shares_host || figure("busy_streams") >= 2);
}

static void memory_is_flat(int allocations) {
    long kib = 0, held = 0;
    for (int n = 0; n < allocations; n++) {
        int len = n % 64 ? 8 + n % 1000 : 100000;
        enum Memory kind = n % 3 ? DEVICE : POOL;
        int *buffer = allocate(kind, len);
        if (rank == 0) copy(buffer, &n, sizeof n);
        pass(buffer, len, MPI_BYTE, WORLD);
        CHECK(int_at(buffer) == n);
        release(kind, buffer);
        if (n % 64 == 0) MPI_Barrier(WORLD);
        if (n == allocations / 10) kib = peak_kib(), held = figure("held_bytes");
    }
    AT_MOST(1024, peak_kib() - kib);
    CHECK(figure("held_bytes") == held);
}

int main(int argc, char **argv) {
    start(2);
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    load_driver();
    pass(&argc, 1, MPI_INT, WORLD);
    host_buffers_cost_one_query_each();
    CHECK(figure("contexts") == 0 && figure("held_bytes") == 0);

    use_device(rank);
    void *one = allocate(DEVICE, LARGE + 2), *other = allocate(POOL, LARGE + 2);
    device_buffers_do_too(one, other);
    blocks_cost_no_call_each();
    a_root_in_the_host_learns_to_broadcast_in_rising_order(one);
    nothing_is_pinned_or_mapped_for_a_message(one, other);
    long_messages_go_by_their_way(other, size_of(host) == 2);
    memory_is_flat(atoi(argv[1]));
    CHECK(figure("contexts") == 1);
    return MPI_Finalize();
}
