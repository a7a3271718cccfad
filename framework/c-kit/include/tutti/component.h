/* Writing a Tutti component in C. `tutti component new --language c KIND NAME` writes one that works,
 * with the Makefile that links it to libtutti_component.a.
 *
 * A component is a shared library with one TUTTI_BTL, TUTTI_PML or TUTTI_BCOL in it. These hold everywhere:
 *
 * - An instance is in one call at a time, but successive calls may come from different threads.
 * - No entry blocks. The core does all waiting.
 * - Memory that is lent to a call is valid until the call returns.
 * - An entry that returns `const char *` returns NULL if all is well, and otherwise the cause and the cure,
 *   which are copied at once. From `open` that means "I cannot run here".
 * - An entry that is marked optional may be left NULL.
 */
#ifndef TUTTI_COMPONENT_H
#define TUTTI_COMPONENT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The manifest, which tools and ranks read without loading the library ---- */

/* A line such as TUTTI_FACT(priority, "100"). Among the keys are `about`, `priority` (the highest wins),
 * `reach` ("host" or "network", for a BTL), `uses` ("btl", for a PML), `channels` ("true" if several
 * instances may be called at once), `needs_library`, `needs_path`, `needs_env` and `on_request`. */
#define TUTTI_FACT(key, value) #key " " value "\n"

/* A parameter, which users see as KIND_NAME_name. Parameters come after all facts. The type is Int, Count,
 * Bytes, Flag, Text, List or Duration, and the default is spelled as a user would. Rules may follow it, as
 * in TUTTI_PARAM(size, Bytes, "16k", "Help.") TUTTI_FACT(min, "128") TUTTI_FACT(max, "64k"). */
#define TUTTI_PARAM(name, type, value, help) "param " #name "\ntype " #type "\ndefault " value "\nhelp " help "\n"

/* Each takes the name, the component's own version, the facts and parameters, and then its entries, as in
 * TUTTI_BTL("acme", "1.0", TUTTI_FACT(priority, "100")) = {.open = ...}; */
#define TUTTI_BTL(name, version, lines) TUTTI_COMPONENT_(btl, name, version, lines)
#define TUTTI_PML(name, version, lines) TUTTI_COMPONENT_(pml, name, version, lines)
#define TUTTI_BCOL(name, version, lines) TUTTI_COMPONENT_(bcol, name, version, lines)

