// A layer over the real UCC that takes the memory of the model of CUDA's driver. UCC's own support for
// that needs NVIDIA's runtime, which no model can carry.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <ucc/api/ucc.h>

ucc_status_t ucc_mc_available(ucc_memory_type_t type) {
    return type == UCC_MEMORY_TYPE_HOST || type == UCC_MEMORY_TYPE_CUDA ? UCC_OK : UCC_ERR_NOT_FOUND;
}

static void to_host(ucc_coll_buffer_info_t *side) {
    if (side->mem_type != UCC_MEMORY_TYPE_CUDA) return;
    void *(*view_of)(void *, size_t) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "gpu_model_view");
    side->buffer = view_of(side->buffer, 1), side->mem_type = UCC_MEMORY_TYPE_HOST;
    if (!side->buffer) abort();
}

ucc_status_t ucc_collective_init(ucc_coll_args_t *given, ucc_coll_req_h *request, ucc_team_h team) {
    ucc_coll_args_t arguments = *given;
    to_host(&arguments.src.info), to_host(&arguments.dst.info);
    return ((typeof(ucc_collective_init) *)dlsym(RTLD_NEXT, "ucc_collective_init"))(&arguments, request, team);
}
