// A seeded generator that gives every rank the same numbers.
#pragma once

#include <stdint.h>

static uint64_t random_state;

static inline uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 29) * 0xd6e8feb86659fd93u;
    return bits ^ bits >> 32;
}

// From 0 to `limit` - 1.
static inline int below(int limit) { return mix(++random_state) % limit; }

// From 0 to 2^bits - 1, with every order of magnitude equally likely.
static inline int any_scale(int bits) { return below(1 << below(bits + 1)); }
