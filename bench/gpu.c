// usage: gpu [MOST_BYTES]
// Two ranks' calls on device memory, beside the driver's own copies and a program that stages by hand.
#include "../tests/programs/gpu/driver.h"

static const double LEAST_SECONDS = 0.2;

static char *device[2], *pinned;
static int len;
static MPI_Datatype strided;

static void within_device(void) { copy(device[1], device[0], len); }

static void down_and_up(void) { copy(pinned, device[0], len), copy(device[1], pinned, len); }

static void ping_pong(void *buffer, int count, MPI_Datatype type, int by_hand) {
    for (int sender = 0; sender < 2; sender++) {
        if (rank == sender) MPI_Send(by_hand ? copy(pinned, buffer, len) : buffer, count, type, 1 - rank, 0, WORLD);
        else MPI_Recv(by_hand ? pinned : buffer, count, type, sender, 0, WORLD, MPI_STATUS_IGNORE);
        if (rank != sender && by_hand) copy(buffer, pinned, len);
    }
}

static void on_host(void) { ping_pong(pinned, len, MPI_BYTE, 0); }
static void by_hand(void) { ping_pong(device[0], len, MPI_BYTE, 1); }
static void message(void) { ping_pong(device[0], len, MPI_BYTE, 0); }
static void vector(void) { ping_pong(device[0], 1, strided, 0); }
static void allreduce(void) { MPI_Allreduce(device[0], device[1], len / 8, MPI_LONG, MPI_BOR, WORLD); }

static const struct {
    const char *name;
    void (*run)(void);
    int ways;
} CASES[] = {{"raw-within", within_device, 1}, {"raw-down-up", down_and_up, 1}, {"host", on_host, 2}, {"by-hand", by_hand, 2},
             {"message", message, 2}, {"vector", vector, 2}, {"allreduce", allreduce, 1}};
enum { CASE_COUNT = sizeof CASES / sizeof *CASES };

static double microseconds_of(void (*run)(void)) {
    run();
    for (int times = 1;; times *= 2) {
        MPI_Barrier(WORLD);
        double seconds = -MPI_Wtime();
        for (int n = 0; n < times; n++) run();
        seconds += MPI_Wtime();
        MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, WORLD);
        if (seconds > LEAST_SECONDS) return 1e6 * seconds / times;
    }
}

int main(int argc, char **argv) {
    start(2);
    int most = argc > 1 ? atoi(argv[1]) : 128 << 20;
    device[0] = allocate(DEVICE, 2L * most), device[1] = allocate(DEVICE, most), pinned = allocate(PINNED, most);
    if (rank == 0) printf("microseconds, one way\n%10s", "bytes");
    for (int n = 0; n < CASE_COUNT && rank == 0; n++) printf(" %12s", CASES[n].name);
    for (long bytes = 8; bytes <= most; bytes *= 16) {
        len = bytes;
        MPI_Type_vector(len / 8, 1, 2, MPI_LONG, &strided), MPI_Type_commit(&strided);
        if (rank == 0) printf("\n%10d", len);
        for (int n = 0; n < CASE_COUNT; n++) {
            double time = microseconds_of(CASES[n].run) / CASES[n].ways;
            if (rank == 0) printf(" %12.2f", time);
        }
        MPI_Type_free(&strided);
    }
    if (rank == 0) puts("");
    return MPI_Finalize();
}
