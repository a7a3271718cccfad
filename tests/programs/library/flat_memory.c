// ranks: 2
// Objects of every kind are made, used and freed over and over, and memory does not grow.
#include "library.h"
#include <malloc.h>
#include <unistd.h>

// A leak of one small block per round exceeds the slack in every attempt. A free list that deepens with
// the timing may do so once or twice.
enum { WARM_UP = 100, ROUNDS = 1000, SLACK = 24 * ROUNDS, ATTEMPTS = 3 };

static void ignore(MPI_Comm *comm, int *code, ...) {}
static void add(void *in, void *inout, int *len, MPI_Datatype *type) { *(int *)inout += *(int *)in; }

static void round_of_objects(void) {
    MPI_Session session;
    MPI_Group group;
    MPI_Errhandler handler;
    MPI_Comm comm, copy;
    MPI_Datatype type;
    MPI_Op op;
    MPI_Request requests[3];
    MPI_Win window;
    MPI_File file;
    MPI_Info hints = INFO("mpi_assert_exact_length", "true");
    int key, one = 1, sum, got, *part;
    MPI_Session_init(hints, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_errhandler(ignore, &handler);
    MPI_Comm_create_from_group(group, "flat", hints, handler, &comm);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_set_attr(comm, key, &one);
    MPI_Cart_create(comm, 1, &size, &one, 0, &copy);
    MPI_Type_contiguous(1, MPI_INT, &type), MPI_Type_commit(&type);
    MPI_Op_create(add, 1, &op);
    MPI_Allreduce_init(&one, &sum, 1, type, op, copy, hints, &requests[0]);
    MPI_Psend_init(&one, 1, 1, type, 1 - rank, 0, comm, hints, &requests[1]);
    MPI_Precv_init(&got, 1, 1, type, 1 - rank, 0, comm, hints, &requests[2]);
    MPI_Startall(3, requests), MPI_Pready(0, requests[1]);
    MPI_Waitall(3, requests, MPI_STATUSES_IGNORE);
    CHECK(sum == 2 && got == 1);
    MPI_Win_allocate(sizeof *part, 1, hints, comm, &part, &window);
    CHECK(!MPI_File_open(comm, "/dev/null", MPI_MODE_WRONLY, hints, &file));
    CHECK(!MPI_File_write_ordered(file, &one, 1, type, IGNORE));

    for (int i = 0; i < 3; i++) MPI_Request_free(&requests[i]);
    MPI_File_close(&file), MPI_Win_free(&window), MPI_Op_free(&op), MPI_Type_free(&type);
    MPI_Comm_free(&copy), MPI_Comm_free(&comm), MPI_Comm_free_keyval(&key), MPI_Errhandler_free(&handler);
    MPI_Group_free(&group), MPI_Info_free(&hints), MPI_Session_finalize(&session);
}

static long lines_in(const char *name) {
    FILE *file = fopen(name, "r");
    long lines = 0;
    for (int byte; (byte = getc(file)) != EOF;) lines += byte == '\n';
    fclose(file);
    return lines;
}

typedef struct {
    long heap, mappings;
    int descriptor;
} Holdings;

static Holdings after(int rounds) {
    for (int i = 0; i < rounds; i++) round_of_objects();
    Holdings now = {mallinfo2().uordblks + mallinfo2().hblkhd, lines_in("/proc/self/maps"), dup(2)};
    close(now.descriptor);
    return now;
}

int main(void) {
    start(2);
    Holdings before = after(WARM_UP);
    for (int attempt = 0, has_grown = 1; has_grown; attempt++) {
        CHECK(attempt < ATTEMPTS);
        Holdings now = after(ROUNDS);
        printf("%ld more bytes, %ld more mappings\n", now.heap - before.heap, now.mappings - before.mappings);
        CHECK(now.mappings - before.mappings < 10 && now.descriptor == before.descriptor);
        has_grown = sum_over(WORLD, now.heap - before.heap >= SLACK);
        before = now;
    }
    return MPI_Finalize();
}
