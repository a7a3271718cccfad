// usage: traffic COUNT BYTES [late|echo|together|sendrecv|alltoall|bcast]
// Rank 0 sends COUNT checked messages to each other rank. With `late`, they receive after a pause. The
// only other rank returns each with `echo`, and is sent all of them at once with `together`.
// With `sendrecv`, the call that sends each also receives an empty message. The last two name a
// collective that carries one block of BYTES instead.
#include "cases/check.h"
#include <string.h>
#include <unistd.h>

static void send_together(int count, int bytes) {
    MPI_Request requests[count];
    char *data = malloc((size_t)count * bytes);
    for (int i = 0; i < count; i++)
        MPI_Isend(memset(data + (size_t)i * bytes, i, bytes), bytes, MPI_BYTE, 1, 0, WORLD, &requests[i]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    free(data);
}

static void collective(const char *name, int bytes) {
    char *out = calloc(size, bytes), *in = calloc(size, bytes);
    if (!strcmp(name, "bcast")) MPI_Bcast(out, bytes, MPI_BYTE, 0, WORLD);
    else MPI_Alltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, WORLD);
    free(out), free(in);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int count = atoi(argv[1]), bytes = atoi(argv[2]);
    unsigned char *data = malloc(bytes + 1);
    // The first message makes any connection, and the reply shows that it is made.
    for (int peer = 1; peer < size; peer++) {
        if (rank == 0) MPI_Sendrecv(NULL, 0, MPI_BYTE, peer, 1, NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
        if (rank == peer) MPI_Recv(NULL, 0, MPI_BYTE, 0, 1, WORLD, MPI_STATUS_IGNORE);
        if (rank == peer) MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
    }
    const char *way = argc > 3 ? argv[3] : "";
    int echoes = !strcmp(way, "echo"), exchanges = !strcmp(way, "sendrecv");
    if (rank > 0 && !strcmp(way, "late")) usleep(300 * 1000);
    if (!strcmp(way, "alltoall") || !strcmp(way, "bcast")) {
        collective(way, bytes);
        return MPI_Finalize();
    }
    if (rank == 0 && !strcmp(way, "together")) {
        send_together(count, bytes);
        return MPI_Finalize();
    }
    for (int i = 0; i < count; i++) {
        if (rank == 0) memset(data, i, bytes);
        for (int peer = 1; rank == 0 && peer < size; peer++) {
            if (exchanges) MPI_Sendrecv(data, bytes, MPI_BYTE, peer, 0, NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
            else MPI_Send(data, bytes, MPI_BYTE, peer, 0, WORLD);
        }
        if (exchanges && rank > 0) MPI_Send(NULL, 0, MPI_BYTE, 0, 1, WORLD);
        if (rank > 0) MPI_Recv(data, bytes, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        if (echoes && rank == 0) MPI_Recv(memset(data, ~i, bytes), bytes, MPI_BYTE, 1, 0, WORLD, MPI_STATUS_IGNORE);
        if (echoes && rank == 1) MPI_Send(data, bytes, MPI_BYTE, 0, 0, WORLD);
        for (int k = 0; k < bytes; k++) CHECK(data[k] == (unsigned char)i);
    }
    return MPI_Finalize();
}
