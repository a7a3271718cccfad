// What each call gives once rank 3 of 4 has died. With an argument, nobody dies.
#include "../library/library.h"
#include <mpi-ext.h>
#include <signal.h>

#define RAISES(class, call) CHECK(class_of(call) == MPIX_ERR_##class)

static int only_member(MPI_Group group) {
    MPI_Group world;
    int count, found = -1;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_size(group, &count);
    if (count == 1) MPI_Group_translate_ranks(group, 1, (int[]){0}, world, &found);
    return found;
}

static MPI_Comm agree_and_shrink(MPI_Comm comm, int left) {
    MPI_Request requests[2];
    MPI_Comm survivors;
    int flag = ~(1 << rank);
    MPIX_Comm_iagree(comm, &flag, &requests[0]);
    MPIX_Comm_ishrink(comm, &survivors, &requests[1]);
    CHECK(!MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));
    CHECK(flag == ~((1 << left) - 1) && sum_over(survivors, 1) == left && rank_in(survivors) == rank);
    return survivors;
}

// Agreements are not ordered with other collectives, and between groups each hears the other.
static void out_of_turn(void) {
    MPI_Request request;
    MPI_Comm half, across;
    int flag = ~(1 << rank);
    if (rank % 2) MPIX_Comm_iagree(WORLD, &flag, &request);
    MPI_Comm_split(WORLD, rank == 1, rank, &half);
    if (rank % 2 == 0) MPIX_Comm_iagree(WORLD, &flag, &request);
    CHECK(!MPI_Wait(&request, IGNORE) && flag == ~15);
    MPI_Intercomm_create(half, 0, WORLD, rank != 1, 0, &across);
    flag = ~(1 << rank);
    CHECK(!MPIX_Comm_agree(across, &flag) && flag == (rank == 1 ? ~13 : ~2));
}

static void revocation(MPI_Comm comm) {
    int value = 0, flag;
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK(!flag);
    MPIX_Comm_agree(comm, &flag);
    if (rank == 0) MPIX_Comm_revoke(comm);
    if (rank == 1) RAISES(REVOKED, MPI_Recv(&value, 1, MPI_INT, 2, 0, comm, IGNORE));
    if (rank == 2) RAISES(REVOKED, MPI_Ssend(&value, 1, MPI_INT, 1, 9, comm));
    RAISES(REVOKED, MPI_Barrier(comm));
    RAISES(REVOKED, MPI_Send(&value, 1, MPI_INT, 0, 0, comm));
    RAISES(REVOKED, MPI_Probe(MPI_ANY_SOURCE, 0, comm, IGNORE));
    MPIX_Comm_is_revoked(comm, &flag);
    CHECK(flag);
}

// A process that is spawned in place of the dead one dies too.
static void replacement(char *program, MPI_Comm parents) {
    MPI_Comm child;
    int value;
    CHECK(!MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, parents, &child, MPI_ERRCODES_IGNORE));
    CHECK(!MPI_Send(&rank, 1, MPI_INT, 0, 0, child));
    RAISES(PROC_FAILED, MPI_Recv(&value, 1, MPI_INT, 0, 0, child, IGNORE));
}

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Group group;
    MPI_Request wildcard;
    int value = 0, flag = 1;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        for (int from = 0; from < 3; from++) MPI_Recv(&value, 1, MPI_INT, from, 0, parent, IGNORE);
        raise(SIGKILL);
    }
    return_errors(WORLD);
    if (argc > 1) {
        out_of_turn();
        FAILS(UNSUPPORTED_OPERATION, MPIX_Comm_revoke(agree_and_shrink(WORLD, 4)));
        MPIX_Comm_get_failed(WORLD, &group);
        CHECK(group == MPI_GROUP_EMPTY);
        return MPI_Finalize();
    }
    if (rank == 3) raise(SIGKILL);
    MPI_Irecv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, &wildcard);
    RAISES(PROC_FAILED_PENDING, MPI_Wait(&wildcard, IGNORE));
    RAISES(PROC_FAILED_PENDING, MPI_Test(&wildcard, &flag, IGNORE));
    RAISES(PROC_FAILED, MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 2, WORLD, IGNORE));
    RAISES(PROC_FAILED, MPI_Probe(MPI_ANY_SOURCE, 2, WORLD, IGNORE));
    RAISES(PROC_FAILED, MPI_Recv(&value, 1, MPI_INT, 3, 0, WORLD, IGNORE));
    RAISES(PROC_FAILED, MPI_Ssend(&value, 1, MPI_INT, 3, 0, WORLD));
    RAISES(PROC_FAILED, MPI_Barrier(WORLD));
    RAISES(PROC_FAILED, MPIX_Comm_agree(WORLD, &flag));

    MPIX_Comm_get_failed(WORLD, &group);
    CHECK(only_member(group) == 3);
    MPIX_Comm_ack_failed(WORLD, 0, &flag);
    CHECK(flag == 0);
    MPIX_Comm_failure_ack(WORLD);
    MPIX_Comm_failure_get_acked(WORLD, &group);
    CHECK(only_member(group) == 3);
    MPI_Send(&rank, 1, MPI_INT, (rank + 1) % 3, 1, WORLD);
    CHECK(!MPI_Wait(&wildcard, IGNORE) && value == (rank + 2) % 3);

    MPI_Comm survivors = agree_and_shrink(WORLD, 3);
    revocation(survivors);
    replacement(argv[0], agree_and_shrink(survivors, 3));
    return MPI_Finalize();
}