#define TUTTI_INTERFACE "1.1.0"
#define TUTTI_COMPONENT_(kind, name, version, lines) \
    TUTTI_MANIFEST_("tutti-manifest 1\nframework " #kind "\nname " name "\nversion " version "\ninterface " TUTTI_INTERFACE "\n" lines); \
    extern const struct tutti_##kind tutti_entries; \
    const struct tutti_##kind tutti_entries
#define TUTTI_MANIFEST_(text) \
    extern const char tutti_manifest[]; \
    __attribute__((section(".tutti.manifest"), visibility("default"))) const char tutti_manifest[] = text

/* ---- Words that all kinds share ---- */

/* A process, as this one numbers them. More may appear at any time. */
typedef uint32_t tutti_peer;
#define TUTTI_ANY_PEER UINT32_MAX

typedef enum {
    TUTTI_DONE,
    TUTTI_PENDING,     /* Started, and not yet finished. */
    TUTTI_NO_ROOM,     /* Nothing was done. The caller polls, and tries again. */
    TUTTI_DECLINED,    /* Nothing was done. The caller does it another way. */
    TUTTI_CANCELLED,   /* Withdrawn before it matched. */
    TUTTI_TRUNCATED,   /* The message was longer than its room. */
    TUTTI_UNREACHABLE, /* No transport leads to the peer. */
    TUTTI_PEER_FAILED, /* tutti_peer_failed has been told why. */
    TUTTI_NO_MEMORY,
} tutti_outcome;

/* How long the process may sleep before the component needs another poll, in microseconds. */
typedef uint32_t tutti_sleep;
#define TUTTI_NOT_NOW 0
#define TUTTI_BRIEFLY 1000
#define TUTTI_UNTIL_WOKEN UINT32_MAX /* A descriptor of tutti_watch will be readable. */

/* ---- The core's services. A host is valid from `open` until `close` has finished. ---- */

typedef struct tutti_host tutti_host;

/* A parameter of the component's own, by its short name. Durations are nanoseconds, and flags 0 or 1. */
int64_t tutti_param_number(tutti_host *, const char *name);
/* The same as text, which lasts as long as the host. A list has commas. */
const char *tutti_param_text(tutti_host *, const char *name);

/* Registers a total for `mpiexec --stats` and MPI_T. Add to it within the component's entries. */
uint64_t *tutti_counter(tutti_host *, const char *name, const char *help);

/* Warnings always show, and the others from KIND_base_verbose 10, 40 and 60. */
typedef enum { TUTTI_WARN, TUTTI_INFO, TUTTI_DEBUG, TUTTI_TRACE } tutti_level;
void tutti_log_text(tutti_level, const char *text);
__attribute__((format(printf, 2, 3))) static inline void tutti_log(tutti_level level, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tutti_log_text(level, text);
}

/* Ends the job. The core adds the rank, the host and the component's name. */
__attribute__((noreturn)) void tutti_fatal(tutti_host *, const char *message);
/* Reports that the peer, or the way to it, has failed. */
void tutti_peer_failed(tutti_host *, tutti_peer, const char *reason);

tutti_peer tutti_me(tutti_host *);
/* How many processes were started together: a hint, not a bound. */
uint32_t tutti_ranks(tutti_host *);
/* Whether the peer can share memory with this process. */
bool tutti_is_local(tutti_host *, tutti_peer);
/* A number for the peer that is the same in every process, and so can be sent. Not during `open`. */
uint64_t tutti_identity(tutti_host *, tutti_peer);
/* The reverse, or TUTTI_ANY_PEER for a stranger. */
tutti_peer tutti_peer_with_identity(tutti_host *, uint64_t identity);

/* During `open`: tells this component in other processes how to reach this one, in a kilobyte or two. */
void tutti_publish(tutti_host *, const void *address, size_t len);
/* Later: copies as much as fits of what the peer has published. Returns its whole length, or -1 if the
 * component is not open there. It may ask the launcher, so keep the answer. */
ptrdiff_t tutti_lookup(tutti_host *, tutti_peer, void *room, size_t len);

/* Has the process wake whenever the descriptor is readable, until that is closed. */
void tutti_watch(tutti_host *, int descriptor);
/* Makes sure of one more poll within a millisecond or so, even if the program makes no call. */
void tutti_poll_soon(tutti_host *);
/* While a component is busy, it is polled whenever the program has been away for 2 ms or so. */
void tutti_keep_polling(tutti_host *, bool is_busy);

/* ---- BTL: moves bytes between two processes ---- */

/* Two words that travel with every message. Only the PML gives them meaning. */
struct tutti_header { uint64_t first, second; };

enum {
    TUTTI_ORDERED = 1, /* Messages to the peer arrive in the order sent. */
    TUTTI_PUT = 2,
    TUTTI_GET = 4,
    TUTTI_ATOMIC = 16,
};

/* The way to one peer. Fields that `reach` leaves at zero get values that suit `max_payload`. */
struct tutti_limits {
    uint64_t abilities;
    size_t max_payload; /* At least 128. Longer messages are cut into pieces. */
    size_t eager_limit; /* The longest message to send before its receive is known to be posted. */
    size_t direct_min;  /* The shortest for which a put or get beats sending pieces. */
    size_t least_piece; /* Long messages are cut no finer. */
    size_t reserved[3];
};

/* Memory that is open to puts and gets. It is sent to the peer as it stands. */
struct tutti_region { uint64_t address, len, key[4]; };

struct tutti_transfer {
    struct tutti_region local, remote;
    uint64_t local_offset, remote_offset, len, token;
};

enum { TUTTI_FETCH_ADD, TUTTI_COMPARE_SWAP };

/* On an aligned 64-bit word. `old` need not be registered. */
struct tutti_atomic {
    struct tutti_region remote;
    uint64_t remote_offset, operation, operand, expected, *old, token;
};

/* Where a poll reports what has happened. */
typedef struct tutti_sink tutti_sink;
/* Hands a message up. `false` asks for no more in this poll, if the BTL can hold them back. */
bool tutti_deliver(tutti_sink *, tutti_peer from, struct tutti_header, const void *payload, size_t len);
/* Reports the end of a put, get or atomic that was TUTTI_PENDING. */
void tutti_completed(tutti_sink *, uint64_t token, tutti_outcome);

/* It delivers every message that it accepts exactly once, or reports the peer as failed. */
struct tutti_btl {
    /* Gets ready to receive, publishes its address, and sets the `self` of the other entries. */
    const char *(*open)(tutti_host *, void **self);
    /* Comes before the first send to the peer, and may be repeated. Both ends must reach one verdict. */
    const char *(*reach)(void *self, tutti_peer, struct tutti_limits *);
    /* Now or not at all: TUTTI_DONE once the payload is copied, TUTTI_NO_ROOM or TUTTI_PEER_FAILED. */
    tutti_outcome (*send)(void *self, tutti_peer to, struct tutti_header, const void *payload, size_t len);
    /* Returns whether anything happened. It is called in a tight loop. */
    bool (*poll)(void *self, tutti_sink *);
    /* Comes before the process sleeps. */
    tutti_sleep (*arm)(void *self);
    /* Repeated until all that was accepted is safely on its way. It then frees `self`, and returns true. */
    bool (*close)(void *self);

    /* The rest are optional. This fills in the region's key, or declines. */
    tutti_outcome (*register_region)(void *self, tutti_peer, struct tutti_region *);
    void (*deregister_region)(void *self, const struct tutti_region *);
    /* Each ends only once its data is in place: TUTTI_DONE, or TUTTI_PENDING and later tutti_completed. */
    tutti_outcome (*put)(void *self, tutti_peer, const struct tutti_transfer *);
    tutti_outcome (*get)(void *self, tutti_peer, const struct tutti_transfer *);
    tutti_outcome (*atomic)(void *self, tutti_peer, const struct tutti_atomic *);
    /* Frees what is kept for the peer. Unless that has failed, it is repeated until it returns true. */
    bool (*part)(void *self, tutti_peer, bool has_failed);
};

/* ---- PML: matches sends with receives ---- */

#define TUTTI_ANY (-1) /* In a receive or probe: any source, or any tag. */

struct tutti_envelope {
    tutti_peer peer;  /* TUTTI_ANY_PEER exactly when the source is TUTTI_ANY. */
    uint32_t context; /* The receiver's number for the communicator. */
    int32_t source;   /* The sender's rank in that. */
    int32_t tag;
};

/* A message that no receive has matched. `message` is the PML's own name for one that is claimed. */
struct tutti_probed { struct tutti_envelope envelope; size_t len; uint64_t message; };

/* A send or a receive, which is the PML's until it completes it. Its bytes may be scattered. */
typedef struct tutti_request tutti_request;
struct tutti_envelope tutti_request_envelope(tutti_request *);
/* Of a send's data, or of a receive's room. */
size_t tutti_request_len(tutti_request *);
/* Where those bytes are if they lie side by side, and otherwise NULL. */
void *tutti_request_address(tutti_request *);
/* Whether a send may be completed only once a receive has matched it. */
bool tutti_request_is_synchronous(tutti_request *);
void tutti_request_read(tutti_request *send, size_t offset, void *to, size_t len);
/* What does not fit is left out. */
void tutti_request_write(tutti_request *receive, size_t offset, const void *from, size_t len);
/* Completes a receive whose data is in place. `len` is the message's whole length. */
void tutti_request_finish(tutti_request *receive, struct tutti_envelope message, size_t len);
/* Completes a send, or a receive that has got no message. */
void tutti_request_complete(tutti_request *, tutti_outcome);

/* For a PML that `uses` "btl". This gives the number of the BTL for the peer, or -1 if none reaches it. */
int tutti_route(tutti_host *, tutti_peer, struct tutti_limits *);
tutti_outcome tutti_send_by(tutti_host *, int btl, tutti_peer to, struct tutti_header, const void *payload, size_t len);
/* `deliver` must call none of these four, so it queues any answer. */
typedef bool tutti_receiver(void *self, tutti_peer from, struct tutti_header, const void *payload, size_t len);
bool tutti_poll_btls(tutti_host *, tutti_receiver *deliver, void *self);
tutti_sleep tutti_arm_btls(tutti_host *);

/* Messages from one process are matched in the order sent, each by the oldest receive that fits, and a
 * receive takes the oldest message that fits. */
struct tutti_pml {
    const char *(*open)(tutti_host *, void **self);
    void (*send)(void *self, tutti_request *);
    void (*receive)(void *self, tutti_request *);
    /* TUTTI_DONE if it has filled `found` in, and TUTTI_PENDING if nothing matches yet. With `claim`, the
     * message is taken out of matching and kept for `receive_claimed`. */
    tutti_outcome (*probe)(void *self, struct tutti_envelope wanted, bool claim, struct tutti_probed *found);
    void (*receive_claimed)(void *self, uint64_t message, tutti_request *);
    /* If it can withdraw the request, it completes it as TUTTI_CANCELLED. */
    void (*cancel)(void *self, tutti_request *);
    /* The last three are as a BTL's `poll`, `arm` and `close`. */
    bool (*progress)(void *self);
    tutti_sleep (*arm)(void *self);
    bool (*close)(void *self);
};

/* ---- BCOL: carries out collectives ---- */

/* A side with "each" has a block for each rank, and any other has block 0 alone. */
typedef enum {
    TUTTI_BARRIER,        /* No blocks. */
    TUTTI_BCAST,          /* Receive one. At the root, that is the source. */
    TUTTI_GATHER,         /* Send one; the root receives each. */
    TUTTI_GATHERV,
    TUTTI_SCATTER,        /* The root sends each; receive one. */
    TUTTI_SCATTERV,
    TUTTI_ALLGATHER,      /* Send one, receive each. */
    TUTTI_ALLGATHERV,
    TUTTI_ALLTOALL,       /* Send each, receive each. */
    TUTTI_ALLTOALLV,
    TUTTI_REDUCE,         /* Send one; the root receives one. */
    TUTTI_ALLREDUCE,      /* Send one, receive one. All ranks must get the same bits. */
    TUTTI_REDUCE_SCATTER, /* Send each, receive one. */
    TUTTI_SCAN,           /* Send one, receive one. */
    TUTTI_EXSCAN,         /* The same, but rank 0 receives nothing. */
} tutti_collective;

/* Only tutti_combine can apply an operation or a type that is not listed. */
typedef enum {
    TUTTI_SUM = 1, TUTTI_PROD, TUTTI_MIN, TUTTI_MAX, TUTTI_BAND, TUTTI_BOR, TUTTI_BXOR, TUTTI_LAND, TUTTI_LOR, TUTTI_LXOR,
} tutti_operation;
typedef enum {
    TUTTI_INT8 = 1, TUTTI_INT16, TUTTI_INT32, TUTTI_INT64, TUTTI_UINT8 = 6, TUTTI_UINT16, TUTTI_UINT32, TUTTI_UINT64,
    TUTTI_FLOAT32 = 12, TUTTI_FLOAT64,
} tutti_element_type;

/* One collective on one rank. */
struct tutti_call {
    tutti_collective collective;
    uint32_t rank, size, root;
    tutti_operation operation;
    tutti_element_type element_type;
    bool is_persistent; /* Ranks may start those in different orders, and all others in one. */
    bool is_bracketed;  /* Its operands must be combined in Tutti's own order. Decline it. */
    void *team;         /* What `attach` returned. */
    void *state;        /* `state_bytes` of the component's own, which begin as zeros. */
};

/* A block, as contiguous bytes that last as long as the call. One that is scattered is copied in now, and
 * out at the end. A send block may be this rank's own receive block. */
const void *tutti_send_block(struct tutti_call *, size_t index, size_t *len);
void *tutti_receive_block(struct tutti_call *, size_t index, size_t *len);
/* More memory that lasts as long, or NULL. */
void *tutti_scratch(struct tutti_call *, size_t len);
/* The process that has a rank. */
tutti_peer tutti_call_peer(struct tutti_call *, uint32_t rank);
/* Each starts a message, in memory that lasts as long as the call. They match in the order started. */
void tutti_start_send(struct tutti_call *, uint32_t to, const void *data, size_t len);
void tutti_start_receive(struct tutti_call *, uint32_t from, void *room, size_t len);
/* TUTTI_DONE once all have ended, TUTTI_PENDING until then, or a failure for `advance` to return. */
tutti_outcome tutti_test_all(struct tutti_call *);
/* Applies a reduction's operation. Each operand either is `out` or does not overlap it. */
void tutti_combine(struct tutti_call *, const void *left, const void *right, void *out, size_t len);

/* Every decision must come from what all ranks share: the team's size, parameters, and lengths in bytes. */
struct tutti_bcol {
    const char *(*open)(tutti_host *, void **self);
    /* The collectives that it would take for such a team, in all three forms: a bit for each. */
    uint64_t (*offer)(void *self, uint32_t size, uint32_t hosts);
    size_t state_bytes;
    /* Called as the job progresses, until it no longer returns TUTTI_PENDING. TUTTI_DECLINED passes the call
     * on to the next BCOL, if all ranks do so and have left the blocks as they were. */
    tutti_outcome (*advance)(void *self, struct tutti_call *);
    /* Frees `self`. */
    void (*close)(void *self);

    /* Optional: state for one team, made before its first call. Neither may communicate. */
    void *(*attach)(void *self, uint32_t rank, uint32_t size);
    void (*detach)(void *team);
};

#ifdef __cplusplus
}
#endif
#endif
