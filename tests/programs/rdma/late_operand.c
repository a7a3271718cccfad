// A libucp that reads each atomic's operand again at the next poll, as UCX may while an endpoint is
// being set up. Every other function comes from the real library, with which this is linked.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <ucp/api/ucp.h>

#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

static const void *operand;
static char at_first[8];
static size_t width;

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h to, ucp_atomic_op_t kind, const void *value,
                                   size_t count, uint64_t address, ucp_rkey_h key,
                                   const ucp_request_param_t *params) {
    ucs_status_ptr_t started = REAL(ucp_atomic_op_nbx)(to, kind, value, count, address, key, params);
    if (UCS_PTR_IS_PTR(started)) {
        width = params->datatype >> UCP_DATATYPE_SHIFT;
        memcpy(at_first, operand = value, width);
    }
    return started;
}

unsigned ucp_worker_progress(ucp_worker_h worker) {
    if (operand) puts(memcmp(operand, at_first, width) ? "operand lost" : "operand kept");
    operand = NULL;
    return REAL(ucp_worker_progress)(worker);
}
