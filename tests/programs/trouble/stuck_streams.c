// One rank ends while its streams, or the library's lock, are held. The first argument says how they
// are held, and the second how it ends. What it wrote to the file `log` must be there afterwards.
#define _GNU_SOURCE
#include "../library/library.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *chosen;
#define CASE(name) if (strcmp(chosen, #name) == 0)

static void never_return(void *in, void *inout, int *count, MPI_Datatype *type) {
    for (;;) pause();
}

static void *hold(void *unused) {
    char line[80];
    MPI_Op op;
    int any;
    CASE(reader) fgets(line, sizeof line, stdin);
    CASE(holder) flockfile(stdout), pause();
    CASE(writer) for (;;) puts("a line that nobody reads");
    CASE(operation) MPI_Op_create(never_return, 1, &op), MPI_Reduce_local(line, &any, 1, MPI_INT, op);
    CASE(forks) for (;;) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &any, IGNORE);
    return unused;
}

static void ask_whether_mpi_has_ended(void) {
    int flag;
    MPI_Finalized(&flag);
}

static void fork_children_that_exit(void) {
    for (int child = 0, status; child < 20; child++) {
        usleep(2000);
        if (fork() == 0) alarm(10), atexit(ask_whether_mpi_has_ended), exit(0);
        CHECK(wait(&status) > 0 && status == 0);
    }
}

int main(int argc, char **argv) {
    MPI_Session session;
    pthread_t thread;
    int ends[2];
    chosen = argv[1];
    start_with(MPI_THREAD_MULTIPLE, 1);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    CHECK(pipe(ends) == 0);
    CASE(reader) dup2(ends[0], 0);
    CASE(writer) dup2(ends[1], 1);
    CASE(full) {
        dup2(ends[1], 1), dup2(ends[1], 2);
        for (int room = fcntl(1, F_GETPIPE_SZ); room > 0;) room -= write(1, (char[4096]){0}, 4096);
    }
    FILE *log = fopen("log", "w");
    if (strcmp(chosen, "forks")) printf("on stdout"), fputs("in the log", log);
    pthread_create(&thread, NULL, hold, NULL);
    usleep(200000);
    CASE(forks) fork_children_that_exit(), printf("on stdout"), fputs("in the log", log);
    if (strcmp(argv[2], "abort") == 0) MPI_Abort(WORLD, 3);
    return MPI_Send(NULL, 0, MPI_INT, 7, 0, WORLD);
}
