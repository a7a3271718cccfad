// usage: updates COUNT (locked | fetched | moved)
// Rank 1 works COUNT times on rank 0's window: under a lock each time, by fetch-and-add, or by a
// put and a get of one word and of many.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(2);
    enum { WORDS = 10000 };
    int64_t *memory = calloc(3 * WORDS, sizeof *memory), *given = memory + WORDS, *found = given + WORDS;
    int count = atoi(argv[1]);
    char way = argv[2][0];
    MPI_Win win;
    MPI_Win_create(memory, WORDS * sizeof *memory, sizeof *memory, MPI_INFO_NULL, WORLD, &win);
    if (way != 'l') MPI_Win_lock_all(0, win);
    for (int64_t i = 0, one = 1; rank == 1 && i < count; i++) {
        if (way == 'l') {
            MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
            MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, win);
            MPI_Win_unlock(0, win);
        } else if (way == 'f') {
            MPI_Fetch_and_op(&one, found, MPI_INT64_T, 0, 0, MPI_SUM, win);
            MPI_Win_flush(0, win);
            CHECK(found[0] == i);
        } else {
            for (int words = 1; words <= WORDS; words *= WORDS) {
                given[0] = given[words - 1] = i + 1;
                MPI_Put(given, words, MPI_INT64_T, 0, 0, words, MPI_INT64_T, win);
                MPI_Win_flush(0, win);
                MPI_Get(found, words, MPI_INT64_T, 0, 0, words, MPI_INT64_T, win);
                MPI_Win_flush(0, win);
                CHECK(found[0] == i + 1 && found[words - 1] == i + 1);
            }
        }
    }
    if (way != 'l') MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    CHECK(rank == 1 || memory[0] == count);
    return MPI_Finalize();
}
