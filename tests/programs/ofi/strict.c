// A stand-in for libfabric that holds the real tcp;ofi_rxm to the documented limits and rules of the provider
// that $STRICT_PROFILE names. A broken rule aborts. It also does what the manuals allow and tcp never does:
// it scribbles on contexts, asks for retries at random, and reorders completions.
// As cxi it also reaches the memory of the model of CUDA's driver.
//
// It shows obedience to the manuals, and nothing about those networks' speed or flow control.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BASIC (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY | FI_MR_ALLOCATED)

static const struct profile {
    const char *name, *provider;
    size_t inject, longest_message;
    uint64_t mode;
    int memory_mode;
    bool has_descriptor, has_atomics;
    const char *job_key; // The variable that must keep jobs apart.
} PROFILES[] = {
    // Messages end far sooner than on the real ones, so that tests reach that limit.
    {"cxi", "cxi", 192, 1 << 20, 0, FI_MR_ENDPOINT | FI_MR_ALLOCATED, true, true, NULL},
    {"efa", "efa", 32, 1 << 20, 0, BASIC, false, true, NULL},
    {"efa-direct", "efa", 0, 8928, FI_CONTEXT2, BASIC | FI_MR_LOCAL, false, false, NULL},
    {"opx", "opx", 16, 1 << 20, FI_CONTEXT2, 0, false, true, "FI_OPX_UUID"},
    {"psm3", "psm3", 64, 1 << 20, FI_CONTEXT, 0, true, true, "FI_PSM3_UUID"},
};

static const struct profile *profile;
static void *real;

#define REQUIRE(condition, rule) \
    ((condition) ? (void)0 : (fprintf(stderr, "strict %s: %s\n", profile->name, rule), abort()))
#define REAL(name) ((typeof(name) *)dlsym(real, #name))

__attribute__((constructor)) static void start(void) {
    const char *name = getenv("STRICT_PROFILE");
    for (size_t at = 0; at < sizeof PROFILES / sizeof *PROFILES; at++)
        if (name && !strcmp(name, PROFILES[at].name)) profile = &PROFILES[at];
    if (!profile) fputs("STRICT_PROFILE names no profile\n", stderr), abort();
    REQUIRE(real = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_DEEPBIND), "there is no real libfabric");
}

// All that is known of one domain and its one endpoint. Each object's context points here.
struct port {
    struct fi_info *info;
    struct fi_ops_fabric real_fabric, fabric;
    struct fi_ops_domain real_domain, domain;
    struct fi_ops_mr real_registrar, registrar;
    struct fi_ops_cq real_queue, queue;
    struct fi_ops_msg real_messages, messages;
    struct fi_ops_rma real_rma, rma;
    struct fi_ops_atomic real_atomics, atomics;
    struct fid_ep *endpoint;
    int unready_regions;
    unsigned seed;
    bool must_read, has_devices;
};

// A descriptor points at one of these.
struct region {
    struct port *port;
    struct fi_ops real_ops, ops;
    void *real_descriptor;
    const char *start, *end;
    bool is_bound, is_ready;
    // From a device's address to where the CPU finds the same bytes.
    ptrdiff_t shift;
};

#define PORT(object) ((struct port *)(object)->fid.context)
// Gives the object a table of its own, and keeps the real one.
#define WRAP(table, name) (port->real_##name = port->name = *(table), (table) = &port->name)

// ---- Operations ----

static size_t context_bytes(void) {
    return profile->mode & FI_CONTEXT2 ? sizeof(struct fi_context2) : profile->mode & FI_CONTEXT ? sizeof(struct fi_context) : 0;
}

// Returns whether the operation is to be tried again, which is then so until the queue has been read.
static bool is_refused(struct port *port, size_t len, void *context) {
    REQUIRE(len <= profile->longest_message, "a message is too long");
    REQUIRE(!port->unready_regions, "a region was not bound and enabled");
    port->must_read |= rand_r(&port->seed) % 16 == 0;
    if (!port->must_read && context) memset(context, 0xa5, context_bytes());
    return port->must_read;
}

