// usage: matching SEED ROUNDS SWITCH...
// Random sends and receives, with wildcards, holes and truncation, against two plain lists.
// Lengths lie on both sides of each SWITCH, in bytes.
//
// Which receive gets which message does not depend on timing, so long as a wildcard source has only
// one sender to choose from. Every rank can draw any rank's plan from the seed.
#include "cases/check.h"
#include <string.h>

enum { MOST = 40, TAGS = 3, COMMS = 2, UNTOUCHED = 0xee };
static MPI_Comm comms[COMMS];
static MPI_Datatype every_other_byte;
static int switches, switch_at[16];
static uint64_t seed;

struct Message {
    int from, comm, tag, length, stride, synchronous, number;
};

struct Receive {
    int from, comm, tag, stride, room;
    const struct Message *match;
};

struct Plan {
    int messages, receives, post_after;
    struct Message message[MOST];
    struct Receive receive[MOST];
};

static int below(uint64_t *state, int bound) {
    uint64_t mixed = (*state += 0x9e3779b97f4a7c15u);
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9u;
    return (mixed ^ mixed >> 27) * 0x94d049bb133111ebu % 0x7fffffff % bound;
}

static int random_length(uint64_t *state) {
    int near = switch_at[below(state, switches)];
    switch (below(state, 4)) {
    case 0: return below(state, 64);
    case 1: return below(state, 3 * near);
    default: return near - 1 + below(state, 3);
    }
}

static int accepts(const struct Receive *r, const struct Message *m) {
    return r->comm == m->comm && (r->from == MPI_ANY_SOURCE || r->from == m->from) &&
           (r->tag == MPI_ANY_TAG || r->tag == m->tag);
}

// What `to` is sent in a round, and how it receives.
static void draw(struct Plan *plan, int round, int to) {
    uint64_t state = (seed * 1000 + round) * 1000 + to;
    int only_sender = below(&state, 2) ? below(&state, size) : -1;
    plan->messages = below(&state, MOST + 1);
    plan->receives = below(&state, MOST + 1);
    plan->post_after = below(&state, 2) ? below(&state, MOST) : 0;
    for (int i = 0; i < plan->messages; i++) {
        struct Message *m = &plan->message[i];
        m->from = only_sender < 0 ? below(&state, size) : only_sender;
        m->comm = below(&state, COMMS);
        m->tag = below(&state, TAGS);
        m->length = random_length(&state);
        m->stride = 1 + !below(&state, 4);
        m->synchronous = !below(&state, 6);
        m->number = round * MOST + i;
    }
    for (int i = 0; i < plan->receives; i++) {
        struct Receive *r = &plan->receive[i];
        int wild = only_sender >= 0 && below(&state, 2);
        r->from = wild ? MPI_ANY_SOURCE : only_sender < 0 ? below(&state, size) : only_sender;
        r->comm = below(&state, COMMS);
        r->tag = below(&state, 3) ? below(&state, TAGS) : MPI_ANY_TAG;
        r->stride = 1 + !below(&state, 4);
        r->match = NULL;
    }
    for (int i = 0; i < plan->messages; i++)
        for (int k = 0; k < plan->receives; k++)
            if (!plan->receive[k].match && accepts(&plan->receive[k], &plan->message[i])) {
                plan->receive[k].match = &plan->message[i];
                break;
            }
    for (int i = 0; i < plan->receives; i++) {
        struct Receive *r = &plan->receive[i];
        int length = r->match ? r->match->length : 10;
        r->room = below(&state, 8) ? length + below(&state, 3) : below(&state, length + 1);
    }
}

static unsigned char byte_of(const struct Message *m, int i) { return m->number * 37 + i * 7 + i / 251; }
static MPI_Datatype type_of(int stride) { return stride == 1 ? MPI_BYTE : every_other_byte; }

static unsigned char *new_room(const struct Receive *r) {
    return memset(malloc(r->room * r->stride + 1), UNTOUCHED, r->room * r->stride + 1);
}

