// ranks: 3
// Every collective gives its result in all six forms: blocking, non-blocking and persistent, each
// with plain and with large counts.
#include "library.h"

enum { RANKS = 3, UNSET = -1 };
static int data[RANKS], room[RANKS];
static MPI_Request request;
static MPI_Comm ring;

// The arrays of the two widths. Displacements turn the order of the blocks around.
static const int ones[] = {1, 1, 1}, turned[] = {2, 1, 0}, in_bytes[] = {8, 4, 0};
static const MPI_Count ones_c[] = {1, 1, 1};
static const MPI_Aint turned_c[] = {2, 1, 0}, in_bytes_c[] = {8, 4, 0};
static const MPI_Datatype ints[] = {MPI_INT, MPI_INT, MPI_INT};

// Element i of rank r.
static int of(int r, int i) { return 10 * (r + 1) + i; }

static void prepare(void) {
    for (int i = 0; i < RANKS; i++) data[i] = of(rank, i), room[i] = UNSET;
}

#define FORMS(Name, name, result, ...)                                                   \
    prepare(), MPI_##Name(__VA_ARGS__);                                                  \
    CHECK(result);                                                                       \
    prepare(), MPI_I##name(__VA_ARGS__, &request), MPI_Wait(&request, IGNORE);           \
    CHECK(result)
#define PERSISTENT(Name, result, ...)                                                    \
    MPI_##Name(__VA_ARGS__, MPI_INFO_NULL, &request);                                    \
    for (int turn = 0; turn < 2; turn++) {                                               \
        prepare(), MPI_Start(&request), MPI_Wait(&request, IGNORE);                      \
        CHECK(result);                                                                   \
    }                                                                                    \
    MPI_Request_free(&request)