// Returns the real descriptor.
static void *described(void *descriptor, const char *start, size_t len) {
    struct region *region = descriptor;
    REQUIRE(region || !(profile->memory_mode & FI_MR_LOCAL), "a buffer is not registered");
    REQUIRE(!region || (region->start <= start && start + len <= region->end), "a buffer is outside its region");
    return region ? region->real_descriptor : NULL;
}

static void *reachable(void *descriptor, void *start) { return (char *)start + (descriptor ? ((struct region *)descriptor)->shift : 0); }

static ssize_t receive(struct fid_ep *ep, void *room, size_t len, void *descriptor, fi_addr_t from, void *context) {
    if (is_refused(PORT(ep), len, context)) return -FI_EAGAIN;
    return PORT(ep)->real_messages.recv(ep, room, len, described(descriptor, room, len), from, context);
}

static ssize_t send_message(struct fid_ep *ep, const void *data, size_t len, void *descriptor, fi_addr_t to, void *context) {
    if (is_refused(PORT(ep), len, context)) return -FI_EAGAIN;
    return PORT(ep)->real_messages.send(ep, data, len, described(descriptor, data, len), to, context);
}

static ssize_t inject(struct fid_ep *ep, const void *data, size_t len, fi_addr_t to) {
    REQUIRE(len <= profile->inject, "an inject is too long");
    return is_refused(PORT(ep), len, NULL) ? -FI_EAGAIN : PORT(ep)->real_messages.inject(ep, data, len, to);
}

static ssize_t get(struct fid_ep *ep, void *room, size_t len, void *descriptor, fi_addr_t from, uint64_t at, uint64_t key, void *context) {
    if (is_refused(PORT(ep), len, context)) return -FI_EAGAIN;
    return PORT(ep)->real_rma.read(ep, reachable(descriptor, room), len, described(descriptor, room, len), from, at, key, context);
}

static ssize_t put(struct fid_ep *ep, const struct fi_msg_rma *given, uint64_t flags) {
    REQUIRE(given->iov_count == 1 && given->rma_iov_count == 1, "a write has several parts");
    if (is_refused(PORT(ep), given->msg_iov->iov_len, given->context)) return -FI_EAGAIN;
    struct fi_msg_rma message = *given;
    void *descriptor = described(*given->desc, given->msg_iov->iov_base, given->msg_iov->iov_len);
    message.desc = &descriptor;
    message.msg_iov = &(struct iovec){reachable(*given->desc, given->msg_iov->iov_base), given->msg_iov->iov_len};
    return PORT(ep)->real_rma.writemsg(ep, &message, flags);
}

static ssize_t fetch(struct fid_ep *ep, const void *operand, size_t count, void *descriptor, void *old, void *of_old,
                     fi_addr_t peer, uint64_t at, uint64_t key, enum fi_datatype type, enum fi_op op, void *context) {
    REQUIRE(profile->has_atomics, "it has no atomics");
    if (is_refused(PORT(ep), 8, context)) return -FI_EAGAIN;
    return PORT(ep)->real_atomics.readwrite(ep, operand, count, described(descriptor, operand, 8), old,
                                            described(of_old, old, 8), peer, at, key, type, op, context);
}

static ssize_t swap(struct fid_ep *ep, const void *operand, size_t count, void *descriptor, const void *expected, void *of_expected,
                    void *old, void *of_old, fi_addr_t peer, uint64_t at, uint64_t key, enum fi_datatype type, enum fi_op op, void *context) {
    REQUIRE(profile->has_atomics, "it has no atomics");
    if (is_refused(PORT(ep), 8, context)) return -FI_EAGAIN;
    return PORT(ep)->real_atomics.compwrite(ep, operand, count, described(descriptor, operand, 8), expected,
                                            described(of_expected, expected, 8), old, described(of_old, old, 8), peer, at, key, type, op, context);
}

