// What the tests of the library's chapters share.
#pragma once

#include "../cases/check.h"
#include <string.h>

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

static inline void return_errors(MPI_Comm comm) {
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
}