static void verify(const struct Receive *r, unsigned char *room, int result, MPI_Status *status) {
    const struct Message *m = r->match;
    int class, count, fits = m->length <= r->room;
    MPI_Error_class(result, &class);
    CHECK(class == (fits ? MPI_SUCCESS : MPI_ERR_TRUNCATE));
    CHECK(status->MPI_SOURCE == m->from && status->MPI_TAG == m->tag);
    MPI_Get_count(status, MPI_BYTE, &count);
    CHECK(!fits || count == m->length);
    for (int at = 0; at <= r->room * r->stride; at++) {
        int i = at / r->stride, written = at % r->stride == 0 && i < m->length && i < r->room;
        // A truncated message need not be delivered at all.
        CHECK(room[at] == (written ? byte_of(m, i) : UNTOUCHED) || (!fits && room[at] == UNTOUCHED));
    }
    free(room);
}

static int send_all(int round, MPI_Request *sends, unsigned char **data) {
    int count = 0;
    for (int to = 0; to < size; to++) {
        struct Plan plan;
        draw(&plan, round, to);
        for (struct Message *m = plan.message; m < plan.message + plan.messages; m++) {
            if (m->from != rank) continue;
            data[count] = malloc(m->length * m->stride + 1);
            for (int i = 0; i < m->length; i++) data[count][i * m->stride] = byte_of(m, i);
            CHECK((m->synchronous ? MPI_Issend : MPI_Isend)(data[count], m->length, type_of(m->stride), to,
                                                            m->tag, comms[m->comm], &sends[count]) == MPI_SUCCESS);
            count++;
        }
    }
    return count;
}

static void receive_all(const struct Plan *plan) {
    MPI_Request requests[MOST];
    MPI_Status status;
    unsigned char *rooms[MOST];
    char matched[MOST] = {0};
    // Some rounds let messages pile up first.
    for (int i = 0, found; i < plan->post_after; i++) MPI_Iprobe(MPI_ANY_SOURCE, 0, WORLD, &found, &status);
    for (int i = 0; i < plan->receives; i++) {
        const struct Receive *r = &plan->receive[i];
        rooms[i] = new_room(r);
        MPI_Irecv(rooms[i], r->room, type_of(r->stride), r->from, r->tag, comms[r->comm], &requests[i]);
    }
    for (int i = plan->receives - 1; i >= 0; i--) {
        const struct Receive *r = &plan->receive[i];
        if (!r->match) continue;
        matched[r->match - plan->message] = 1;
        verify(r, rooms[i], MPI_Wait(&requests[i], &status), &status);
    }
    for (int i = 0; i < plan->messages; i++) {
        const struct Message *m = &plan->message[i];
        struct Receive r = {m->from, m->comm, MPI_ANY_TAG, 1, m->length, m};
        if (matched[i]) continue;
        unsigned char *room = new_room(&r);
        verify(&r, room, MPI_Recv(room, r.room, MPI_BYTE, r.from, r.tag, comms[r.comm], &status), &status);
    }
    for (int i = 0, cancelled; i < plan->receives; i++) {
        if (plan->receive[i].match) continue;
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], &status);
        MPI_Test_cancelled(&status, &cancelled);
        CHECK(cancelled && rooms[i][0] == UNTOUCHED);
        free(rooms[i]);
    }
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc > 3 && argc <= 3 + 16);
    seed = atoi(argv[1]);
    for (int i = 3; i < argc; i++) switch_at[switches++] = atoi(argv[i]);
    for (int i = 0; i < COMMS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        MPI_Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
    }
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &every_other_byte);
    MPI_Type_commit(&every_other_byte);
    MPI_Request *sends = calloc(size * MOST, sizeof *sends);
    unsigned char **data = calloc(size * MOST, sizeof *data);
    for (int round = 0; round < atoi(argv[2]); round++) {
        struct Plan plan;
        draw(&plan, round, rank);
        int count = send_all(round, sends, data);
        receive_all(&plan);
        for (int i = 0; i < count; i++) {
            CHECK(MPI_Wait(&sends[i], MPI_STATUS_IGNORE) == MPI_SUCCESS);
            free(data[i]);
        }
        MPI_Barrier(WORLD);
    }
    return MPI_Finalize();
}
