// ranks: 4
// Updates of one counter lose nothing, whichever way each goes: by the network's atomics, by the
// target's CPU, by a neighbour's, or within a longer accumulate.
#include "library.h"

enum { ROUNDS = 100, WIDE = 40 };

static MPI_Win win;
static int64_t ones[WIDE];

static int64_t draw(int target) {
    int64_t ticket;
    MPI_Fetch_and_op(ones, &ticket, MPI_INT64_T, target, 0, MPI_SUM, win);
    MPI_Win_flush(target, win);
    return ticket;
}

static void add_by_swapping(int target) {
    for (int64_t guess = 0, found;; guess = found) {
        int64_t next = guess + 1;
        MPI_Compare_and_swap(&next, &guess, &found, MPI_INT64_T, target, 0, win);
        MPI_Win_flush(target, win);
        if (found == guess) return;
    }
}

// Two that are not flushed in between still take effect in order.
static void draw_two(int target) {
    int64_t tickets[2];
    for (int i = 0; i < 2; i++) MPI_Fetch_and_op(ones, &tickets[i], MPI_INT64_T, target, 0, MPI_SUM, win);
    MPI_Win_flush(target, win);
    CHECK(tickets[0] < tickets[1]);
}

// For a while only single words are updated, and only by other ranks. Then everything is.
static void contend(int target, int64_t *memory) {
    MPI_Win_lock_all(0, win);
    int64_t added = 0, total;
    for (int round = 0; round < ROUNDS; round++) {
        int is_late = round >= ROUNDS / 2;
        if (rank == target && round == ROUNDS / 2) MPI_Recv(NULL, 0, MPI_BYTE, (target + 1) % size, 0, WORLD, IGNORE);
        if (rank == (target + 1) % size && round == ROUNDS / 4) MPI_Send(NULL, 0, MPI_BYTE, target, 0, WORLD);
        if (rank == target && !is_late) continue;
        CHECK(draw(target) >= added);
        draw_two(target);
        add_by_swapping(target);
        added += 4;
        if (is_late) MPI_Accumulate(ones, WIDE, MPI_INT64_T, target, 0, WIDE, MPI_INT64_T, MPI_SUM, win);
        added += is_late;
    }
    MPI_Win_unlock_all(win);

    // A lock keeps out origins of this host and of others alike.
    for (int round = 0; round < ROUNDS / 4; round++, added++) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
        if (round % 2) {
            MPI_Accumulate(ones, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, MPI_SUM, win);
        } else {
            MPI_Get(&total, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, win);
            MPI_Win_flush(target, win);
            total++;
            MPI_Put(&total, 1, MPI_INT64_T, target, 0, 1, MPI_INT64_T, win);
        }
        MPI_Win_unlock(target, win);
    }
    MPI_Allreduce(&added, &total, 1, MPI_INT64_T, MPI_SUM, WORLD);
    CHECK(rank != target || (memory[0] == total && memory[WIDE - 1] == size * ROUNDS / 2));
}

// On a fresh window, so that the origins change from atomics to a lock while they contend. The last
// rank stops early, without having agreed to it.
static void mix_lengths(double *memory) {
    enum { TURNS = 300 };
    double halves[WIDE], seen[WIDE];
    for (int i = 0; i < WIDE; i++) halves[i] = 0.5, memory[i] = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, win);
    double added[2] = {0}, totals[2];
    for (int turn = 0; turn < (rank == size - 1 ? TURNS / 4 : TURNS); turn++) {
        int count = turn > TURNS / 3 && (turn + rank) % 2 ? WIDE : 1 + turn % 3;
        if (turn % 4) {
            MPI_Accumulate(halves, count, MPI_DOUBLE, 0, 0, count, MPI_DOUBLE, MPI_SUM, win);
        } else {
            MPI_Get_accumulate(halves, count, MPI_DOUBLE, seen, count, MPI_DOUBLE, 0, 0, count, MPI_DOUBLE, MPI_SUM, win);
            MPI_Win_flush(0, win);
            CHECK(seen[0] >= added[0] && seen[count - 1] >= added[1]);
        }
        added[0] += 0.5, added[1] += count == WIDE ? 0.5 : 0;
    }
    MPI_Win_unlock_all(win);
    MPI_Allreduce(added, totals, 2, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(rank != 0 || (memory[0] == totals[0] && memory[WIDE - 1] == totals[1]));
    MPI_Win_free(&win);
}

static void exercise(int64_t *memory) {
    memset(memory, 0, sizeof ones);
    MPI_Barrier(WORLD);
    contend(0, memory);
    contend(size - 1, memory);
    MPI_Win_free(&win);
}

int main(void) {
    start(4);
    int64_t *allocated, own[WIDE];
    for (int i = 0; i < WIDE; i++) ones[i] = 1;
    MPI_Win_allocate(sizeof ones, sizeof *ones, MPI_INFO_NULL, WORLD, &allocated, &win);
    exercise(allocated);
    MPI_Win_allocate(sizeof ones, sizeof *ones, MPI_INFO_NULL, WORLD, &allocated, &win);
    mix_lengths((double *)allocated);
    MPI_Win_create(own, sizeof own, sizeof *own, MPI_INFO_NULL, WORLD, &win);
    exercise(own);
    return MPI_Finalize();
}
