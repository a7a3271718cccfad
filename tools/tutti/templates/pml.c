// A messaging layer for Tutti, as plain as one can be: it copies every message whole, sends it in pieces
// over a BTL that keeps order, and matches by searching two lists.
//
// A PML with a network of its own leaves out `uses`. <tutti/component.h> has each entry's contract.
#include <tutti/component.h>

#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

// Kinds of packet. A message is any number of pieces, and then its envelope. A synchronous one's envelope
// has a ticket, which is sent back in MATCHED.
enum { PIECE, ENVELOPE, MATCHED };

// A packet to send, a message that has come, or a request that waits.
struct item {
    TAILQ_ENTRY(item) link;
    struct tutti_envelope envelope;
    struct tutti_header header;
    tutti_request *request;
    uint64_t ticket;
    size_t len;
    char *bytes;
};
TAILQ_HEAD(list, item);

struct route { bool is_known; int btl; size_t longest; };

struct plain {
    tutti_host *host;
    struct list outbox, arriving, unexpected, claimed, posted, unmatched_sends;
    struct route *routes; // By peer.
    size_t route_count;
    uint64_t last_ticket, *messages_sent;
};

static void *resized(struct plain *pml, void *memory, size_t len) {
    if (!(memory = realloc(memory, len + 1))) tutti_fatal(pml->host, "there is no memory for a message");
    return memory;
}

// The item gets room for `len` bytes.
static struct item *append(struct plain *pml, struct list *list, struct item value) {
    struct item *item = resized(pml, NULL, sizeof *item);
    *item = value, item->bytes = resized(pml, NULL, value.len);
    TAILQ_INSERT_TAIL(list, item, link);
    return item;
}

static void discard(struct list *list, struct item *item) {
    TAILQ_REMOVE(list, item, link);
    free(item->bytes);
    free(item);
}

static void move(struct list *from, struct list *to, struct item *item) {
    TAILQ_REMOVE(from, item, link);
    TAILQ_INSERT_TAIL(to, item, link);
}

#define FIND(item, list, condition) TAILQ_FOREACH(item, list, link) if (condition) break

static bool accepts(struct tutti_envelope wanted, struct tutti_envelope message) {
    return wanted.context == message.context && (wanted.source == TUTTI_ANY || wanted.source == message.source) &&
           (wanted.tag == TUTTI_ANY || wanted.tag == message.tag);
}

// Its BTL is -1 if there is none.
static struct route route_to(struct plain *pml, tutti_peer peer) {
    if (peer >= pml->route_count) pml->routes = resized(pml, pml->routes, (peer + 1) * sizeof *pml->routes);
    while (pml->route_count <= peer) pml->routes[pml->route_count++].is_known = false;
    if (!pml->routes[peer].is_known) {
        struct tutti_limits limits = {0};
        int btl = tutti_route(pml->host, peer, &limits);
        pml->routes[peer] = (struct route){true, limits.abilities & TUTTI_ORDERED ? btl : -1, limits.max_payload};
    }
    return pml->routes[peer];
}

// Sends what there is room for, and returns whether that was anything.
static bool flush(struct plain *pml) {
    bool has_sent = false;
    for (struct item *packet; (packet = TAILQ_FIRST(&pml->outbox)); has_sent = true) {
        tutti_peer to = packet->envelope.peer;
        tutti_outcome outcome = tutti_send_by(pml->host, route_to(pml, to).btl, to, packet->header, packet->bytes, packet->len);
        if (outcome == TUTTI_NO_ROOM) break;
        if (packet->request) tutti_request_complete(packet->request, outcome);
        discard(&pml->outbox, packet);
    }
    return has_sent;
}

static void queue_ticket(struct plain *pml, struct item packet) {
    packet.len = sizeof packet.ticket;
    memcpy(append(pml, &pml->outbox, packet)->bytes, &packet.ticket, packet.len);
}

static void hand_over(struct plain *pml, struct list *list, struct item *message, tutti_request *receive) {
    if (message->ticket) queue_ticket(pml, (struct item){.envelope = message->envelope, .header = {MATCHED, 0}, .ticket = message->ticket});
    tutti_request_write(receive, 0, message->bytes, message->len);
    tutti_request_finish(receive, message->envelope, message->len);
    discard(list, message);
}

static void start_send(void *self, tutti_request *send) {
    struct plain *pml = self;
    struct tutti_envelope to = tutti_request_envelope(send);
    struct route route = route_to(pml, to.peer);
    if (route.btl < 0) {
        tutti_request_complete(send, TUTTI_UNREACHABLE);
        return;
    }
    for (size_t at = 0, len = tutti_request_len(send); at < len; at += route.longest) {
        struct item piece = {.envelope = to, .header = {PIECE, 0}, .len = len - at < route.longest ? len - at : route.longest};
        tutti_request_read(send, at, append(pml, &pml->outbox, piece)->bytes, piece.len);
    }
    struct item last = {.envelope = to, .header = {ENVELOPE | (uint64_t)to.context << 32, (uint64_t)to.source << 32 | to.tag}};
    if (tutti_request_is_synchronous(send)) {
        last.ticket = append(pml, &pml->unmatched_sends, (struct item){.request = send, .ticket = ++pml->last_ticket})->ticket;
    } else {
        last.request = send;
    }
    queue_ticket(pml, last);
    ++*pml->messages_sent;
    flush(pml);
}

