// ranks: 4
// Locks are fair, and hold from MPI_Win_lock on. An argument gives a larger number of ranks, of which
// the first two have the memory and the last two most of the work.
#include "library.h"
#include <unistd.h>

static MPI_Win wins[2];
static long *memory[2], own[2];
static int last;

static long read_at(int target, MPI_Win win) {
    long value;
    MPI_Get(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win), MPI_Win_flush(target, win);
    return value;
}

static void write_at(int target, MPI_Win win, long value) {
    MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, win), MPI_Win_flush_local(target, win);
}

static void tell(int other) { MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD); }
static void hear(int other) { MPI_Recv(NULL, 0, MPI_INT, other, 0, WORLD, IGNORE); }

static void reset(void) {
    MPI_Barrier(WORLD);
    for (int i = 0; rank < 2 && i < 2; i++)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, wins[i]), *memory[i] = 0, MPI_Win_unlock(rank, wins[i]);
    MPI_Barrier(WORLD);
}

// Three ranks poll a flag, in epochs that leave no gap. One with the other kind of lock sets it.
static void newcomer(int theirs, int its, int on_all) {
    reset();
    if (rank == last) {
        usleep(30 * 1000);
        MPI_Win_lock(its, 0, 0, wins[0]), write_at(0, wins[0], 1), MPI_Win_unlock(0, wins[0]);
    }
    for (long seen = 0; (rank < 2 || rank == last - 1) && !seen;) {
        on_all ? MPI_Win_lock_all(0, wins[0]) : MPI_Win_lock(theirs, 0, 0, wins[0]);
        seen = read_at(0, wins[0]);
        usleep(2000 + 700 * (rank % 3));
        on_all ? MPI_Win_unlock_all(wins[0]) : MPI_Win_unlock(0, wins[0]);
    }
}

// All lock two accounts in one order, and use them in any. An auditor always finds the same total.
static void transfers(MPI_Win first, MPI_Win second) {
    MPI_Win of[] = {first, second};
    reset();
    for (int round = 0; round < 30; round++) {
        if (rank >= last - 1) {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, first), MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, second);
            for (int i = 0, account = rank % 2; i < 2; i++, account = !account)
                write_at(account, of[account], read_at(account, of[account]) + (account ? rank : -rank));
            MPI_Win_unlock(0, first), MPI_Win_unlock(1, second);
        } else if (rank == 1) {
            MPI_Win_lock_all(0, first);
            if (second != first) MPI_Win_lock_all(0, second);
            long later = read_at(1, second);
            CHECK(later + read_at(0, first) == 0);
            if (second != first) MPI_Win_unlock_all(second);
            MPI_Win_unlock_all(first);
        }
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, second);
    CHECK(read_at(1, second) == 30 * (2 * last - 1));
    MPI_Win_unlock(1, second);
}

// A rank that hears that another has the lock gets it only afterwards.
static void announced(void) {
    for (int way = 0; way < 3; way++) {
        reset();
        if (rank == last) way == 2 ? MPI_Win_lock_all(0, wins[0]) : MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, wins[0]);
        if (way == 1) MPI_Barrier(WORLD);
        if (rank == last) {
            if (way != 1) tell(last - 1);
            usleep(20 * 1000);
            CHECK(read_at(0, wins[0]) == 0);
            way == 2 ? MPI_Win_unlock_all(wins[0]) : MPI_Win_unlock(0, wins[0]);
        } else if (rank == last - 1) {
            if (way != 1) hear(last);
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, wins[0]);
            MPI_Put(&(long){1}, 1, MPI_LONG, 0, 0, 1, MPI_LONG, wins[0]);
            MPI_Win_unlock(0, wins[0]);
        }
    }
}

// A reader keeps its lock until a second one has had it, though a writer has asked in between.
static void reader_awaits_reader(void) {
    reset();
    if (rank == 1) MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, wins[0]), tell(last), hear(last - 1), MPI_Win_unlock(0, wins[0]);
    if (rank == last) {
        hear(1), tell(last - 1);
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, wins[0]), write_at(0, wins[0], 1), MPI_Win_unlock(0, wins[0]);
    }
    if (rank == last - 1) {
        hear(last), usleep(20 * 1000);
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, wins[0]);
        CHECK(read_at(0, wins[0]) == 0);
        MPI_Win_unlock(0, wins[0]), tell(1);
    }
}

int main(int argc, char **argv) {
    start(argc > 1 ? atoi(argv[1]) : 4);
    last = size - 1;
    for (int is_allocated = 0; is_allocated < 2; is_allocated++) {
        for (int i = 0; i < 2; i++) {
            if (is_allocated) MPI_Win_allocate(sizeof(long), 1, MPI_INFO_NULL, WORLD, &memory[i], &wins[i]);
            else MPI_Win_create(memory[i] = &own[i], sizeof(long), 1, MPI_INFO_NULL, WORLD, &wins[i]);
        }
        announced();
        newcomer(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, 0), newcomer(MPI_LOCK_SHARED, MPI_LOCK_EXCLUSIVE, 1);
        newcomer(MPI_LOCK_EXCLUSIVE, MPI_LOCK_SHARED, 0), newcomer(MPI_LOCK_EXCLUSIVE, MPI_LOCK_EXCLUSIVE, 0);
        transfers(wins[0], wins[0]), transfers(wins[0], wins[1]);
        announced(), reader_awaits_reader();
        MPI_Win_free(&wins[0]), MPI_Win_free(&wins[1]);
    }
    return MPI_Finalize();
}
