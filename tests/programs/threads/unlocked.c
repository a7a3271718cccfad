// ranks: 2
// Another thread's calls go through while the program's own code runs, or a file call blocks.
#include "../cases/check.h"
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int visits;

static void *visit(void *unused) {
    int got;
    MPI_Sendrecv(&rank, 1, MPI_INT, 0, 0, &got, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    visits++;
    return unused;
}

static void await_a_visit(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, visit, NULL);
    pthread_join(thread, NULL);
}

static void add(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type, await_a_visit();
    for (int i = 0; i < *count; i++) ((int *)inout)[i] += ((int *)in)[i];
}

static int convert(void *from, MPI_Datatype type, int count, void *to, MPI_Offset at, void *state) {
    (void)type, (void)state, await_a_visit();
    memcpy(to, (int *)from + at, count * sizeof(int));
    return MPI_SUCCESS;
}

static int extent(MPI_Datatype type, MPI_Aint *bytes, void *state) {
    (void)type, (void)state, await_a_visit();
    *bytes = sizeof(int);
    return MPI_SUCCESS;
}

// Opening one end of a pipe blocks until the other is open.
static void *open_for_reading(void *name) {
    MPI_File file;
    if (!MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_RDONLY, MPI_INFO_NULL, &file)) MPI_File_close(&file);
    return NULL;
}

int main(void) {
    start_with(MPI_THREAD_MULTIPLE, 2);
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    // Enough for the collectives of shared memory to take over.
    for (int round = 0, sum; round < 40; round++) {
        MPI_Request request = MPI_REQUEST_NULL;
        if (round % 2) MPI_Iallreduce(&round, &sum, 1, MPI_INT, op, WORLD, &request);
        else MPI_Allreduce(&round, &sum, 1, MPI_INT, op, WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == 2 * round);
    }

    char name[64];
    MPI_File file;
    int before = visits, mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
    snprintf(name, sizeof name, "unlocked.%d.%d", getpid(), rank);
    MPI_Register_datarep("visited", MPI_CONVERSION_FN_NULL, convert, extent, NULL);
    CHECK(!MPI_File_open(MPI_COMM_SELF, name, mode, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "visited", MPI_INFO_NULL));
    CHECK(!MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE) && visits >= before + 2);
    MPI_File_close(&file);

    pthread_t reader;
    CHECK(!mkfifo(name, 0600));
    pthread_create(&reader, NULL, open_for_reading, name);
    usleep(50000);
    visit(NULL);
    fclose(fopen(name, "w"));
    pthread_join(reader, NULL);
    unlink(name);
    return MPI_Finalize();
}
