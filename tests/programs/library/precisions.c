// ranks: 2
// Quadruple and half precision are reduced as gcc computes them, for edge values and random ones.
#include "library.h"

typedef unsigned __int128 Bits;
typedef _Float128 Quad;
enum { EDGES = 18, COUNT = 20000 };

static uint64_t next_random(void) {
    static uint64_t state = 1;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return state ^ state >> 32;
}

// The bits of a number with that many bits of fraction and exponent. The first are edges, in all pairs.
static Bits pattern(int fraction, int exponent, int index, int side) {
    Bits unit = (Bits)1 << fraction, infinity = ((1 << exponent) - 1) * unit, one = ((1 << (exponent - 1)) - 1) * unit;
    Bits sign = unit << exponent, noise = (Bits)next_random() << 64 | next_random();
    Bits edges[EDGES / 2] = {0, 1, unit - 1, unit, one, one + 1, infinity - 1, infinity, infinity + unit / 2};
    int edge = side ? index / EDGES : index % EDGES;
    if (index < EDGES * EDGES) return edges[edge / 2] | edge % 2 * sign;
    // Most are of like size, so that sums cancel and round.
    return index % 4 ? (noise & (sign | (8 * unit - 1))) + one : noise;
}

#define SAME(a, b) (memcmp(&(a), &(b), sizeof(a)) == 0 || ((a) != (a) && (b) != (b)))

#define CHECK_PRECISION(Real, real, complex, fraction, exponent)                                          \
    do {                                                                                                  \
        static Real given[2][COUNT], got[COUNT], *exposed;                                                \
        MPI_Op ops[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX, MPI_SUM, MPI_PROD};                          \
        MPI_Win win;                                                                                      \
        for (int index = 0; index < 2 * COUNT; index++) {                                                 \
            Bits bits = pattern(fraction, exponent, index / 2, index % 2);                                \
            memcpy(&given[index % 2][index / 2], &bits, sizeof(Real));                                    \
        }                                                                                                 \
        MPI_Win_allocate(sizeof got, 1, MPI_INFO_NULL, WORLD, &exposed, &win);                            \
        for (int op = 0; op < 6; op++) {                                                                  \
            MPI_Datatype type = op < 4 ? real : complex;                                                  \
            int count = op < 4 ? COUNT : COUNT / 2;                                                       \
            MPI_Allreduce(given[rank], got, count, type, ops[op], WORLD);                                 \
            memcpy(exposed, given[0], sizeof got);                                                        \
            MPI_Win_fence(0, win);                                                                        \
            MPI_Accumulate(given[1], count, type, !rank, 0, count, type, ops[op], win);                   \
            MPI_Win_fence(0, win);                                                                        \
            for (int at = 0; at < COUNT; at++) {                                                          \
                Real a = given[0][at], b = given[1][at], *x = &given[0][at & ~1], *y = &given[1][at & ~1]; \
                volatile Real first = x[0] * y[at % 2], second = x[1] * y[!(at % 2)];                     \
                Real wanted[] = {a + b, a * b, b < a ? b : a, b > a ? b : a, a + b,                       \
                                 at % 2 ? first + second : first - second};                               \
                /* Which of two equal or unordered operands is the least depends on their order. */      \
                if ((op == 2 || op == 3) && !(a < b || b < a)) continue;                                  \
                CHECK(SAME(got[at], wanted[op]) && SAME(exposed[at], wanted[op]));                        \
            }                                                                                             \
        }                                                                                                 \
        MPI_Win_free(&win);                                                                               \
    } while (0)

int main(void) {
    MPI_Datatype real, complex;
    start(2);
    MPI_Type_create_f90_real(33, MPI_UNDEFINED, &real);
    MPI_Type_create_f90_complex(33, MPI_UNDEFINED, &complex);
    CHECK_PRECISION(Quad, MPI_REAL16, MPI_COMPLEX32, 112, 15);
    CHECK_PRECISION(Quad, real, complex, 112, 15);
#if __LDBL_MANT_DIG__ == 113
    CHECK_PRECISION(long double, MPI_LONG_DOUBLE, MPI_C_LONG_DOUBLE_COMPLEX, 112, 15);
#endif
#if defined __FLT16_MAX__ && !defined OPEN_MPI
    CHECK_PRECISION(_Float16, MPI_REAL2, MPI_COMPLEX4, 10, 5);
#endif
    return MPI_Finalize();
}