static tutti_outcome probe(void *self, struct tutti_envelope wanted, bool claim, struct tutti_probed *found) {
    struct plain *pml = self;
    struct item *message;
    if (wanted.peer != TUTTI_ANY_PEER && route_to(pml, wanted.peer).btl < 0) return TUTTI_UNREACHABLE;
    FIND(message, &pml->unexpected, accepts(wanted, message->envelope));
    if (!message) return TUTTI_PENDING;
    *found = (struct tutti_probed){message->envelope, message->len, (uintptr_t)message};
    if (claim) move(&pml->unexpected, &pml->claimed, message);
    return TUTTI_DONE;
}

static void receive_claimed(void *self, uint64_t message, tutti_request *receive) {
    struct plain *pml = self;
    hand_over(pml, &pml->claimed, (struct item *)(uintptr_t)message, receive);
    flush(pml);
}

static void start_receive(void *self, tutti_request *receive) {
    struct plain *pml = self;
    struct tutti_envelope wanted = tutti_request_envelope(receive);
    struct tutti_probed found;
    tutti_outcome outcome = probe(pml, wanted, true, &found);
    if (outcome == TUTTI_DONE) receive_claimed(pml, found.message, receive);
    else if (outcome == TUTTI_PENDING) append(pml, &pml->posted, (struct item){.envelope = wanted, .request = receive});
    else tutti_request_complete(receive, outcome);
}

static void cancel(void *self, tutti_request *request) {
    struct plain *pml = self;
    struct item *posted;
    FIND(posted, &pml->posted, posted->request == request);
    if (!posted) return;
    discard(&pml->posted, posted);
    tutti_request_complete(request, TUTTI_CANCELLED);
}

// It cannot send, so it queues.
static bool deliver(void *self, tutti_peer from, struct tutti_header header, const void *payload, size_t len) {
    struct plain *pml = self;
    struct item *message, *waiting;
    uint64_t kind = header.first & 0xff, ticket = 0;
    if (kind != PIECE) memcpy(&ticket, payload, sizeof ticket);
    if (kind == MATCHED) {
        FIND(waiting, &pml->unmatched_sends, waiting->ticket == ticket);
        tutti_request_complete(waiting->request, TUTTI_DONE);
        discard(&pml->unmatched_sends, waiting);
        return true;
    }
    FIND(message, &pml->arriving, message->envelope.peer == from);
    if (!message) message = append(pml, &pml->arriving, (struct item){.envelope.peer = from});
    if (kind == PIECE) {
        message->bytes = resized(pml, message->bytes, message->len + len);
        memcpy(message->bytes + message->len, payload, len);
        message->len += len;
        return true;
    }
    message->envelope = (struct tutti_envelope){from, header.first >> 32, header.second >> 32, (int32_t)header.second};
    message->ticket = ticket;
    move(&pml->arriving, &pml->unexpected, message);
    FIND(waiting, &pml->posted, accepts(waiting->envelope, message->envelope));
    if (waiting) hand_over(pml, &pml->unexpected, message, waiting->request), discard(&pml->posted, waiting);
    return true;
}

static bool progress(void *self) {
    struct plain *pml = self;
    bool has_received = tutti_poll_btls(pml->host, deliver, pml);
    return flush(pml) || has_received;
}

static tutti_sleep arm(void *self) {
    struct plain *pml = self;
    return flush(pml) ? TUTTI_NOT_NOW : tutti_arm_btls(pml->host);
}

#define ALL_LISTS(pml) {&pml->outbox, &pml->arriving, &pml->unexpected, &pml->claimed, &pml->posted, &pml->unmatched_sends, NULL}

static const char *open_pml(tutti_host *host, void **self) {
    struct plain *pml = *self = calloc(1, sizeof *pml);
    if (!pml) return "there is no memory for it";
    struct list *lists[] = ALL_LISTS(pml);
    for (struct list **list = lists; *list; list++) TAILQ_INIT(*list);
    pml->host = host;
    pml->messages_sent = tutti_counter(host, "messages_sent", "Messages sent");
    tutti_log(TUTTI_INFO, "matching for a job of %u", tutti_ranks(host));
    return NULL;
}

static bool close_pml(void *self) {
    struct plain *pml = self;
    struct list *lists[] = ALL_LISTS(pml);
    for (struct list **list = lists; *list; list++)
        for (struct item *item = TAILQ_FIRST(*list), *next; item; item = next) next = TAILQ_NEXT(item, link), discard(*list, item);
    free(pml->routes);
    free(pml);
    return true;
}

// Its priority is above ob1's 20, so that it wins.
TUTTI_PML("example", "0.1.0",
    TUTTI_FACT(about, "Copies every message, and matches by searching")
    TUTTI_FACT(priority, "60")
    TUTTI_FACT(uses, "btl")
) = {
    .open = open_pml, .send = start_send, .receive = start_receive, .probe = probe, .receive_claimed = receive_claimed,
    .cancel = cancel, .progress = progress, .arm = arm, .close = close_pml,
};
