// Buffers of integers in a few shapes, with gaps that no call may touch.
#pragma once

#include "../library/library.h"
#include "placed.h"

enum Shape { DENSE, STRIDED, BACKWARD, UNEVEN, SHAPES };
enum { UNSET = -7, UNEVEN_PERIOD = 5 };

typedef struct {
    enum Shape shape;
    int len, span, count;
    MPI_Datatype type;
    Placed memory;
    int *buffer;
} Shaped;

// Where the `n`th integer lies.
static inline int index_of(const Shaped *it, int n) {
    static const int uneven[UNEVEN_PERIOD] = {0, 1, 4, 3, 7};
    if (it->shape == UNEVEN) return 1 + n / UNEVEN_PERIOD * 9 + uneven[n % UNEVEN_PERIOD];
    return 1 + (it->shape == DENSE ? n : it->shape == STRIDED ? 3 * n : 2 * (it->len - 1 - n));
}

static inline int value_of(int seed, int n) { return mix((uint64_t)seed << 32 | n) % 100000; }

// Sets the first `len` integers to those of `seed`, and unsets the rest.
static inline void refill(Shaped *it, int seed, int len) {
    int *all = (int *)it->memory.host;
    for (int at = 0; at < it->span; at++) all[at] = UNSET;
    for (int n = 0; n < len; n++) all[index_of(it, n)] = value_of(seed, n);
    upload(&it->memory);
}

// Of `len` integers, which are unset.
static inline Shaped shaped(enum Shape shape, int len) {
    Shaped it = {shape, len, 3 * len + 12, shape == DENSE ? len : 1, MPI_INT};
    if (shape == STRIDED || shape == BACKWARD) MPI_Type_vector(len, 1, shape == STRIDED ? 3 : -2, MPI_INT, &it.type);
    if (shape == UNEVEN) {
        int *places = malloc((len + 1) * sizeof(int));
        for (int n = 0; n < len; n++) places[n] = index_of(&it, n) - 1;
        MPI_Type_create_indexed_block(len, 1, places, MPI_INT, &it.type);
        free(places);
    }
    if (shape != DENSE) MPI_Type_commit(&it.type);
    it.memory = place(calloc(it.span, sizeof(int)), it.span * sizeof(int));
    it.buffer = (int *)it.memory.at + (len ? index_of(&it, 0) : 0);
    refill(&it, 0, 0);
    return it;
}

#define DATA(it) (it).buffer, (it).count, (it).type

// Whether its first `len` integers are `times` those of `seed`, and all else is unset.
static inline int has_multiples(const Shaped *it, int seed, int len, int times) {
    int *all = download(&it->memory), set = 0;
    for (int n = 0; n < len; n++)
        if (all[index_of(it, n)] != times * value_of(seed, n)) return 0;
    for (int at = 0; at < it->span; at++) set += all[at] != UNSET;
    return set == len;
}

static inline int has_values(const Shaped *it, int seed, int len) { return has_multiples(it, seed, len, 1); }

static inline void discard(Shaped *it) {
    free(retrieve(&it->memory));
    if (it->shape != DENSE) MPI_Type_free(&it->type);
}

// For `usage: PROGRAM SEED ROUNDS BITS`, where no buffer has 2^BITS integers.
static int rounds, bits;

static inline void start_random(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(argc >= 4);
    random_state = mix(atoi(argv[1])), rounds = atoi(argv[2]), bits = atoi(argv[3]);
}
