// The rules of CUDA's driver that Tutti relies on. The model and a real driver must both keep them.
#include "driver.h"
#include <sys/wait.h>
#include <unistd.h>

enum { CONTEXT = 1, TYPE = 2, BUFFER_ID = 7, IS_MANAGED = 8, ON_HOST = 1, ON_DEVICE = 2 };
enum { NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, ALREADY_PINNED = 712, WAIT_UNTIL_EQUAL = 1, LEN = 2 << 20 };

typedef struct { char bytes[64]; } IpcHandle;

static Word attribute(int name, void *address) {
    Word value = 0;
    CALL("cuPointerGetAttributes", 1, &name, (void *[]){&value}, address);
    return value;
}

static void before_start(void) {
    Word value = 0;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    CHECK(driver && TRY("cuPointerGetAttributes", 1, &(int){TYPE}, (void *[]){&value}, &value) == NOT_INITIALIZED);
    driver = NULL, load_driver();
    int flags, is_active;
    CHECK(attribute(TYPE, &value) == 0 && TRY("cuMemAlloc_v2", &value, 1) == INVALID_CONTEXT);
    CALL("cuDevicePrimaryCtxGetState", 0, &flags, &is_active);
    CHECK(!is_active);
}

static void pointers(void) {
    Word context;
    use_device(0);
    char *device = allocate(DEVICE, LEN), *pageable = aligned_alloc(4096, LEN);
    CALL("cuCtxGetCurrent", &context);
    CHECK(attribute(TYPE, device + LEN - 1) == ON_DEVICE && attribute(CONTEXT, device) == context && !attribute(IS_MANAGED, device));
    CHECK(attribute(IS_MANAGED, allocate(MANAGED, 8)) && attribute(TYPE, allocate(PINNED, 8)) == ON_HOST);
    CHECK(attribute(TYPE, allocate(POOL, 8)) == ON_DEVICE && attribute(CONTEXT, allocate(POOL, 8)) == 0);
    Word id = attribute(BUFFER_ID, device);
    release(DEVICE, device);
    CHECK(attribute(BUFFER_ID, allocate(DEVICE, LEN)) != id);
    CALL("cuMemHostRegister_v2", pageable, LEN, 1);
    CHECK(TRY("cuMemHostRegister_v2", pageable, LEN, 1) == ALREADY_PINNED);
}

static void the_cpu_cannot_read_a_device(void) {
    volatile char *device = allocate(DEVICE, 8);
    int status;
    if (fork() == 0) _exit(*device);
    CHECK(wait(&status) > 0 && WIFSIGNALED(status));
}

// Work stays queued behind a word, and only a blocking stream waits for the default one.
static void streams(void) {
    volatile int *words = allocate(PINNED, 3 * sizeof(int));
    void *device = on_device(&(int){7}, sizeof(int)), *blocking = new_stream(0), *apart = new_stream(NON_BLOCKING);
    words[0] = words[1] = words[2] = 0;
    CALL("cuStreamWaitValue32_v2", NULL, words, 1, WAIT_UNTIL_EQUAL);
    enqueue_copy((void *)(words + 1), device, sizeof(int), blocking);
    CALL("cuStreamWriteValue32_v2", apart, words + 2, 9, 0);
    drain(apart);
    CHECK(words[2] == 9 && TRY("cuStreamQuery", blocking) == NOT_READY && words[1] == 0);
    words[0] = 1, drain(blocking);
    CHECK(words[1] == 7);
}

static void a_reset_changes_the_id(void) {
    Word context, before, after;
    CALL("cuCtxGetCurrent", &context);
    CALL("cuCtxGetId", context, &before);
    CALL("cuDevicePrimaryCtxReset_v2", 0);
    use_device(0);
    CALL("cuCtxGetCurrent", &context);
    CALL("cuCtxGetId", context, &after);
    CHECK(before != after);
}

static void sharing(void) {
    int (*open_handle)(int **, IpcHandle, unsigned) = entry("cuIpcOpenMemHandle_v2");
    int *own = allocate(DEVICE, LEN), *peers;
    IpcHandle handle;
    copy(own, &rank, sizeof rank);
    CHECK(TRY("cuIpcGetMemHandle", &handle, allocate(POOL, LEN)) != 0);
    CALL("cuIpcGetMemHandle", &handle, own);
    CHECK(open_handle(&peers, handle, 1) != 0);
    MPI_Sendrecv_replace(&handle, sizeof handle, MPI_BYTE, 1 - rank, 0, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(open_handle(&peers, handle, 1) == 0 && int_at(peers) == 1 - rank);
    CALL("cuIpcCloseMemHandle", peers);
    MPI_Barrier(WORLD);
}

int main(void) {
    before_start();
    pointers();
    the_cpu_cannot_read_a_device();
    streams();
    a_reset_changes_the_id();
    start(2);
    sharing();
    return MPI_Finalize();
}
