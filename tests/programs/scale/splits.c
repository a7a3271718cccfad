// ranks: 7
// Random splits and copies, while each rank holds other contexts than the rest.
#include "../library/library.h"
#include "../random.h"

enum { MOST = 64, ROUNDS = 150, KEPT = 5 };

static void check_members(MPI_Comm comm, const int *colors, const int *keys) {
    int members[MOST], count = 0;
    MPI_Allgather(&rank, 1, MPI_INT, members, 1, MPI_INT, comm);
    for (int other = 0; other < size; other++) count += colors[other] == colors[rank];
    CHECK(size_of(comm) == count && members[rank_in(comm)] == rank);
    for (int at = 0; at < count; at++) {
        int this = members[at], last = members[at ? at - 1 : 0];
        CHECK(colors[this] == colors[rank]);
        CHECK(!at || keys[last] < keys[this] || (keys[last] == keys[this] && last < this));
    }
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(size <= MOST);
    random_state = mix(1);
    MPI_Comm kept[KEPT], copy;
    for (int at = 0; at < KEPT; at++) kept[at] = MPI_COMM_NULL;
    for (int round = 0; round < ROUNDS; round++) {
        int colors[MOST], keys[MOST], by = 1 + below(4), coloring = below(4), keying = below(4);
        for (int other = 0; other < size; other++) {
            colors[other] = (int[]){other / by, other % by, below(3), below(2) ? 5 : MPI_UNDEFINED}[coloring];
            keys[other] = (int[]){0, other, -other, below(5) - 2}[keying];
        }
        MPI_Comm *comm = &kept[below(KEPT)];
        if (*comm != MPI_COMM_NULL) MPI_Comm_free(comm);
        MPI_Request request;
        MPI_Comm_idup(WORLD, &copy, &request);
        MPI_Comm_split(WORLD, colors[rank], keys[rank], comm);
        MPI_Wait(&request, IGNORE);
        CHECK(sum_over(copy, 1) == size && rank_in(copy) == rank);
        MPI_Comm_free(&copy);
        CHECK((*comm == MPI_COMM_NULL) == (colors[rank] == MPI_UNDEFINED));
        if (*comm == MPI_COMM_NULL) continue;
        MPI_Comm_dup(*comm, &copy);
        check_members(*comm, colors, keys), check_members(copy, colors, keys);
        MPI_Comm_free(&copy);
    }
    return MPI_Finalize();
}
