// usage: lock_all COUNT
// Every rank sets its memory up under an exclusive lock. Then rank 1 locks all ranks COUNT times.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(18);
    int memory;
    MPI_Win win;
    MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, win), memory = 0, MPI_Win_unlock(rank, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    for (int i = 0; rank == 1 && i < atoi(argv[1]); i++) MPI_Win_lock_all(0, win), MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    return MPI_Finalize();
}
