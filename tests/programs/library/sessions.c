// ranks: 4
// Sessions come and go before, during and after the world model, and make communicators.
#include "library.h"

static MPI_Session begin(void) {
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    return session;
}

static MPI_Comm comm_of(MPI_Session session, const char *set) {
    MPI_Group group;
    MPI_Comm comm;
    CHECK(!MPI_Group_from_session_pset(session, set, &group));
    CHECK(!MPI_Comm_create_from_group(group, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm));
    MPI_Group_free(&group);
    return comm;
}

static void use_and_end(MPI_Session session) {
    MPI_Comm comm = comm_of(session, "mpi://WORLD");
    rank = rank_in(comm), size = size_of(comm);
    CHECK(size == 4 && sum_over(comm, rank) == 6);
    MPI_Comm_free(&comm);
    CHECK(!MPI_Session_finalize(&session) && session == MPI_SESSION_NULL);
}

static void process_sets(void) {
    MPI_Session session;
    MPI_Info info;
    int count, len;
    char name[MPI_MAX_PSET_NAME_LEN], text[16];
    MPI_Session_init(INFO("thread_level", "MPI_THREAD_FUNNELED"), MPI_ERRORS_RETURN, &session);
    CHECK(!MPI_Session_get_info(session, &info) && has_hint(info, "thread_level", "MPI_THREAD_FUNNELED"));
    CHECK(!MPI_Session_get_num_psets(session, MPI_INFO_NULL, &count) && count >= 2);
    for (int n = 0; n < count; n++) {
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, (len = 0, &len), NULL);
        MPI_Session_get_nth_pset(session, MPI_INFO_NULL, n, &len, name);
        MPI_Comm comm = comm_of(session, name);
        sprintf(text, "%d", sum_over(comm, 1));
        MPI_Session_get_pset_info(session, name, &info);
        CHECK(len == (int)strlen(name) + 1 && has_hint(info, "mpi_size", text));
        CHECK(strcmp(name, "mpi://SELF") || size_of(comm) == 1);
        MPI_Comm_free(&comm);
    }
    FAILS(ARG, MPI_Session_get_nth_pset(session, MPI_INFO_NULL, count, &len, name));
    MPI_Session_finalize(&session);
}

// Rank 0 faces the others, of whom only the leader knows the far group.
static void between_groups(MPI_Session session) {
    MPI_Group all, groups[2];
    MPI_Comm inter, none;
    int side = rank > 0, leads = rank == 0 || rank == 2, got[3];
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_incl(all, 1, (int[]){0}, &groups[0]);
    MPI_Group_incl(all, 3, (int[]){3, 2, 1}, &groups[1]);
    CHECK(!MPI_Intercomm_create_from_groups(groups[side], side, leads ? groups[!side] : MPI_GROUP_NULL, !side,
                                            "pair", MPI_INFO_NULL, MPI_ERRORS_RETURN, &inter));
    MPI_Allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, inter);
    CHECK(side ? got[0] == 0 : HOLDS(got, 3, 2, 1));
    FAILS(GROUP, MPI_Comm_create_from_group(groups[!side], "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &none));
    CHECK(!MPI_Comm_create_from_group(MPI_GROUP_EMPTY, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &none));
    CHECK(none == MPI_COMM_NULL);
    MPI_Comm_free(&inter);
}

// A session's buffer serves its communicators and their offspring, and no others.
static void buffers(MPI_Session session, MPI_Session other) {
    static int data[LONG], room[LONG];
    static char buffer[sizeof data + MPI_BSEND_OVERHEAD];
    MPI_Comm parent = comm_of(session, "mpi://SELF"), stranger = comm_of(other, "mpi://SELF"), child;
    MPI_Request request;
    MPI_Count large;
    void *address;
    int bytes, done;
    MPI_Comm_dup(parent, &child);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    FAILS(BUFFER, MPI_Bsend(data, LONG, MPI_INT, 0, 0, stranger));
    data[LONG - 1] = 7;
    CHECK(!MPI_Bsend(data, LONG, MPI_INT, 0, 0, child));
    MPI_Session_iflush_buffer(session, &request);
    MPI_Recv(room, LONG, MPI_INT, 0, 0, child, IGNORE);
    CHECK(!MPI_Session_flush_buffer(session) && !MPI_Wait(&request, IGNORE) && room[LONG - 1] == 7);
    CHECK(!MPI_Session_detach_buffer(session, &address, &bytes) && address == buffer && bytes == sizeof buffer);
    MPI_Session_attach_buffer_c(session, MPI_BUFFER_AUTOMATIC, 0);
    CHECK(!MPI_Session_detach_buffer_c(session, &address, &large) && address == MPI_BUFFER_AUTOMATIC);
    CHECK(!MPI_Initialized(&done) && !done);
}

int main(void) {
    int flag;
    use_and_end(begin());
    process_sets();
    MPI_Session first = begin(), second = begin();
    between_groups(first);
    buffers(first, second);
    use_and_end(first);

    start(4);
    use_and_end(begin());
    MPI_Comm survivor = comm_of(second, "mpi://WORLD");
    CHECK(sum_over(WORLD, 1) == 4);
    MPI_Finalize();
    CHECK(!MPI_Finalized(&flag) && flag && sum_over(survivor, 1) == 4);
    use_and_end(second);
    use_and_end(begin());
    return 0;
}
