// Correct programs, on 2 ranks, that look deadlocked until something wakes a thread of rank 0.
#define _GNU_SOURCE
#include "../library/library.h"
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SECONDS = 6 };
static const char *chosen;
#define CASE(name) if (strcmp(chosen, #name) == 0)

static struct {
    sem_t asked;
    int word;
} *shared;

static void send_orders(void) {
    for (int to = 0; to < size; to++) MPI_Send(&to, 1, MPI_INT, to, 0, WORLD);
}

static void post(int signal) { (void)signal, sem_post(&shared->asked); }
static void post_from_thread(union sigval value) { (void)value, post(0); }

static void *control(void *unused) {
    CASE(named) pthread_setname_np(pthread_self(), "tutti"), sleep(SECONDS), post(0);
    // The value is a thread's number, as it is in pthread_join.
    CASE(futex) {
        while (shared->word) syscall(SYS_futex, &shared->word, FUTEX_WAIT, getpid(), NULL);
        post(0);
    }
    while (sem_wait(&shared->asked) != 0) continue;
    send_orders();
    return unused;
}

static void arrange_the_waking(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post_from_thread};
    CASE(alarm) signal(SIGALRM, post), alarm(SECONDS);
    CASE(timer) {
        timer_create(CLOCK_MONOTONIC, &event, &timer);
        timer_settime(timer, 0, &(struct itimerspec){.it_value = {SECONDS}}, NULL);
    }
    CASE(signal) signal(SIGTERM, post);
    if (fork() != 0) return;
    sleep(SECONDS);
    CASE(signal) kill(getppid(), SIGTERM);
    CASE(semaphore) post(0);
    CASE(futex) shared->word = 0, syscall(SYS_futex, &shared->word, FUTEX_WAKE, 1);
    _exit(0);
}

int main(int argc, char **argv) {
    pthread_t thread;
    int order;
    chosen = argv[argc - 1];
    start_with(MPI_THREAD_MULTIPLE, 2);
    if (rank == 0) {
        shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        sem_init(&shared->asked, strcmp(chosen, "semaphore") == 0, 0);
        shared->word = getpid();
        arrange_the_waking();
        pthread_create(&thread, NULL, control, NULL);
    }
    MPI_Recv(&order, 1, MPI_INT, 0, 0, WORLD, IGNORE);
    CHECK(order == rank);
    if (rank == 0) pthread_join(thread, NULL);
    return MPI_Finalize();
}
