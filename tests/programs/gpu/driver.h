// The GPU driver that $GPU_DRIVER names, cuda or hip. It is opened at its first use, which is after
// MPI_Init, as in Python. Nothing here knows whether it is a model.
#pragma once

#include "../cases/check.h"
#include <dlfcn.h>
#include <string.h>

enum Memory { HOST, DEVICE, POOL, MANAGED, PINNED, MEMORIES };
static const char *const MEMORY_NAMES[MEMORIES] = {"host", "device", "pool", "managed", "pinned"};

static void *driver;
static int is_hip, devices;

static inline void *entry(const char *name) {
    void *found = dlsym(driver, name);
    if (!found) fprintf(stderr, "the driver has no %s\n", name), exit(1);
    return found;
}

// All arguments are integers or pointers, which go in whole registers.
typedef uintptr_t Word;
typedef int Entry(Word, Word, Word, Word, Word, Word);
#define SIX(a, b, c, d, e, f, ...) (Word)(a), (Word)(b), (Word)(c), (Word)(d), (Word)(e), (Word)(f)
#define TRY(name, ...) ((Entry *)entry(name))(SIX(__VA_ARGS__, 0, 0, 0, 0, 0))
#define CALL(name, ...) CHECK(TRY(name, __VA_ARGS__) == 0)
#define EITHER(cuda, hip) (is_hip ? hip : cuda)
enum { HIP_MEMCPY_DEFAULT = 4, NON_BLOCKING = 1, NOT_READY = 600 };

static inline void load_driver(void) {
    if (driver) return;
    const char *name = getenv("GPU_DRIVER");
    is_hip = name && !strcmp(name, "hip");
    driver = dlopen(EITHER("libcuda.so.1", "libamdhip64.so"), RTLD_NOW);
    if (!driver) fprintf(stderr, "%s\n", dlerror()), exit(1);
    CALL(EITHER("cuInit", "hipInit"), 0);
    CALL(EITHER("cuDeviceGetCount", "hipGetDeviceCount"), &devices);
}

// For this thread. With fewer devices, it wraps around.
static inline void use_device(int number) {
    void *context;
    load_driver();
    if (is_hip) CALL("hipSetDevice", number % devices);
    if (is_hip) return;
    CALL("cuDevicePrimaryCtxRetain", &context, number % devices);
    CALL("cuCtxSetCurrent", context);
}

static inline void synchronize(void) { CALL(EITHER("cuCtxSynchronize", "hipDeviceSynchronize"), 0); }

static inline void *allocate(enum Memory kind, size_t len) {
    void *made = NULL;
    len += !len;
    if (kind == HOST) return malloc(len);
    if (!driver) use_device(rank);
    if (kind == DEVICE) CALL(EITHER("cuMemAlloc_v2", "hipMalloc"), &made, len);
    if (kind == MANAGED) CALL(EITHER("cuMemAllocManaged", "hipMallocManaged"), &made, len, 1);
    if (kind == PINNED) CALL(EITHER("cuMemHostAlloc", "hipHostMalloc"), &made, len, 0);
    if (kind == POOL) CALL(EITHER("cuMemAllocAsync", "hipMallocAsync"), &made, len, NULL);
    if (kind == POOL) synchronize();
    return made;
}

static inline void release(enum Memory kind, void *memory) {
    if (kind == HOST) free(memory);
    else if (kind == PINNED) CALL(EITHER("cuMemFreeHost", "hipHostFree"), memory);
    else if (kind == POOL) CALL(EITHER("cuMemFreeAsync", "hipFreeAsync"), memory, NULL);
    else CALL(EITHER("cuMemFree_v2", "hipFree"), memory);
}

// Done when it returns.
static inline void *copy(void *to, const void *from, size_t len) {
    if (!driver) return memmove(to, from, len);
    if (len) CALL(EITHER("cuMemcpy", "hipMemcpy"), to, from, len, HIP_MEMCPY_DEFAULT);
    synchronize();
    return to;
}

static inline void *on_device(const void *from, size_t len) {
    void *memory = allocate(DEVICE, len);
    return copy(memory, from, len);
}

static inline int int_at(const int *address) { return *(int *)copy(&(int){0}, address, sizeof(int)); }

static inline void *new_stream(int flags) {
    void *stream;
    CALL(EITHER("cuStreamCreate", "hipStreamCreateWithFlags"), &stream, flags);
    return stream;
}

static inline void enqueue_copy(void *to, const void *from, size_t len, void *stream) {
    if (is_hip) CALL("hipMemcpyAsync", to, from, len, HIP_MEMCPY_DEFAULT, stream);
    else CALL("cuMemcpyAsync", to, from, len, stream);
}

static inline void enqueue_fill(void *memory, int byte, size_t len, void *stream) {
    CALL(EITHER("cuMemsetD8Async", "hipMemsetAsync"), memory, byte, len, stream);
}

static inline void drain(void *stream) { CALL(EITHER("cuStreamSynchronize", "hipStreamSynchronize"), stream); }
