// The MPIX_ functions that only MPICH has: those that work, and how the others fail.
#include "../library/library.h"

static int handled, destroyed, last_code;

static void handle(MPI_Comm comm, int code, void *count) {
    CHECK(comm == WORLD);
    ++*(int *)count, last_code = code;
}

static void destroy(void *state) { destroyed += state != NULL; }

static void add_with_bonus(void *in, void *inout, MPI_Count count, MPI_Datatype type, void *bonus) {
    CHECK(type == MPI_INT && count == 1);
    *(int *)inout += *(int *)in + *(int *)bonus;
}

int main(void) {
    MPI_Errhandler handler;
    MPI_Request request;
    MPIX_Stream stream;
    MPI_Comm comm;
    MPI_Op op;
    int value = -1, bonus = 100;
    start(2);
    return_errors(MPI_COMM_SELF);

    MPIX_Comm_create_errhandler_x(handle, destroy, &handled, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    MPI_Errhandler_free(&handler);
    FAILS(UNSUPPORTED_OPERATION, MPIX_Threadcomm_init(WORLD, 2, &comm));
    CHECK(handled == 1 && says(last_code, "MPIX_Threadcomm_init") && says(last_code, "not implemented"));
    FAILS(UNSUPPORTED_OPERATION, PMPIX_Threadcomm_init(WORLD, 2, &comm));
    FAILS(UNSUPPORTED_OPERATION, MPIX_Start_progress_thread(MPIX_STREAM_NULL));
    CHECK(handled == 2 && destroyed == 0);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    CHECK(destroyed == 1);

    MPIX_Op_create_x(add_with_bonus, destroy, 1, &bonus, &op);
    MPI_Allreduce(&rank, &value, 1, MPI_INT, op, WORLD);
    MPI_Op_free(&op);
    CHECK(value == 101 && destroyed == 2);

    CHECK(!MPIX_Comm_test_threadcomm(WORLD, &value) && !value);
    CHECK(!MPIX_Comm_get_stream(WORLD, 0, &stream) && stream == MPIX_STREAM_NULL);
    MPI_Info info = INFO("a", "b");
    CHECK(!MPIX_Info_set_hex(info, "key", "\x01\xab", 2) && has_hint(info, "key", "01AB"));

    MPI_Irecv(&value, 1, MPI_INT, !rank, 0, WORLD, &request);
    CHECK(!MPIX_Request_is_complete(request));
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, !rank, 0, WORLD);
    while (!MPIX_Request_is_complete(request)) CHECK(!MPIX_Stream_progress(MPIX_STREAM_NULL));
    CHECK(value == !rank && !MPI_Wait(&request, IGNORE));
    return MPI_Finalize();
}