static ssize_t read_queue(struct fid_cq *cq, void *room, size_t most) {
    struct port *port = PORT(cq);
    struct fi_cq_msg_entry *entries = room;
    ssize_t count = port->real_queue.read(cq, room, most);
    port->must_read = false;
    for (ssize_t at = 0; at < count; at++) {
        for (size_t byte = 0; byte < context_bytes(); byte++)
            REQUIRE(((unsigned char *)entries[at].op_context)[byte] == 0xa5, "a pending operation's context was written");
        struct fi_cq_msg_entry entry = entries[at], *other = &entries[rand_r(&port->seed) % (at + 1)];
        entries[at] = *other, *other = entry;
    }
    return count;
}

// ---- Memory ----

#define REGION(fid) ((struct region *)((struct fid_mr *)(fid))->mem_desc)

static int bind_region(struct fid *fid, struct fid *to, uint64_t flags) {
    REQUIRE(to == &REGION(fid)->port->endpoint->fid && !flags, "a region is bound to something else than the endpoint");
    REGION(fid)->is_bound = true;
    return 0;
}

static int control_region(struct fid *fid, int command, void *argument) {
    struct region *region = REGION(fid);
    REQUIRE(command == FI_ENABLE && !argument && region->is_bound && !region->is_ready, "a region is enabled out of turn");
    region->is_ready = true, region->port->unready_regions--;
    return 0;
}

static int close_region(struct fid *fid) {
    struct region *region = REGION(fid);
    region->port->unready_regions -= !region->is_ready;
    ((struct fid_mr *)fid)->mem_desc = region->real_descriptor;
    int code = region->real_ops.close(fid);
    free(region);
    return code;
}

static int register_region(struct fid *domain, const void *start, size_t len, uint64_t access, uint64_t offset, uint64_t key,
                           uint64_t flags, struct fid_mr **made, void *context) {
    struct port *port = domain->context;
    REQUIRE(profile->memory_mode & FI_MR_PROV_KEY || key <= UINT32_MAX, "a key has more than 32 bits");
    int code = port->real_registrar.reg(domain, start, len, access, offset, key, flags, made, context);
    if (code) return code;
    struct region *region = malloc(sizeof *region);
    bool is_ready = !(profile->memory_mode & FI_MR_ENDPOINT);
    *region = (struct region){port, *(*made)->fid.ops, *(*made)->fid.ops, (*made)->mem_desc, start, (char *)start + len, false, is_ready};
    region->ops.bind = bind_region, region->ops.control = control_region, region->ops.close = close_region;
    (*made)->fid.ops = &region->ops, (*made)->mem_desc = region;
    port->unready_regions += !is_ready;
    return 0;
}

// Peers name a region's bytes by their offsets, so they need no shift.
static int register_device(struct fid *domain, const struct fi_mr_attr *attributes, uint64_t flags, struct fid_mr **made) {
    struct port *port = domain->context;
    REQUIRE(port->has_devices && attributes->iface == FI_HMEM_CUDA && attributes->iov_count == 1, "it was not asked for such memory");
    char *(*view_of)(void *, size_t) = dlsym(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD), "gpu_model_view");
    char *start = attributes->mr_iov->iov_base, *view = view_of(start, attributes->mr_iov->iov_len);
    REQUIRE(view, "it is not a device's memory");
    int code = register_region(domain, view, attributes->mr_iov->iov_len, attributes->access, attributes->offset,
                               attributes->requested_key, flags, made, attributes->context);
    if (code) return code;
    struct region *region = REGION(*made);
    region->shift = view - start, region->start = start, region->end -= region->shift;
    return 0;
}

