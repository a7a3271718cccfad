// usage: neighbors SEED ROUNDS BITS
// Neighbourhood all-to-alls in all three forms on random graphs, which have edges twice and to a rank
// itself. Blocks have fewer than 2^BITS numbers.
#include "../cases/check.h"
#include "../random.h"

enum { MOST_EDGES = 40, CALLS = 30 };
typedef struct { int degree, ranks[MOST_EDGES], edges[MOST_EDGES], counts[MOST_EDGES], places[MOST_EDGES], len, *data; } Side;

static void link_to(Side *side, int other, int edge) { side->ranks[side->degree] = other, side->edges[side->degree++] = edge; }

static void lay_out(Side *side, const int *counts) {
    side->len = 0;
    for (int at = 0; at < side->degree; at++) side->places[at] = side->len, side->len += side->counts[at] = counts[side->edges[at]];
    side->data = malloc((side->len + 1) * sizeof(int));
}

#define EACH_NUMBER(side) \
    for (int at = 0; at < (side).degree; at++) \
        for (int i = 0, *it = (side).data + (side).places[at], value; value = stamp + 1000 * (side).edges[at] + i, i < (side).counts[at]; i++, it++)

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc == 4);
    random_state = mix(atoi(argv[1]));
    for (int round = 0, stamp = 0; round < atoi(argv[2]); round++) {
        Side out = {0}, in = {0};
        int edges = below(MOST_EDGES), counts[MOST_EDGES];
        for (int edge = 0; edge < edges; edge++) {
            int from = below(size), to = below(size);
            if (from == rank) link_to(&out, to, edge);
            if (to == rank) link_to(&in, from, edge);
        }
        MPI_Comm graph;
        MPI_Dist_graph_create_adjacent(WORLD, in.degree, in.ranks, MPI_UNWEIGHTED, out.degree, out.ranks, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
        for (int call = 0; call < CALLS; call++) {
            int form = below(3), starts = form == 2 ? 1 + below(25) : 1, bits = 1 + below(atoi(argv[3]));
            for (int edge = 0; edge < edges; edge++) counts[edge] = any_scale(bits);
            lay_out(&out, counts), lay_out(&in, counts);
            MPI_Request request = MPI_REQUEST_NULL;
#define ARGUMENTS out.data, out.counts, out.places, MPI_INT, in.data, in.counts, in.places, MPI_INT, graph
            if (form == 2) MPI_Neighbor_alltoallv_init(ARGUMENTS, MPI_INFO_NULL, &request);
            for (; starts > 0; starts--, stamp++) {
                EACH_NUMBER(out) *it = value;
                if (form == 0) MPI_Neighbor_alltoallv(ARGUMENTS);
                if (form == 1) MPI_Ineighbor_alltoallv(ARGUMENTS, &request);
                if (form == 2) MPI_Start(&request);
                MPI_Wait(&request, MPI_STATUS_IGNORE);
                EACH_NUMBER(in) CHECK(*it == value);
            }
            if (form == 2) MPI_Request_free(&request);
            free(out.data), free(in.data);
        }
        MPI_Comm_free(&graph);
    }
    return MPI_Finalize();
}
