// What the tests of the library's chapters share.
#pragma once

#include "../cases/check.h"
#include <string.h>
#include <sys/resource.h>

#define IGNORE MPI_STATUS_IGNORE
#define FAILS(class, call) CHECK(class_of(call) == MPI_ERR_##class)
// Whether an array of int starts with the given values.
#define HOLDS(array, ...) \
    (memcmp(array, (int[]){__VA_ARGS__}, sizeof((int[]){__VA_ARGS__})) == 0)

// Integers that no transport sends eagerly.
enum { LONG = 1 << 18 };

static inline int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int rank_in(MPI_Comm comm) {
    int found;
    MPI_Comm_rank(comm, &found);
    return found;
}

static inline int size_of(MPI_Comm comm) {
    int found;
    MPI_Comm_size(comm, &found);
    return found;
}

static inline int sum_over(MPI_Comm comm, int value) {
    int sum = -1;
    MPI_Allreduce(&value, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

// A new info object, from keys and values that take turns.
#define INFO(...) info_of((const char *[]){__VA_ARGS__, NULL})

static inline MPI_Info info_of(const char **words) {
    MPI_Info info;
    MPI_Info_create(&info);
    for (; *words; words += 2) MPI_Info_set(info, words[0], words[1]);
    return info;
}

static inline int has_hint(MPI_Info info, const char *key, const char *expected) {
    char value[MPI_MAX_INFO_VAL];
    int found;
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &found);
    return found && strcmp(value, expected) == 0;
}

// Whether the text of an error code has these words.
static inline int says(int code, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int len;
    MPI_Error_string(code, text, &len);
    return len == (int)strlen(text) && strstr(text, words);
}

// The most memory that this process has had.
static inline long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static inline void return_errors(MPI_Comm comm) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}
