// Two ranks spawn two more, and the two jobs then wait for each other as the argument says.
#include "../library/library.h"
#include <unistd.h>

#define CASE(name) if (strcmp(argv[1], #name) == 0)

int main(int argc, char **argv) {
    start(2);
    MPI_Comm other;
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL, value = 0;
    if (!is_child) MPI_Comm_spawn(argv[0], argv + 1, 2, MPI_INFO_NULL, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
    CASE(both_receive) rank ? MPI_Barrier(WORLD) : MPI_Recv(&value, 1, MPI_INT, 0, 4, other, IGNORE);
    CASE(barrier) is_child ? MPI_Barrier(other) : MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, other, IGNORE);
    CASE(finished) if (!is_child) MPI_Recv(&value, 1, MPI_INT, rank, 0, other, IGNORE);
    // Correct: each job has told of a long wait by the time that it is the one to compute.
    CASE(in_turn) for (int turn = 0; turn < 2; turn++) {
        if (turn == is_child && rank == 1) sleep(4);
        MPI_Barrier(other);
    }
    return MPI_Finalize();
}
