// usage: failures returned|off|midway|unshared
// What two ranks are told when the driver fails, or may not be used.
#include "../library/files.h"
#include "model.h"

enum { LARGE = 3 << 20, ILLEGAL_ADDRESS = 700, OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801 };

static char *buffer, host[LARGE];

static void check_words(int code) {
    CHECK(says(code, EITHER("cuMemcpyAsync failed", "hipMemcpyAsync failed")) && says(code, rank ? "on device 1" : "on device 0"));
    CHECK(says(code, "illegal memory access") && says(code, EITHER("CUDA_ERROR_ILLEGAL_ADDRESS", "hipErrorIllegalAddress")));
}

static void are_returned(void) {
    MPI_Request request;
    fail_calls(EITHER("HostAlloc", "HostMalloc"), OUT_OF_MEMORY);
    CHECK(says(MPI_Send(buffer, 1, MPI_BYTE, 1 - rank, 0, WORLD), "out of memory"));
    fail_calls("Memcpy", ILLEGAL_ADDRESS);
    for (int len = 1; len <= LARGE; len += LARGE - 1) {
        check_words(MPI_Send(buffer, len, MPI_BYTE, 1 - rank, 0, WORLD));
        check_words(MPI_Isend(buffer, len, MPI_BYTE, 1 - rank, 0, WORLD, &request));
        check_words(MPI_Sendrecv(host, len, MPI_BYTE, 1 - rank, 0, buffer, len, MPI_BYTE, 1 - rank, 0, WORLD, IGNORE));
        MPI_Irecv(buffer, len, MPI_BYTE, 1 - rank, 0, WORLD, &request), MPI_Send(host, len, MPI_BYTE, 1 - rank, 0, WORLD);
        check_words(MPI_Wait(&request, IGNORE));
        check_words(MPI_Allreduce(host, buffer, len, MPI_BYTE, MPI_BOR, MPI_COMM_SELF));
        check_words(MPI_Pack(buffer, len, MPI_BYTE, host, len, &(int){0}, WORLD));
        check_words(MPI_Unpack(host, len, &(int){0}, buffer, len, MPI_BYTE, WORLD));
        int code = MPI_Bcast(rank ? buffer : host, len, MPI_BYTE, 0, WORLD);
        if (rank) check_words(code);
    }
    make_folder();
    MPI_File file = scratch_file(MPI_INFO_NULL);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    check_words(MPI_File_write_at(file, 0, buffer, 9, MPI_BYTE, IGNORE));
    CHECK(size_of_file(file) == 0 && sum_over(WORLD, 1) == 2);
    MPI_File_write_at_all(file, 0, host, 9, MPI_BYTE, IGNORE), publish(file);
    check_words(MPI_File_read_at(file, 0, buffer, 9, MPI_BYTE, IGNORE));
    MPI_File_close(&file);

    // After a kernel has crashed, every call fails. The host's memory must still get through.
    fail_calls("", ILLEGAL_ADDRESS);
    CHECK(sum_over(WORLD, 1) == 2);
    CHECK(says(MPI_Send(buffer, 1, MPI_BYTE, 1 - rank, 0, WORLD), "PointerGetAttributes failed"));
    fail_calls("", 0);
    CHECK(MPI_Bcast(buffer, LARGE, MPI_BYTE, 0, WORLD) == MPI_SUCCESS);
    exit(finish_with_folder());
}

// Some of the message has gone already, so its receiver cannot be spared wrong bytes.
static void midway(void) {
    MPI_Request request;
    if (rank == 0) MPI_Isend(buffer, LARGE, MPI_BYTE, 1, 0, WORLD, &request), fail_calls("Memcpy", ILLEGAL_ADDRESS);
    MPI_Barrier(WORLD);
    if (rank == 1) MPI_Irecv(host, LARGE, MPI_BYTE, 0, 0, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    puts("it arrived");
}

// A container may forbid either half of sharing device memory.
static void without_sharing(void) {
    fail_calls(rank ? "IpcOpen" : "IpcGet", NOT_SUPPORTED);
    for (int root = 0; root < 4; root++) {
        copy(buffer, memset(host, root + rank, LARGE), LARGE);
        if (rank == root % 2) CHECK(!MPI_Send(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD));
        else CHECK(!MPI_Recv(buffer, LARGE, MPI_BYTE, 1 - rank, 0, WORLD, IGNORE));
        copy(host, buffer, LARGE);
        for (int at = 0; at < LARGE; at++) CHECK(host[at] == root + root % 2);
        if (root == 1) fail_calls("IpcOpen", NOT_SUPPORTED);
    }
}

int main(int argc, char **argv) {
    start(2);
    buffer = allocate(DEVICE, LARGE);
    if (!strcmp(argv[1], "off") && sum_over(WORLD, 1) == 2) MPI_Bcast(buffer, 1, MPI_BYTE, 0, WORLD);
    return_errors(WORLD), return_errors(MPI_COMM_SELF);
    if (!strcmp(argv[1], "returned")) are_returned();
    if (!strcmp(argv[1], "midway")) midway();
    if (!strcmp(argv[1], "unshared")) without_sharing();
    return MPI_Finalize();
}
