// A transport for Tutti: datagrams over Unix sockets, between the ranks of one host.
//
// Put your own wire in their place. <tutti/component.h> has each entry's contract.
#include <tutti/component.h>

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { LONGEST_PAYLOAD = 64 << 10 };

// What a process publishes. Anyone on the host can send to its socket, but only the job knows the secret.
struct card { uint64_t name, secret; };

struct preamble {
    uint64_t secret, sender;
    struct tutti_header header;
};

struct datagrams {
    tutti_host *host;
    int socket;
    struct card own, *cards; // By peer.
    size_t card_count;
    bool is_stalled;
    uint64_t *messages_sent;
    struct { struct preamble preamble; char payload[LONGEST_PAYLOAD]; } incoming;
};

static struct sockaddr_un address_of(struct card card) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tutti-datagrams-%" PRIx64, card.name);
    return address;
}

static bool close_btl(void *self) {
    struct datagrams *btl = self;
    close(btl->socket);
    free(btl->cards);
    free(btl);
    return true;
}

static const char *open_btl(tutti_host *host, void **self) {
    struct datagrams *btl = *self = calloc(1, sizeof *btl);
    if (!btl) return "there is no memory for it";
    btl->host = host;
    btl->socket = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool has_name = btl->socket >= 0 && getrandom(&btl->own, sizeof btl->own, 0) == sizeof btl->own;
    struct sockaddr_un address = address_of(btl->own);
    if (!has_name || bind(btl->socket, (struct sockaddr *)&address, sizeof address)) {
        const char *reason = strerror(errno);
        close_btl(btl);
        return reason;
    }
    btl->messages_sent = tutti_counter(host, "messages_sent", "Datagrams sent");
    tutti_publish(host, &btl->own, sizeof btl->own);
    tutti_watch(host, btl->socket);
    tutti_log(TUTTI_INFO, "receiving at %s", address.sun_path + 1);
    return NULL;
}

static const char *reach(void *self, tutti_peer peer, struct tutti_limits *limits) {
    struct datagrams *btl = self;
    if (!tutti_is_local(btl->host, peer)) return "the peer is on another host";
    if (peer >= btl->card_count) {
        struct card *more = realloc(btl->cards, (peer + 1) * sizeof *more);
        if (!more) return "there is no memory for the peer's address";
        btl->cards = more, btl->card_count = peer + 1;
    }
    if (tutti_lookup(btl->host, peer, &btl->cards[peer], sizeof(struct card)) != sizeof(struct card))
        return "the peer has not opened it";
    limits->abilities = TUTTI_ORDERED;
    limits->max_payload = tutti_param_number(btl->host, "max_send_size");
    return NULL;
}

static tutti_outcome send_message(void *self, tutti_peer to, struct tutti_header header, const void *payload, size_t len) {
    struct datagrams *btl = self;
    struct sockaddr_un address = address_of(btl->cards[to]);
    struct preamble preamble = {btl->cards[to].secret, tutti_identity(btl->host, tutti_me(btl->host)), header};
    struct iovec parts[] = {{&preamble, sizeof preamble}, {(void *)payload, len}};
    struct msghdr datagram = {.msg_name = &address, .msg_namelen = sizeof address, .msg_iov = parts, .msg_iovlen = 2};
    if (sendmsg(btl->socket, &datagram, 0) >= 0) {
        ++*btl->messages_sent;
        return TUTTI_DONE;
    }
    if (errno == EAGAIN) {
        btl->is_stalled = true;
        return TUTTI_NO_ROOM;
    }
    tutti_peer_failed(btl->host, to, strerror(errno));
    return TUTTI_PEER_FAILED;
}

static bool poll_btl(void *self, tutti_sink *sink) {
    struct datagrams *btl = self;
    const struct preamble *preamble = &btl->incoming.preamble;
    ssize_t len = recv(btl->socket, &btl->incoming, sizeof btl->incoming, 0);
    if (len >= (ssize_t)sizeof *preamble && preamble->secret == btl->own.secret) {
        tutti_peer from = tutti_peer_with_identity(btl->host, preamble->sender);
        if (from != TUTTI_ANY_PEER) tutti_deliver(sink, from, preamble->header, btl->incoming.payload, len - sizeof *preamble);
    }
    return len >= 0;
}

// A datagram wakes the process through the watched socket, but room at a peer does not.
static tutti_sleep arm(void *self) {
    struct datagrams *btl = self;
    bool was_stalled = btl->is_stalled;
    btl->is_stalled = false;
    return was_stalled ? TUTTI_BRIEFLY : TUTTI_UNTIL_WOKEN;
}

// Its priority is above shared memory's 65536, so that it wins.
TUTTI_BTL("example", "0.1.0",
    TUTTI_FACT(about, "Datagrams over Unix sockets")
    TUTTI_FACT(priority, "70000")
    TUTTI_FACT(reach, "host")
    TUTTI_PARAM(max_send_size, Bytes, "16k", "Longest datagram. Longer ones mean fewer system calls.")
        TUTTI_FACT(min, "128") TUTTI_FACT(max, "64k")
) = {.open = open_btl, .reach = reach, .send = send_message, .poll = poll_btl, .arm = arm, .close = close_btl};
