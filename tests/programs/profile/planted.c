// usage: planted CAUSE [FILE]
// Jobs that are slow for a known reason. Work is sleep, so that any number of ranks fit the machine. Each
// rank prints how long it has spent in the call that is marked with the cause's name.
#include "../cases/check.h"
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { STEPS = 20, STEP = 30000 };
#define IGNORE MPI_STATUS_IGNORE
#define CAUSE(name) if (!strcmp(argv[1], name)) for (int step = 0; step < STEPS; step++)
#define TIMED(call) (spent -= MPI_Wtime(), call, spent += MPI_Wtime())

static double spent;
static char block[64 << 20];

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int last = size - 1, next = (rank + 1) % size, before = (rank + last) % size, value = 0, done;
    MPI_Request requests[4];
    CAUSE("imbalance") {
        MPI_Barrier(WORLD); // before imbalance
        usleep(rank == last ? STEP : STEP / 10);
        TIMED(MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD)); // imbalance
    }
    CAUSE("sender") {
        if (rank == 2) usleep(STEP);
        for (int to = 0; rank == 2 && to < size; to++) if (to != 2) MPI_Send(&value, 1, MPI_INT, to, 0, WORLD);
        if (rank != 2) TIMED(MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, IGNORE)); // sender
    }
    CAUSE("receiver") {
        if (rank == 1) usleep(STEP);
        for (int from = 0; rank == 1 && from < size; from++) if (from != 1) MPI_Recv(&value, 1, MPI_INT, from, 0, WORLD, IGNORE);
        if (rank != 1) TIMED(MPI_Ssend(&value, 1, MPI_INT, 1, 0, WORLD)); // receiver
    }
    CAUSE("serial") {
        if (rank == 0) usleep(STEP);
        TIMED(MPI_Bcast(&value, 1, MPI_INT, 0, WORLD)); // serial
    }
    CAUSE("chain") {
        if (rank == last) usleep(STEP);
        if (rank < last) TIMED(MPI_Recv(&value, 1, MPI_INT, next, 0, WORLD, IGNORE)); // chain
        if (rank > 0) MPI_Send(&value, 1, MPI_INT, before, 0, WORLD);
    }
    CAUSE("halo") {
        usleep(rank == 1 ? STEP : STEP / 10);
        MPI_Irecv(block, 1000, MPI_BYTE, before, 0, WORLD, &requests[0]);
        MPI_Irecv(block + 1000, 1000, MPI_BYTE, next, 1, WORLD, &requests[1]);
        MPI_Isend(block + 2000, 1000, MPI_BYTE, next, 0, WORLD, &requests[2]);
        MPI_Isend(block + 3000, 1000, MPI_BYTE, before, 1, WORLD, &requests[3]);
        TIMED(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE)); // halo
    }
    CAUSE("polling") {
        if (rank == 1) usleep(STEP);
        MPI_Ibarrier(WORLD, requests);
        spent -= MPI_Wtime();
        do MPI_Test(requests, &done, IGNORE); while (!done); // polling
        spent += MPI_Wtime();
    }
    CAUSE("file") {
        static MPI_File file;
        if (!step && rank == 1) MPI_File_open(MPI_COMM_SELF, argv[2], MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
        if (rank == 1) MPI_File_write_at(file, 0, block, sizeof block, MPI_BYTE, IGNORE); // before file
        TIMED(MPI_Barrier(WORLD)); // file
    }
    CAUSE("balanced") {
        usleep(STEP);
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_SUM, WORLD);
    }
    CAUSE("tiny") for (int each = 0; each < 3000; each++)
        MPI_Sendrecv_replace(&value, 1, MPI_INT, next, 0, before, 0, WORLD, IGNORE);
    CAUSE("switched") {
        MPI_Pcontrol(step % 10 == 0);
        if (rank == 0) usleep(STEP);
        MPI_Barrier(WORLD);
    }
    CAUSE("stuck") {
        if (rank == 1) sleep(argc > 2 ? 1 : 100), raise(SIGKILL);
        MPI_Barrier(WORLD); // stuck
    }
    printf("spent %d %f\n", rank, spent);
    return MPI_Finalize();
}
