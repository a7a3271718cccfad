// The ways in which sessions, MPI_Finalize and the end of a process can follow each other, on 4
// ranks. The first argument picks one, and the second names a file that does not exist yet.
#include "../library/library.h"
#include <signal.h>
#include <unistd.h>

static const char *chosen;
#define CASE(name) if (strcmp(chosen, #name) == 0)

static int data[LONG];
static MPI_Session session;

// Of the first `count` ranks, or null elsewhere.
static MPI_Comm comm_of_first(int count) {
    MPI_Group all, some;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_rank(all, &rank);
    MPI_Group_range_incl(all, 1, (int[][3]){{0, count - 1, 1}}, &some);
    if (rank < count) MPI_Comm_create_from_group(some, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&all), MPI_Group_free(&some);
    return comm;
}

static void exchange(MPI_Comm comm) {
    int count = size_of(comm), before = (rank + count - 1) % count;
    data[LONG - 1] = rank;
    MPI_Sendrecv_replace(data, LONG, MPI_INT, (rank + 1) % count, 0, before, 0, comm, IGNORE);
    CHECK(data[LONG - 1] == before);
    for (int round = 0; round < 20; round++) CHECK(sum_over(comm, 1) == count);
}

static void begin(void) { MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session); }

static void use_a_session(int count) {
    begin();
    MPI_Comm comm = comm_of_first(count);
    if (rank < count) exchange(comm), MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
}

static void use_the_world(int with_session) {
    MPI_Comm copies[3];
    start(4);
    // Each rank is left with other contexts free.
    for (int copy = 0; copy < 3; copy++) MPI_Comm_dup(WORLD, &copies[copy]);
    for (int copy = 0; copy < 3; copy++) MPI_Comm_free(&copies[(copy + rank) % 3]);
    exchange(WORLD);
    if (with_session && rank == 2) begin(), MPI_Session_finalize(&session);
    MPI_Finalize();
}

// Ranks 2 and 3 send to rank 0 and are gone by the time that it receives.
static void outlive_senders(void) {
    MPI_Request request;
    begin();
    MPI_Comm comm = comm_of_first(4);
    exchange(comm);
    if (rank == 2) for (int tag = 0; tag < 200; tag++) MPI_Send(&tag, 1, MPI_INT, 0, tag, comm);
    if (rank == 3) MPI_Isend(data, LONG, MPI_INT, 0, 0, comm, &request), MPI_Request_free(&request);
    if (rank == 0) {
        sleep(1);
        MPI_Recv(data, LONG, MPI_INT, 3, 0, comm, IGNORE);
        CHECK(data[LONG - 1] == 2);
        for (int tag = 0; tag < 200; tag++) CHECK(!MPI_Recv(data, 1, MPI_INT, 2, tag, comm, IGNORE) && *data == tag);
    }
    MPI_Session_finalize(&session);
    if (rank == 2) _exit(0);
    if (rank == 3) exit(0);
    // A transport that took their exits for failures would end the job by now.
    for (int round = 0; round < 8; round++) use_a_session(2), usleep(400000);
}

// Rank 0 has finished with a session of its own before any other calls MPI.
static void go_first(const char *sign) {
    const char *number = getenv("PMIX_RANK") ? getenv("PMIX_RANK") : getenv("PMI_RANK");
    if (atoi(number) == 0) {
        MPI_Group alone;
        MPI_Comm comm;
        begin();
        MPI_Group_from_session_pset(session, "mpi://SELF", &alone);
        MPI_Comm_create_from_group(alone, "alone", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        exchange(comm);
        MPI_Comm_free(&comm), MPI_Group_free(&alone), MPI_Session_finalize(&session);
        fclose(fopen(sign, "w"));
    }
    while (access(sign, F_OK)) usleep(10000);
    use_a_session(4);
}

// The launcher's daemon on the host of rank 3 sees that rank leave before it has answered its farewell.
static void stall_the_daemon(void) {
    start(4);
    exchange(WORLD);
    if (rank == 3) kill(getppid(), SIGSTOP);
    MPI_Finalize();
    if (rank == 3) kill(getppid(), SIGCONT);
    use_a_session(4);
}

int main(int argc, char **argv) {
    chosen = argv[1];
    CASE(after_finalize) use_the_world(0), use_a_session(4), use_a_session(4);
    CASE(one_had_a_session) use_the_world(1), use_a_session(4), use_a_session(2);
    CASE(quick_exit_after_finalize) {
        use_the_world(0);
        if (rank == 0) sleep(2), puts("ran on"), fflush(stdout);
        _exit(0);
    }
    CASE(quick_exit_after_session) use_a_session(4), use_a_session(4), _exit(0);
    // The ranks first ask the launcher for each other's addresses after a pause.
    CASE(late_contact) use_a_session(1), usleep(rank * 200000), use_a_session(4);
    CASE(one_goes_first) go_first(argv[argc - 1]);
    CASE(stalled_daemon) stall_the_daemon();
    CASE(outlived) outlive_senders();
    // These are wrong, and must not hang.
    CASE(only_some_come_back) {
        use_the_world(0);
        if (rank == 0) use_a_session(1);
    }
    CASE(waiting_for_one_that_left) {
        begin();
        MPI_Comm comm = comm_of_first(4);
        exchange(comm);
        if (rank == 0) MPI_Recv(data, 1, MPI_INT, 1, 0, comm, IGNORE);
        MPI_Session_finalize(&session);
    }
    CASE(exit_within_a_second_session) use_a_session(4), begin(), rank == 1 ? _exit(0) : (void)sleep(50);
    return 0;
}
