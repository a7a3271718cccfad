// ranks: 2
// Buffers of any device and context, from any thread. The program's own current one stays as it was.
#include "../library/library.h"
#include "driver.h"
#include <pthread.h>

enum { THREADS = 3, ROUNDS = 20, LEN = 50000 };

static Word current(void) {
    Word found = 0;
    CALL(EITHER("cuCtxGetCurrent", "hipGetDevice"), &found);
    return found;
}

static int *filled(int value) {
    static __thread int data[LEN];
    for (int n = 0; n < LEN; n++) data[n] = value + n;
    return on_device(data, sizeof data);
}

static void exchange(int *out, int *in, int tag) {
    Word before = current();
    for (int len = 1; len <= LEN; len += LEN - 1) MPI_Sendrecv(out, len, MPI_INT, 1 - rank, tag, in, len, MPI_INT, 1 - rank, tag, WORLD, IGNORE);
    CHECK(current() == before);
}

static void check_from_peer(int *in, int value) {
    CHECK(int_at(in) == value + 1 - rank && int_at(in + LEN - 1) == value + 1 - rank + LEN - 1);
}

static int *buffers[THREADS][2];

// As PyTorch's worker, it has never called the driver.
static void *without_context(void *number) {
    for (int round = 0; round < ROUNDS; round++) exchange(buffers[(Word)number][0], buffers[(Word)number][1], (Word)number);
    return NULL;
}

static void from_threads(void) {
    pthread_t threads[THREADS];
    for (int n = 0; n < THREADS; n++) use_device(n), buffers[n][0] = filled(10 * n + rank), use_device(n + rank), buffers[n][1] = filled(-1);
    for (Word n = 0; n < THREADS; n++) pthread_create(&threads[n], NULL, without_context, (void *)n);
    for (int n = 0; n < THREADS; n++) pthread_join(threads[n], NULL), check_from_peer(buffers[n][1], 10 * n);
}

// The copy that fills the buffer may still be under way when it returns.
static void right_after_a_copy(void) {
    int *buffer = filled(0), sum = 0;
    CALL(EITHER("cuMemcpy", "hipMemcpy"), buffer, &(int){21}, sizeof(int), HIP_MEMCPY_DEFAULT);
    MPI_Allreduce(buffer, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == 42);
    // PETSc's test of whether MPI takes such memory.
    MPI_Allreduce(buffer, buffer + 1, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    MPI_Reduce_local(buffer, buffer + 1, 1, MPI_INT, MPI_SUM);
    CHECK(int_at(buffer + 1) == 42);
}

static void in_new_contexts(void) {
    for (int round = 0; round < 3; round++) {
        void *context;
        if (!is_hip) CALL("cuCtxCreate_v2", &context, 0, 0);
        int *out = filled(round + rank), *in = filled(-1);
        exchange(out, in, 0), check_from_peer(in, round);
        MPI_Barrier(WORLD);
        if (!is_hip) CALL("cuCtxDestroy_v2", context);
    }
}

static void after_a_reset(void) {
    for (int round = 0; round < 3; round++) {
        use_device(0);
        int *out = filled(round + rank), *in = filled(-1);
        exchange(out, in, 0), check_from_peer(in, round);
        MPI_Barrier(WORLD);
        CALL(EITHER("cuDevicePrimaryCtxReset_v2", "hipDeviceReset"), 0);
    }
}

int main(void) {
    start_with(MPI_THREAD_MULTIPLE, 2);
    from_threads();
    right_after_a_copy();
    in_new_contexts();
    after_a_reset();
    return MPI_Finalize();
}
