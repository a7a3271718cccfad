// Collectives for Tutti: a barrier, a broadcast and an all-reduce that go through one rank.
//
// One function serves the blocking, non-blocking and persistent forms. Whatever is not offered, or is
// declined, goes to the next BCOL by priority. <tutti/component.h> has the contracts.
#include <tutti/component.h>

#include <stdlib.h>
#include <string.h>

struct star {
    size_t limit;
    uint64_t *calls;
};

// How far one call has got.
struct state {
    enum { BEGINNING, REDUCING, BROADCASTING } phase;
    uint32_t heard; // The last rank that rank 0 has begun to receive from.
    void *data, *theirs;
    size_t len;
};

static const char *open_bcol(tutti_host *host, void **self) {
    struct star *bcol = *self = malloc(sizeof *bcol);
    if (!bcol) return "there is no memory for it";
    bcol->limit = tutti_param_number(host, "limit");
    bcol->calls = tutti_counter(host, "calls", "Collectives carried out");
    tutti_log(TUTTI_INFO, "taking calls of up to %zu bytes", bcol->limit);
    return NULL;
}

static uint64_t offer(void *self, uint32_t size, uint32_t hosts) {
    (void)self, (void)size, (void)hosts;
    return 1 << TUTTI_BARRIER | 1 << TUTTI_BCAST | 1 << TUTTI_ALLREDUCE;
}

static tutti_outcome begin(struct star *bcol, struct tutti_call *call, struct state *state) {
    if (call->collective != TUTTI_BARRIER) state->data = tutti_receive_block(call, 0, &state->len);
    // The length is the same on all ranks, so all decline or none does.
    if (state->len > bcol->limit || call->is_bracketed) return TUTTI_DECLINED;
    ++*bcol->calls;
    state->phase = REDUCING;
    if (call->collective == TUTTI_BCAST) return TUTTI_DONE;
    const void *own = call->collective == TUTTI_ALLREDUCE ? tutti_send_block(call, 0, &state->len) : NULL;
    if (call->rank != 0) {
        tutti_start_send(call, 0, own, state->len);
    } else if (state->len > 0) {
        memmove(state->data, own, state->len);
        if (!(state->theirs = tutti_scratch(call, state->len))) return TUTTI_NO_MEMORY;
    }
    return TUTTI_DONE;
}

// Rank 0 hears from each other rank in turn and, in an all-reduce, combines what they give.
static tutti_outcome reduce(struct tutti_call *call, struct state *state) {
    tutti_outcome outcome;
    while ((outcome = tutti_test_all(call)) == TUTTI_DONE && call->rank == 0 && call->collective != TUTTI_BCAST) {
        if (state->heard > 0 && state->len > 0) tutti_combine(call, state->data, state->theirs, state->data, state->len);
        if (++state->heard == call->size) break;
        tutti_start_receive(call, state->heard, state->theirs, state->len);
    }
    return outcome;
}

// From the root, which is rank 0 in a collective that has none, to all the others.
static void broadcast(struct tutti_call *call, struct state *state) {
    state->phase = BROADCASTING;
    if (call->rank != call->root) tutti_start_receive(call, call->root, state->data, state->len);
    for (uint32_t to = 0; call->rank == call->root && to < call->size; to++)
        if (to != call->root) tutti_start_send(call, to, state->data, state->len);
}

static tutti_outcome advance(void *self, struct tutti_call *call) {
    struct state *state = call->state;
    tutti_outcome outcome = state->phase == BEGINNING ? begin(self, call, state) : TUTTI_DONE;
    if (outcome == TUTTI_DONE && state->phase == REDUCING && (outcome = reduce(call, state)) == TUTTI_DONE)
        broadcast(call, state);
    return outcome == TUTTI_DONE ? tutti_test_all(call) : outcome;
}

// Its priority is above the built-in ones', so that it wins.
TUTTI_BCOL("example", "0.1.0",
    TUTTI_FACT(about, "Barrier, broadcast and all-reduce through one rank")
    TUTTI_FACT(priority, "100")
    TUTTI_PARAM(limit, Bytes, "64k", "Longest broadcast or all-reduce that is taken. Beyond it, one rank is a bottleneck.")
) = {.open = open_bcol, .offer = offer, .state_bytes = sizeof(struct state), .advance = advance, .close = free};