// ---- Objects ----

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attributes, struct fid_cq **made, void *context) {
    struct port *port = PORT(domain);
    REQUIRE(attributes->format == FI_CQ_FORMAT_MSG && !context, "the layer knows no such queue");
    if (attributes->wait_obj != FI_WAIT_NONE && !profile->has_descriptor) return -FI_ENOSYS;
    int code = port->real_domain.cq_open(domain, attributes, made, port);
    if (!code) WRAP((*made)->ops, queue), port->queue.read = read_queue;
    return code;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **made, void *context) {
    struct port *port = PORT(domain);
    REQUIRE(!context && !port->endpoint, "the layer knows one endpoint in a domain");
    port->info->tx_attr->op_flags = info->tx_attr->op_flags;
    int code = port->real_domain.endpoint(domain, port->info, made, port);
    if (code) return code;
    struct fid_ep *ep = port->endpoint = *made;
    WRAP(ep->msg, messages), port->messages.recv = receive, port->messages.send = send_message, port->messages.inject = inject;
    WRAP(ep->rma, rma), port->rma.read = get, port->rma.writemsg = put;
    if (ep->atomic) WRAP(ep->atomic, atomics), port->atomics.readwrite = fetch, port->atomics.compwrite = swap;
    return 0;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **made, void *context) {
    struct port *port = PORT(fabric);
    REQUIRE(!context && (!profile->job_key || getenv(profile->job_key)), "the job has no key of its own");
    port->info->caps = info->caps & ~FI_HMEM, port->has_devices = info->caps & FI_HMEM;
    int code = port->real_fabric.domain(fabric, port->info, made, port);
    if (code) return code;
    WRAP((*made)->ops, domain), port->domain.cq_open = open_queue, port->domain.endpoint = open_endpoint;
    WRAP((*made)->mr, registrar), port->registrar.reg = register_region, port->registrar.regattr = register_device;
    return 0;
}

// What the real provider offers on the fabric of that name, or on any.
static struct fi_info *real_offers(const char *fabric) {
    struct fi_info *hints = REAL(fi_dupinfo)(NULL), *offers = NULL;
    hints->caps = FI_MSG | FI_RMA | FI_ATOMIC, hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = profile->memory_mode & FI_MR_VIRT_ADDR ? FI_MR_BASIC : 0;
    hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->fabric_attr->prov_name = strdup("tcp;ofi_rxm"), hints->fabric_attr->name = fabric ? strdup(fabric) : NULL;
    REQUIRE(!REAL(fi_getinfo)(FI_VERSION(1, 15), NULL, NULL, 0, hints, &offers), "the real provider offers nothing");
    REAL(fi_freeinfo)(hints);
    return offers;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **made, void *context) {
    struct port *port = calloc(1, sizeof *port);
    REQUIRE(!context, "the layer keeps each object's context for itself");
    port->info = real_offers(attributes->name), port->seed = 1;
    int code = REAL(fi_fabric)(port->info->fabric_attr, made, port);
    if (!code) WRAP((*made)->ops, fabric), port->fabric.domain = open_domain;
    return code;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags, const struct fi_info *hints, struct fi_info **found) {
    REQUIRE(version <= FI_VERSION(1, 15) && !node && !service && !flags, "it is asked for more than 1.15 has");
    const char *name = hints->fabric_attr->prov_name;
    if ((name && strcmp(name, profile->provider)) || profile->mode & ~hints->mode || profile->memory_mode & ~hints->domain_attr->mr_mode ||
        (hints->caps & FI_ATOMIC && !profile->has_atomics) || (hints->caps & FI_HMEM && strcmp(profile->name, "cxi")))
        return -FI_ENODATA;
    for (struct fi_info *info = *found = real_offers(NULL); info; info = info->next) {
        free(info->fabric_attr->prov_name), info->fabric_attr->prov_name = strdup(profile->provider);
        info->caps &= hints->caps | ~(FI_RMA | FI_ATOMIC), info->caps |= hints->caps & FI_HMEM, info->mode = profile->mode;
        info->domain_attr->mr_mode = profile->memory_mode, info->ep_attr->max_msg_size = profile->longest_message;
        if (profile->inject < info->tx_attr->inject_size) info->tx_attr->inject_size = profile->inject;
    }
    return 0;
}

uint32_t fi_version(void) { return FI_VERSION(1, 15); }
const char *fi_strerror(int number) { return REAL(fi_strerror)(number); }
struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
