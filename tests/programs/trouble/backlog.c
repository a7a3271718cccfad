// ranks: 3
// usage: backlog HOW COUNT BYTES SECONDS
// Rank 1 sends COUNT numbered messages to rank 0, which takes them only later. Ranks 0 and 1 then
// print their peak memory. HOW is one of:
//   computes   rank 0 sleeps for SECONDS, with a window and a posted receive; the sends block
//   third      rank 0 waits for rank 2, which sleeps for SECONDS; the sends block
//   behind     the sends do not block, and rank 0 tests for a message that follows them
//   crossed    the same in both directions at once, with rank 0 starting SECONDS late
//   freed      rank 0 sleeps; each send is started and freed
//   automatic  rank 0 sleeps; the sends are buffered, with MPI_BUFFER_AUTOMATIC
//   mutual     ranks 0 and 1 both send all before they receive, which relies on buffering
//   barrier    the sends block, and come before a barrier, which relies on buffering too
#include "../library/library.h"
#include <sys/resource.h>
#include <unistd.h>

enum { DATA, LAST, CROSSED };
static const char *how;
static int count, bytes;
// Message i is the bytes from i % 251 on, so buffers need not be kept apart.
static unsigned char *pattern, *room;

static int is(const char *name) { return strcmp(how, name) == 0; }

static void send_all(int to, MPI_Request *kept) {
    for (int i = 0; i < count; i++) {
        void *data = pattern + i % 251;
        MPI_Request request;
        if (kept) {
            MPI_Isend(data, bytes, MPI_BYTE, to, DATA, WORLD, &kept[i]);
        } else if (is("freed")) {
            MPI_Isend(data, bytes, MPI_BYTE, to, DATA, WORLD, &request);
            MPI_Request_free(&request);
        } else if (is("automatic")) {
            MPI_Bsend(data, bytes, MPI_BYTE, to, DATA, WORLD);
        } else {
            MPI_Send(data, bytes, MPI_BYTE, to, DATA, WORLD);
        }
    }
}

static void receive_all(int from) {
    for (int i = 0; i < count; i++) {
        MPI_Status status;
        MPI_Recv(room, bytes + 1, MPI_BYTE, from, DATA, WORLD, &status);
        CHECK(count_of(&status, MPI_BYTE) == bytes && !memcmp(room, pattern + i % 251, bytes));
    }
}

static void cross(int other, int seconds) {
    if (rank == 0) sleep(seconds);
    MPI_Request *kept = malloc(count * sizeof *kept);
    send_all(other, kept);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, other, CROSSED, NULL, 0, MPI_BYTE, other, CROSSED, WORLD, IGNORE);
    receive_all(other);
    MPI_Waitall(count, kept, MPI_STATUSES_IGNORE);
}

static void run_ahead(int seconds) {
    int has_come = 0;
    MPI_Request last;
    if (rank == 0) {
        if (!is("barrier")) MPI_Irecv(NULL, 0, MPI_BYTE, 1, LAST, WORLD, &last);
        if (is("computes") || is("freed") || is("automatic")) sleep(seconds);
        if (is("third")) MPI_Recv(NULL, 0, MPI_BYTE, 2, LAST, WORLD, IGNORE);
        while (is("behind") && !has_come) MPI_Test(&last, &has_come, IGNORE);
        if (is("mutual")) send_all(1, NULL);
    } else if (rank == 1) {
        MPI_Request *kept = is("behind") ? malloc(count * sizeof *kept) : NULL;
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        send_all(0, kept);
        if (is("mutual")) receive_all(0);
        if (!is("barrier")) MPI_Send(NULL, 0, MPI_BYTE, 0, LAST, WORLD);
        if (kept) MPI_Waitall(count, kept, MPI_STATUSES_IGNORE);
    } else if (is("third")) {
        sleep(seconds);
        MPI_Send(NULL, 0, MPI_BYTE, 0, LAST, WORLD);
    }
    if (is("barrier")) MPI_Barrier(WORLD);
    if (rank == 0) receive_all(1);
    if (rank == 0 && !is("barrier")) MPI_Wait(&last, IGNORE);
}

int main(int argc, char **argv) {
    start(3);
    CHECK(argc == 5);
    how = argv[1], count = atoi(argv[2]), bytes = atoi(argv[3]);
    pattern = malloc(bytes + 251), room = malloc(bytes + 1);
    for (int i = 0; i < bytes + 251; i++) pattern[i] = i * 7 + i / 256;
    MPI_Win window = MPI_WIN_NULL;
    if (is("computes")) MPI_Win_create(&size, sizeof size, 1, MPI_INFO_NULL, WORLD, &window);
    if (!is("crossed")) run_ahead(atoi(argv[4]));
    else if (rank < 2) cross(1 - rank, atoi(argv[4]));
    MPI_Barrier(WORLD);
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    if (rank < 2) printf("%d %ld\n", rank, usage.ru_maxrss >> 10);
    if (window != MPI_WIN_NULL) MPI_Win_free(&window);
    return MPI_Finalize();
}
