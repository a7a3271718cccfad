// What only the model of a driver offers: counts, and failures on demand.
#pragma once

#include "driver.h"

// Of the calls with `part` in their names.
static inline long calls(const char *part) { return ((long (*)(const char *))entry("gpu_model_calls"))(part); }

static inline long figure(const char *name) { return ((long (*)(const char *))entry("gpu_model_figure"))(name); }

// Until this is called with zero.
static inline void fail_calls(const char *part, int status) { ((void (*)(const char *, int))entry("gpu_model_fail"))(part, status); }

// How many such calls `statement` makes.
#define COST(part, statement)      \
    ({                             \
        long before = calls(part); \
        statement;                 \
        calls(part) - before;      \
    })
