// Short blocks of the `v` collectives, evenly spaced or all but so, arrive in their places and nowhere else.
#include "../library/library.h"

enum { LONGEST = 30, MOST_RANKS = 8, PITCH = LONGEST + 2, CELLS = (MOST_RANKS + 1) * PITCH, UNTOUCHED = -1 };
enum Spacing { PACKED, GAPS, BACKWARDS, LAST_MOVED, LAST_SHORTER, SPACINGS };
static int counts[MOST_RANKS], places[MOST_RANKS], out[CELLS], in[CELLS], step;

static int value(int from, int at) { return (step * MOST_RANKS + from) * CELLS + at; }

static void begin(void) {
    step++;
    for (int at = 0; at < CELLS; at++) out[at] = value(rank, at), in[at] = UNTOUCHED;
}

// Clears what it has checked, so that `end` finds whatever else was written.
static void expect(int place, int count, int from, int start) {
    for (int at = 0; at < count; at++) {
        CHECK(in[place + at] == value(from, start + at));
        in[place + at] = UNTOUCHED;
    }
}

static void end(void) {
    for (int at = 0; at < CELLS; at++) CHECK(in[at] == UNTOUCHED);
}

static void exchange(int len, enum Spacing spacing, int root) {
    int mine[MOST_RANKS], same[MOST_RANKS] = {0};
    for (int i = 0; i < size; i++)
        counts[i] = len, places[i] = spacing == PACKED ? i * len : 1 + (spacing == BACKWARDS ? size - 1 - i : i) * PITCH;
    places[size - 1] += spacing == LAST_MOVED;
    counts[size - 1] -= spacing == LAST_SHORTER && len > 0;
    for (int i = 0; i < size; i++) mine[i] = counts[rank];

    begin();
    MPI_Scatterv(out, counts, places, MPI_INT, in, counts[rank], MPI_INT, root, WORLD);
    expect(0, counts[rank], root, places[rank]), end(), begin();
    MPI_Gatherv(out, counts[rank], MPI_INT, in, counts, places, MPI_INT, root, WORLD);
    for (int from = 0; rank == root && from < size; from++) expect(places[from], counts[from], from, 0);
    end(), begin();
    MPI_Alltoallv(out, counts, places, MPI_INT, in, mine, places, MPI_INT, WORLD);
    for (int from = 0; from < size; from++) expect(places[from], counts[rank], from, places[rank]);
    end(), begin();
    MPI_Request request;
    MPI_Ialltoallv(out, mine, same, MPI_INT, in, counts, places, MPI_INT, WORLD, &request);
    MPI_Wait(&request, IGNORE);
    for (int from = 0; from < size; from++) expect(places[from], counts[from], from, 0);
    end();
}

int main(void) {
    MPI_Init(NULL, NULL);
    rank = rank_in(WORLD), size = size_of(WORLD);
    CHECK(size <= MOST_RANKS);
    for (int len = 0; len <= LONGEST; len++)
        for (int spacing = 0; spacing < SPACINGS; spacing++) exchange(len, spacing, (len + spacing) % size);
    return MPI_Finalize();
}
