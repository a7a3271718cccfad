// ranks: 7
// Grids and graphs know their neighbours, and neighbourhood collectives reach them.
#include "library.h"

static void shapes_are_as_even_as_can_be(void) {
    int two[2] = {0}, three[3] = {0}, partly[3] = {0, 5, 0}, prime[3] = {0}, big[4] = {0};
    MPI_Dims_create(72, 2, two);
    MPI_Dims_create(360, 3, three);
    MPI_Dims_create(30, 3, partly);
    MPI_Dims_create(7, 3, prime);
    MPI_Dims_create(1 << 30, 4, big);
    CHECK(HOLDS(two, 9, 8) && HOLDS(three, 10, 6, 6) && HOLDS(partly, 3, 5, 2));
    CHECK(HOLDS(prime, 7, 1, 1) && HOLDS(big, 256, 256, 128, 128));
    int tied[4] = {0};
    MPI_Dims_create(5616, 4, tied);
    CHECK(HOLDS(tied, 13, 9, 8, 6));
    FAILS(DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
}

static void grid(void) {
    MPI_Comm cart, copy, row;
    int kind, dims[2], periods[2], coords[2], below, above, found;
    MPI_Cart_create(WORLD, 2, (int[]){2, 3}, (int[]){1, 0}, 1, &cart);
    CHECK((cart == MPI_COMM_NULL) == (rank == 6));
    if (rank == 6) return;
    MPI_Comm_dup(cart, &copy);
    MPI_Topo_test(copy, &kind);
    MPI_Cart_get(copy, 2, dims, periods, coords);
    CHECK(kind == MPI_CART && HOLDS(dims, 2, 3) && HOLDS(periods, 1, 0));
    CHECK(HOLDS(coords, rank / 3, rank % 3));
    MPI_Cart_rank(cart, (int[]){-1, 2}, &found);
    MPI_Cart_coords(cart, 4, 2, coords);
    CHECK(found == 5 && HOLDS(coords, 1, 1));
    MPI_Cart_shift(cart, 1, 1, &below, &above);
    CHECK(below == (rank % 3 ? rank - 1 : MPI_PROC_NULL));
    CHECK(above == (rank % 3 < 2 ? rank + 1 : MPI_PROC_NULL));
    MPI_Cart_sub(cart, (int[]){0, 1}, &row);
    CHECK(rank_in(row) == rank % 3 && sum_over(row, rank) == (rank < 3 ? 3 : 12));

    // Both neighbours in the ring of two are one rank, and its blocks must still cross over.
    int out[4], in[4] = {-1, -1, -1, -1}, across = (rank + 3) % 6;
    for (int i = 0; i < 4; i++) out[i] = 10 * rank + i;
    MPI_Neighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, cart);
    CHECK(HOLDS(in, 10 * across + 1, 10 * across, below < 0 ? -1 : 10 * below + 3,
                above < 0 ? -1 : 10 * above + 2));
    FAILS(ARG, MPI_Cart_rank(cart, (int[]){0, 3}, &found));
    FAILS(TOPOLOGY, MPI_Graphdims_get(cart, &below, &above));
}

static void star(void) {
    MPI_Comm graph;
    int count, neighbors[3], in[3];
    MPI_Graph_create(WORLD, 4, (int[]){3, 4, 5, 6}, (int[]){3, 1, 2, 0, 0, 0}, 0, &graph);
    if (rank >= 4) return;
    MPI_Graph_neighbors_count(graph, rank, &count);
    MPI_Graph_neighbors(graph, 0, 3, neighbors);
    CHECK(count == (rank ? 1 : 3) && HOLDS(neighbors, 3, 1, 2));
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, in, 1, MPI_INT, graph);
    CHECK(rank ? HOLDS(in, 0) : HOLDS(in, 3, 1, 2));
}

static void ring(int described_by_one_rank) {
    MPI_Comm graph;
    MPI_Request request;
    int left = (rank + 6) % 7, right = (rank + 1) % 7, seen[4], out, in;
    int all[] = {0, 1, 2, 3, 4, 5, 6}, next[] = {1, 2, 3, 4, 5, 6, 0};
    int ones[] = {1, 1, 1, 1, 1, 1, 1};
    if (described_by_one_rank)
        MPI_Dist_graph_create(WORLD, rank == 2 ? 7 : 0, all, ones, next,
                              rank == 2 ? all : MPI_WEIGHTS_EMPTY, MPI_INFO_NULL, 0, &graph);
    else
        MPI_Dist_graph_create_adjacent(WORLD, 1, &left, &left, 1, &right, &rank, MPI_INFO_NULL, 0,
                                       &graph);
    MPI_Dist_graph_neighbors_count(graph, &seen[0], &seen[1], &seen[2]);
    CHECK(HOLDS(seen, 1, 1, 1));
    MPI_Dist_graph_neighbors(graph, 1, &seen[0], &seen[1], 1, &seen[2], &seen[3]);
    CHECK(HOLDS(seen, left, left, right, rank));
    MPI_Aint zero = 0;
    MPI_Datatype type = MPI_INT;
    MPI_Neighbor_alltoallw_init(&out, ones, &zero, &type, &in, ones, &zero, &type, graph,
                                MPI_INFO_NULL, &request);
    for (int round = 0; round < 3; round++) {
        out = 10 * round + rank;
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
        CHECK(in == 10 * round + left);
    }
    MPI_Request_free(&request);
}

static void a_rank_with_no_neighbours_needs_no_buffers(void) {
    MPI_Comm alone;
    int none[1] = {0};
    MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 0, none, none, 0, none, none, MPI_INFO_NULL, 0, &alone);
    CHECK(MPI_Neighbor_alltoall(NULL, 1, MPI_INT, NULL, 1, MPI_INT, alone) == MPI_SUCCESS);
    CHECK(MPI_Neighbor_allgather(NULL, 1, MPI_INT, NULL, 1, MPI_INT, alone) == MPI_SUCCESS);
    MPI_Comm_free(&alone);
}

int main(void) {
    start(7);
    return_errors(WORLD);
    shapes_are_as_even_as_can_be();
    grid();
    star();
    ring(0);
    ring(1);
    MPI_Comm none = WORLD;
    FAILS(ARG, MPI_Cart_create(WORLD, 1, (int[]){8}, (int[]){0}, 0, &none));
    CHECK(none == MPI_COMM_NULL);
    FAILS(TOPOLOGY, MPI_Cartdim_get(WORLD, &size));
    a_rank_with_no_neighbours_needs_no_buffers();
    return MPI_Finalize();
}
