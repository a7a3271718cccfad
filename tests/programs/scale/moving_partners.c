// usage: moving_partners LAPS MESSAGES BYTES [SECONDS]
// In each phase a rank streams numbered messages to one partner, and in the next to another.
// Between laps it polls for about so many seconds.
#include "../cases/check.h"
#include <string.h>
#include <unistd.h>

enum { WINDOW = 8 };

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(argc >= 4);
    int messages = atoi(argv[2]), bytes = atoi(argv[3]), number = 0;
    unsigned char *out = malloc(WINDOW * bytes), *in = malloc(bytes);
    for (int phase = 0; phase < atoi(argv[1]) * (size - 1); phase++) {
        int distance = 1 + phase % (size - 1), to = (rank + distance) % size, from = (rank + size - distance) % size;
        double until = MPI_Wtime() + (argc > 4 && phase && distance == 1 ? atof(argv[4]) * (1 + rank / 10.0) : 0);
        for (int found; MPI_Wtime() < until; usleep(100)) MPI_Iprobe(rank, 1, WORLD, &found, MPI_STATUS_IGNORE);
        for (int done = 0; done < messages; done += WINDOW, number += WINDOW) {
            MPI_Request requests[WINDOW];
            for (int at = 0; at < WINDOW; at++)
                MPI_Isend(memset(out + at * bytes, rank + number + at, bytes), bytes, MPI_BYTE, to, 0, WORLD, &requests[at]);
            for (int at = 0; at < WINDOW; at++) {
                MPI_Recv(in, bytes, MPI_BYTE, from, 0, WORLD, MPI_STATUS_IGNORE);
                CHECK(in[0] == (unsigned char)(from + number + at) && !memcmp(in, in + 1, bytes - 1));
            }
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
        }
    }
    return MPI_Finalize();
}
