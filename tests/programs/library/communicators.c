// ranks: 5
// Every way to make an intra-communicator gives the right ranks, and traffic of its own.
#include "library.h"

static int compared(MPI_Comm first, MPI_Comm second) {
    int result;
    MPI_Comm_compare(first, second, &result);
    return result;
}

static int from_the_left(MPI_Comm comm) {
    int me = rank_in(comm), count = size_of(comm), got;
    MPI_Sendrecv(&rank, 1, MPI_INT, (me + 1) % count, 0, &got, 1, MPI_INT, MPI_ANY_SOURCE,
                 MPI_ANY_TAG, comm, IGNORE);
    return got;
}

static void splits_follow_colors_and_keys(void) {
    MPI_Comm half, reversed, host;
    MPI_Comm_split(WORLD, rank == 4 ? MPI_UNDEFINED : rank % 2, -rank, &half);
    CHECK((half == MPI_COMM_NULL) == (rank == 4));
    if (rank < 4) CHECK(rank_in(half) == 1 - rank / 2 && from_the_left(half) == (rank ^ 2));
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    CHECK(compared(WORLD, reversed) == MPI_SIMILAR && from_the_left(reversed) == (rank + 1) % 5);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    char own[MPI_MAX_PROCESSOR_NAME] = "", names[5][MPI_MAX_PROCESSOR_NAME];
    int len, neighbours = 0, host_size;
    MPI_Get_processor_name(own, &len);
    MPI_Allgather(own, sizeof own, MPI_CHAR, names, sizeof own, MPI_CHAR, WORLD);
    for (int other = 0; other < 5; other++) neighbours += !strcmp(own, names[other]);
    MPI_Comm_size(host, &host_size);
    CHECK(host_size == neighbours);
    CHECK(compared(WORLD, host) == (neighbours == 5 ? MPI_CONGRUENT : MPI_UNEQUAL));
    CHECK(compared(host, host) == MPI_IDENT);
    CHECK(compared(WORLD, MPI_COMM_SELF) == MPI_UNEQUAL);
}

static void groups_of_every_size_make_communicators(void) {
    MPI_Group world, group;
    MPI_Comm made[2];
    int order[] = {3, 0, 4, 1, 2};
    MPI_Comm_group(WORLD, &world);
    for (int count = 0, sum = 0; count <= 5; sum += order[count++ % 5]) {
        int me;
        MPI_Group_incl(world, count, order, &group);
        MPI_Group_rank(group, &me);
        MPI_Comm_create(WORLD, group, &made[0]);
        if (me == MPI_UNDEFINED) {
            CHECK(made[0] == MPI_COMM_NULL);
            continue;
        }
        // These are kept, so that the ranks come to differ in which contexts are free.
        MPI_Comm_create_group(WORLD, group, 7, &made[1]);
        for (int i = 0; i < 2; i++) {
            CHECK(rank_in(made[i]) == me && sum_over(made[i], rank) == sum);
            CHECK(from_the_left(made[i]) == order[(me + count - 1) % count]);
        }
    }
}

static void a_pending_receive_keeps_its_context(void) {
    MPI_Comm old, fresh;
    MPI_Request request;
    int stray = -1, flag;
    MPI_Comm_dup(WORLD, &old);
    MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, old, &request);
    MPI_Comm_free(&old);
    MPI_Comm_dup(WORLD, &fresh);
    CHECK(old == MPI_COMM_NULL && from_the_left(fresh) == (rank + 4) % 5);
    MPI_Test(&request, &flag, IGNORE);
    CHECK(!flag);
    MPI_Cancel(&request);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_disconnect(&fresh);
}

static void names_and_hints_are_not_inherited(void) {
    MPI_Comm named, copy;
    MPI_Info info;
    char text[MPI_MAX_OBJECT_NAME];
    int len, flag;
    MPI_Comm_get_name(WORLD, text, &len);
    CHECK(strcmp(text, "MPI_COMM_WORLD") == 0 && len == 14);
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(WORLD, info, &named);
    MPI_Comm_set_name(named, " solver  ");
    MPI_Comm_dup(named, &copy);
    for (int is_copy = 0; is_copy < 2; is_copy++) {
        MPI_Comm_get_name(is_copy ? copy : named, text, &len);
        CHECK(strcmp(text, is_copy ? "" : " solver") == 0);
        MPI_Comm_get_info(is_copy ? copy : named, &info);
        MPI_Info_get(info, "mpi_assert_no_any_tag", 5, text, &flag);
        CHECK(flag && strcmp(text, is_copy ? "false" : "true") == 0);
    }
}

int main(void) {
    start(5);
    splits_follow_colors_and_keys();
    groups_of_every_size_make_communicators();
    a_pending_receive_keeps_its_context();
    names_and_hints_are_not_inherited();
    return MPI_Finalize();
}
