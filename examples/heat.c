// Heat spreading over a square plate whose edges are held at zero, on a grid that is cut into one
// tile per rank. Each step swaps halos with the four neighbours.
//
// The plate starts as one sine wave, which the scheme only scales, by a known factor per step. So
// the exact answer is known, and the program checks its own.
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 512, STEPS = 1000 }; // POINTS x POINTS inside the edges
static const double RATE = 0.2, PI = 3.14159265358979323846;

// One direction of this rank's tile.
struct Span {
    int first, count, before, after; // the last two are ranks
};

static struct Span span_of(MPI_Comm grid, int direction, int tiles, int place) {
    struct Span span = {.first = POINTS * place / tiles};
    span.count = POINTS * (place + 1) / tiles - span.first;
    MPI_Cart_shift(grid, direction, 1, &span.before, &span.after);
    return span;
}

static double wave(int row, int column) {
    return sin(PI * row / (POINTS + 1)) * sin(PI * column / (POINTS + 1));
}

// Sends the outermost lines of a tile to the neighbours, and fills the halo from theirs.
static void start_swap(double *first_line, int stride, struct Span span, MPI_Datatype line,
                       MPI_Comm grid, MPI_Request requests[4]) {
    MPI_Irecv(first_line - stride, 1, line, span.before, 0, grid, &requests[0]);
    MPI_Irecv(first_line + span.count * stride, 1, line, span.after, 0, grid, &requests[1]);
    MPI_Isend(first_line, 1, line, span.before, 0, grid, &requests[2]);
    MPI_Isend(first_line + (span.count - 1) * stride, 1, line, span.after, 0, grid, &requests[3]);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int ranks, rank, tiles[2] = {0, 0}, periodic[2] = {0, 0}, place[2];
    MPI_Comm grid;
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Dims_create(ranks, 2, tiles);
    MPI_Cart_create(MPI_COMM_WORLD, 2, tiles, periodic, 1, &grid);
    MPI_Comm_rank(grid, &rank);
    MPI_Cart_coords(grid, rank, 2, place);
    struct Span rows = span_of(grid, 0, tiles[0], place[0]);
    struct Span columns = span_of(grid, 1, tiles[1], place[1]);

    int width = columns.count + 2;
    double *now = calloc((rows.count + 2) * width, sizeof *now);
    double *next = calloc((rows.count + 2) * width, sizeof *next);
    if (!now || !next) MPI_Abort(grid, 1);
    for (int i = 1; i <= rows.count; i++)
        for (int j = 1; j <= columns.count; j++)
            now[i * width + j] = wave(rows.first + i, columns.first + j);

    MPI_Datatype row, column;
    MPI_Type_contiguous(columns.count, MPI_DOUBLE, &row);
    MPI_Type_vector(rows.count, 1, width, MPI_DOUBLE, &column);
    MPI_Type_commit(&row);
    MPI_Type_commit(&column);

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        MPI_Request requests[8];
        MPI_Status statuses[8];
        start_swap(now + width + 1, width, rows, row, grid, requests);
        start_swap(now + width + 1, 1, columns, column, grid, requests + 4);
        MPI_Waitall(8, requests, statuses);
        for (int i = 1; i <= rows.count; i++)
            for (int at = i * width + 1; at <= i * width + columns.count; at++) {
                double around = now[at - 1] + now[at + 1] + now[at - width] + now[at + width];
                next[at] = now[at] + RATE * (around - 4 * now[at]);
            }
        double *spent = now;
        now = next;
        next = spent;
    }
    double seconds = MPI_Wtime() - start;

    double scale = pow(1 - 4 * RATE * (1 - cos(PI / (POINTS + 1))), STEPS), error = 0;
    for (int i = 1; i <= rows.count; i++)
        for (int j = 1; j <= columns.count; j++) {
            double exact = scale * wave(rows.first + i, columns.first + j);
            error += fabs(now[i * width + j] - exact) / (POINTS * POINTS);
        }
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, grid);
    int right = error < 1e-12;
    if (rank == 0)
        printf("%d steps on %d x %d ranks in %.3f s; mean error %.1e: %s\n", STEPS, tiles[0],
               tiles[1], seconds, error, right ? "correct" : "WRONG");

    MPI_Type_free(&row);
    MPI_Type_free(&column);
    MPI_Comm_free(&grid);
    free(now);
    free(next);
    MPI_Finalize();
    return !right;
}
