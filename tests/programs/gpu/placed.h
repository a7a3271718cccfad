// Puts a test's buffers in the kinds of memory that $GPU_MEMORY lists, such as "host,device". Each rank
// draws one for each buffer. Without that variable they stay where they are, and no driver is loaded.
#pragma once

#include "../random.h"
#include "driver.h"

typedef struct {
    enum Memory kind;
    // The test's own copy, and the one that MPI is given.
    char *host, *at;
    size_t len;
} Placed;

// UCX and Open MPI take device memory only if the process has a context before MPI_Init.
__attribute__((constructor)) static void start_early(void) {
    if (getenv("GPU_EARLY")) use_device(0);
}

static inline enum Memory any_memory(void) {
    static uint64_t drawn;
    const char *allowed = getenv("GPU_MEMORY");
    for (int tries = 0; allowed; tries++) {
        enum Memory kind = mix(++drawn << 8 | rank) % MEMORIES;
        if (strstr(allowed, MEMORY_NAMES[kind])) return kind;
        CHECK(tries < 1000);
    }
    return HOST;
}

static inline void upload(const Placed *it) {
    if (it->kind != HOST) copy(it->at, it->host, it->len);
}

static inline void *download(const Placed *it) {
    return it->kind == HOST ? it->host : copy(it->host, it->at, it->len);
}

static inline Placed place(void *host, size_t len) {
    Placed it = {any_memory(), host, host, len};
    if (it.kind != HOST) it.at = allocate(it.kind, len);
    upload(&it);
    return it;
}

// Leaves the data in the test's own copy.
static inline void *retrieve(const Placed *it) {
    download(it);
    if (it->kind != HOST) release(it->kind, it->at);
    return it->host;
}
