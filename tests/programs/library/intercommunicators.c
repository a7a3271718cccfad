// ranks: 5
// Messages and collectives pass between the even ranks and the odd ones.
#include "library.h"

static MPI_Comm inter;
static int odd, me, here, there;

static int remote(int index) { return 2 * index + !odd; }

static void rooted_collectives(void) {
    // The root is the last of the even ranks.
    int root = odd ? 2 : me == 2 ? MPI_ROOT : MPI_PROC_NULL, value = rank, all[2] = {0};
    MPI_Bcast(&value, 1, MPI_INT, root, inter);
    CHECK(value == (odd ? 4 : rank));
    MPI_Gather(&rank, 1, MPI_INT, all, 1, MPI_INT, root, inter);
    CHECK(root == MPI_ROOT ? HOLDS(all, 1, 3) : HOLDS(all, 0, 0));
    MPI_Scatterv(all, (int[]){1, 1}, (int[]){1, 0}, MPI_INT, &value, 1, MPI_INT, root, inter);
    CHECK(value == (odd ? 4 - rank : rank));
    value = -1;
    MPI_Reduce((int[]){10 * rank}, &value, 1, MPI_INT, MPI_SUM, root, inter);
    CHECK(value == (root == MPI_ROOT ? 40 : -1));
}

static void unrooted_collectives(void) {
    int out[6], in[3];
    MPI_Request request;
    MPI_Barrier(inter);
    CHECK(sum_over(inter, rank) == (odd ? 6 : 4));
    MPI_Iallgather(&rank, 1, MPI_INT, in, 1, MPI_INT, inter, &request);
    MPI_Wait(&request, IGNORE);
    for (int i = 0; i < there; i++) CHECK(in[i] == remote(i));
    for (int i = 0; i < 6; i++) out[i] = 10 * rank + i;
    MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, inter);
    for (int i = 0; i < there; i++) CHECK(in[i] == 10 * remote(i) + me);
    int each = 6 / here;
    MPI_Reduce_scatter_block(out, in, each, MPI_INT, MPI_SUM, inter);
    for (int i = 0; i < each; i++) CHECK(in[i] == (odd ? 60 : 40) + there * (me * each + i));
}

static void derived_communicators(void) {
    MPI_Comm copy, pair, merged;
    MPI_Comm_dup(inter, &copy);
    CHECK(sum_over(copy, 1) == there);
    MPI_Comm_split(inter, me, 0, &pair);
    CHECK(rank == 4 ? pair == MPI_COMM_NULL : sum_over(pair, rank) == (rank ^ 1));
    MPI_Intercomm_merge(inter, !odd, &merged);
    CHECK(rank_in(merged) == (odd ? me : 2 + me) && sum_over(merged, rank) == 10);
    MPI_Intercomm_merge(inter, 0, &merged);
    CHECK(sum_over(merged, 1 << rank_in(merged)) == 31);
}

int main(void) {
    start(5);
    MPI_Comm half;
    int flag, got;
    odd = rank % 2;
    MPI_Comm_split(WORLD, odd, 0, &half);
    MPI_Intercomm_create(half, 1, rank / 2 == 1 ? WORLD : MPI_COMM_NULL, 3 - odd, 0, &inter);
    me = rank_in(inter), here = size_of(inter);
    MPI_Comm_remote_size(inter, &there);
    MPI_Comm_test_inter(inter, &flag);
    CHECK(flag && me == rank / 2 && here == 3 - odd && there == 2 + odd);
    if (rank < 4) {
        MPI_Status status;
        MPI_Sendrecv(&rank, 1, MPI_INT, 1 - me, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE, 0, inter,
                     &status);
        CHECK(status.MPI_SOURCE == 1 - me && got == remote(1 - me));
    }
    rooted_collectives();
    unrooted_collectives();
    derived_communicators();
    return_errors(inter);
    FAILS(COMM, MPI_Scan(&rank, &got, 1, MPI_INT, MPI_SUM, inter));
    FAILS(BUFFER, MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, inter));
    return MPI_Finalize();
}