// `ARGUMENTS` takes the suffix of the arrays' width.
#define TRY(Name, name, ARGUMENTS, result)                                               \
    FORMS(Name, name, result, ARGUMENTS());                                              \
    FORMS(Name##_c, name##_c, result, ARGUMENTS(_c));                                    \
    PERSISTENT(Name##_init, result, ARGUMENTS());                                        \
    PERSISTENT(Name##_init_c, result, ARGUMENTS(_c))

#define ONE(buffer) buffer, 1, MPI_INT
#define EACH(buffer, c) buffer, ones##c, turned##c, MPI_INT
#define TYPED(buffer, c) buffer, ones##c, in_bytes##c, ints

static void movement(void) {
    const int root = 1, at_root = rank == root, far = 2 - rank;
#define BCAST(c) ONE(data), root, WORLD
    TRY(Bcast, bcast, BCAST, HOLDS(data, of(root, 0), of(rank, 1)));
#define ROOTED(c) ONE(data), ONE(room), root, WORLD
    TRY(Gather, gather, ROOTED, at_root ? HOLDS(room, 10, 20, 30) : room[0] == UNSET);
    TRY(Scatter, scatter, ROOTED, HOLDS(room, of(root, rank), UNSET));
#define GATHERV(c) ONE(data), EACH(room, c), root, WORLD
    TRY(Gatherv, gatherv, GATHERV, at_root ? HOLDS(room, 30, 20, 10) : room[0] == UNSET);
#define SCATTERV(c) EACH(data, c), ONE(room), root, WORLD
    TRY(Scatterv, scatterv, SCATTERV, HOLDS(room, of(root, far), UNSET));
#define ALL(c) ONE(data), ONE(room), WORLD
    TRY(Allgather, allgather, ALL, HOLDS(room, 10, 20, 30));
    TRY(Alltoall, alltoall, ALL, HOLDS(room, of(0, rank), of(1, rank), of(2, rank)));
#define ALLGATHERV(c) ONE(data), EACH(room, c), WORLD
    TRY(Allgatherv, allgatherv, ALLGATHERV, HOLDS(room, 30, 20, 10));
#define ALLTOALLV(c) EACH(data, c), EACH(room, c), WORLD
    TRY(Alltoallv, alltoallv, ALLTOALLV, HOLDS(room, of(2, far), of(1, far), of(0, far)));
#define ALLTOALLW(c) TYPED(data, c), TYPED(room, c), WORLD
    TRY(Alltoallw, alltoallw, ALLTOALLW, HOLDS(room, of(2, far), of(1, far), of(0, far)));
    MPI_Aint addresses[RANKS];
    for (int i = 0; i < RANKS; i++) MPI_Get_address(&data[i], &addresses[i]);
    prepare(), MPI_Alltoallw_c(MPI_BOTTOM, ones_c, addresses, ints, TYPED(room, _c), WORLD);
    CHECK(HOLDS(room, of(2, rank), of(1, rank), of(0, rank)));
}

static void reductions(void) {
    const int sums[] = {10, 30, 60};
#define REDUCE(c) data, room, 2, MPI_INT, MPI_SUM, 1, WORLD
    TRY(Reduce, reduce, REDUCE, rank == 1 ? HOLDS(room, 60, 63, UNSET) : room[0] == UNSET);
#define SUM(c) data, room, 1, MPI_INT, MPI_SUM, WORLD
    TRY(Allreduce, allreduce, SUM, HOLDS(room, 60, UNSET));
    TRY(Scan, scan, SUM, HOLDS(room, sums[rank], UNSET));
    TRY(Exscan, exscan, SUM, rank == 0 || HOLDS(room, sums[rank - 1], UNSET));
    TRY(Reduce_scatter_block, reduce_scatter_block, SUM, HOLDS(room, 60 + 3 * rank, UNSET));
#define SCATTERED(c) data, room, ones##c, MPI_INT, MPI_SUM, WORLD
    TRY(Reduce_scatter, reduce_scatter, SCATTERED, HOLDS(room, 60 + 3 * rank, UNSET));
}

static void neighbors(void) {
    const int left = (rank + 2) % RANKS, right = (rank + 1) % RANKS;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
#define NEAR(c) ONE(data), ONE(room), ring
    TRY(Neighbor_allgather, neighbor_allgather, NEAR, HOLDS(room, of(left, 0), of(right, 0), UNSET));
    TRY(Neighbor_alltoall, neighbor_alltoall, NEAR, HOLDS(room, of(left, 1), of(right, 0), UNSET));
#define NEAR_GATHERV(c) ONE(data), EACH(room, c), ring
    TRY(Neighbor_allgatherv, neighbor_allgatherv, NEAR_GATHERV, HOLDS(room, UNSET, of(right, 0), of(left, 0)));
#define NEAR_V(c) EACH(data, c), EACH(room, c), ring
    TRY(Neighbor_alltoallv, neighbor_alltoallv, NEAR_V, HOLDS(room, UNSET, of(right, 2), of(left, 1)));
#define NEAR_W(c) data, ones##c, in_bytes_c, ints, room, ones##c, in_bytes_c, ints, ring
    TRY(Neighbor_alltoallw, neighbor_alltoallw, NEAR_W, HOLDS(room, UNSET, of(right, 2), of(left, 1)));
}

// Rank 0 joins only once it has heard that rank 1's barrier is still pending.
static void barriers(void) {
    for (int persistent = 0, done; persistent < 2; persistent++) {
        if (persistent) MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
        if (rank == 0) MPI_Recv(ONE(&done), 1, 0, WORLD, IGNORE);
        persistent ? MPI_Start(&request) : MPI_Ibarrier(WORLD, &request);
        if (rank == 1) MPI_Test(&request, &done, IGNORE), MPI_Send(ONE(&done), 0, 0, WORLD);
        CHECK((rank == 2 || !done) && !MPI_Wait(&request, IGNORE));
    }
    MPI_Request_free(&request);
}

static void subtract(void *in, void *inout, MPI_Count *count, MPI_Datatype *type) {
    for (int i = 0; i < *count; i++) ((int *)inout)[i] -= ((int *)in)[i];
}

static void local(void) {
    MPI_Op op;
    int commutes, values[] = {10, 20};
    MPI_Op_create_c(subtract, 0, &op);
    MPI_Reduce_local_c((int[]){1, 2}, values, 2, MPI_INT, op);
    CHECK(HOLDS(values, 9, 18) && !MPI_Op_commutative(op, &commutes) && !commutes);
}

int main(void) {
    start(RANKS);
    movement();
    reductions();
    neighbors();
    barriers();
    local();
    return MPI_Finalize();
}
