// usage: behind_a_flood COUNT BYTES
// A correct program that is far beyond the receiver's limit on unexpected messages: the blocking
// sends that come after a flood are received first, and so must end.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(2);
    int count = atoi(argv[1]), bytes = atoi(argv[2]), other = 1 - rank;
    MPI_Request *flood = calloc(count, sizeof *flood);
    char *data = malloc(bytes + count), *room = malloc(bytes);
    for (int i = 0; i < bytes + count; i++) data[i] = i % 251;
    for (int i = 0; i < count; i++) MPI_Isend(data + i, bytes, MPI_CHAR, other, 0, WORLD, &flood[i]);
    for (int turn = 0; turn < 20; turn++) {
        int number = turn;
        if (turn % 2 == rank) MPI_Send(&number, 1, MPI_INT, other, 1, WORLD);
        else MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, 1, WORLD, IGNORE);
        CHECK(number == turn);
    }
    for (int i = 0; i < count; i++) {
        MPI_Recv(room, bytes, MPI_CHAR, other, 0, WORLD, IGNORE);
        CHECK(memcmp(room, data + i, bytes) == 0);
    }
    MPI_Waitall(count, flood, MPI_STATUSES_IGNORE);
    return MPI_Finalize();
}
