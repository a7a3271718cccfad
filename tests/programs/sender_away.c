// usage: sender_away FOLDER
// What one rank has started ends at the other while the first makes no MPI call. The other says so by
// making a file, so there is no time to beat: without progress the job hangs.
#include "library/library.h"
#include <unistd.h>

enum { MOST = 1 << 20, BURST = 50 };
static int out[MOST], in[MOST];
static const char *folder;

// On rank 0, which stays out of MPI until rank 1 has come here too.
static void meet_outside_mpi(void) {
    static int round;
    char sign[4096];
    snprintf(sign, sizeof sign, "%s/%d", folder, round++);
    if (rank == 1) fclose(fopen(sign, "w"));
    while (access(sign, F_OK) != 0) usleep(1000);
}

static void fill(int salt) {
    for (int i = 0; i < MOST; i++) out[i] = i + salt + rank, in[i] = -1;
}

enum Way { ISEND, ISSEND, BSEND, START, TESTED, STRIDED, WAYS };

static void messages(enum Way way, int burst, int count) {
    MPI_Request sends[BURST];
    MPI_Datatype every_other;
    MPI_Type_vector(count, 1, 2, MPI_INT, &every_other), MPI_Type_commit(&every_other);
    fill(way);
    for (int tag = 0, done; rank == 0 && tag < burst; tag++) {
        MPI_Request *send = &sends[tag];
        if (way == ISEND || way == TESTED) MPI_Isend(out, count, MPI_INT, 1, tag, WORLD, send);
        if (way == ISSEND) MPI_Issend(out, count, MPI_INT, 1, tag, WORLD, send);
        if (way == BSEND) MPI_Ibsend(out, count, MPI_INT, 1, tag, WORLD, send);
        if (way == START) MPI_Send_init(out, count, MPI_INT, 1, tag, WORLD, send), MPI_Start(send);
        if (way == STRIDED) MPI_Isend(out, 1, every_other, 1, tag, WORLD, send);
        // The sender seems to be waiting, and then leaves after all.
        for (int i = 0; way == TESTED && i < 10; i++) MPI_Request_get_status(*send, &done, IGNORE);
    }
    for (int tag = 0; rank == 1 && tag < burst; tag++) {
        MPI_Recv(in, count, MPI_INT, 0, tag, WORLD, IGNORE);
        for (int i = 0; i < count; i++) CHECK(in[i] == (way == STRIDED ? 2 * i : i) + (int)way);
    }
    meet_outside_mpi();
    for (int tag = 0; rank == 0 && tag < burst; tag++) {
        MPI_Wait(&sends[tag], IGNORE);
        if (way == START) MPI_Request_free(&sends[tag]);
    }
    MPI_Type_free(&every_other);
}

enum Kind { ALLREDUCE, PERSISTENT, ALLTOALL, NEIGHBOURS, BETWEEN_GROUPS, KINDS };

static void collective(enum Kind kind, int count) {
    MPI_Request request;
    MPI_Comm comm = MPI_COMM_NULL;
    if (kind == NEIGHBOURS) MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &comm);
    if (kind == BETWEEN_GROUPS) MPI_Intercomm_create(MPI_COMM_SELF, 0, WORLD, 1 - rank, 0, &comm);
    fill(0);
    if (kind == ALLREDUCE) MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, WORLD, &request);
    if (kind == PERSISTENT) MPI_Allreduce_init(out, in, count, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    if (kind == PERSISTENT) MPI_Start(&request);
    if (kind == ALLTOALL) MPI_Ialltoall(out, count, MPI_INT, in, count, MPI_INT, WORLD, &request);
    if (kind == NEIGHBOURS) MPI_Ineighbor_allgather(out, count, MPI_INT, in, count, MPI_INT, comm, &request);
    if (kind == BETWEEN_GROUPS) MPI_Iallreduce(out, in, count, MPI_INT, MPI_SUM, comm, &request);
    if (rank == 0) meet_outside_mpi();
    MPI_Wait(&request, IGNORE);
    if (rank == 1) meet_outside_mpi();
    for (int i = 0; i < count; i++)
        CHECK(in[i] == (kind <= PERSISTENT ? 2 * i + 1 : kind == ALLTOALL ? rank * count + i : i + 1 - rank));
    if (kind == PERSISTENT) MPI_Request_free(&request);
    if (comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    start(2);
    CHECK(argc == 2);
    folder = argv[1];
    // The very first message, a lone one, and the tail of a burst, short or too long for the queue.
    messages(ISEND, 1, 1), messages(ISEND, 1, 1), messages(ISEND, BURST, 1), messages(ISEND, BURST, 15000);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int count = 500; count <= MOST / 2; count *= 1000) {
        for (enum Way way = 0; way < WAYS; way++) messages(way, 2, count);
        for (enum Kind kind = 0; kind < KINDS; kind++) collective(kind, count);
    }
    return MPI_Finalize();
}
