// usage: trial SEED MPIEXEC ARGUMENT...
// Runs a job of soak.c, does it one harm at a random moment, and checks that all of it then goes
// away in time. It is the first process of its own namespaces, so that it sees nothing else.
#define _GNU_SOURCE
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ALLOWED_SECONDS = 5, LINK_TIMEOUT = 2, MOST_PROCESSES = 500 };

static void require(int holds, const char *complaint) {
    if (!holds) fprintf(stderr, "trial: %s\n", complaint), _exit(1);
}

static void too_late(int signal) { require(0, "the job has not ended in time"); }

// Waits for there to be one.
static pid_t any_named(const char *wanted) {
    for (;; usleep(100)) {
        pid_t id = 2 + random() % 40;
        char path[99], name[99] = "";
        for (int tried = 0; tried < MOST_PROCESSES; tried++, id = 2 + (id - 1) % MOST_PROCESSES) {
            snprintf(path, sizeof path, "/proc/%d/comm", id);
            FILE *file = fopen(path, "r");
            if (file && (fscanf(file, "%98s", name), fclose(file), strcmp(name, wanted) == 0)) return id;
        }
    }
}

static int lines_in(const char *path, const char *except) {
    char line[999];
    int count = 0;
    for (FILE *file = fopen(path, "r"); file && fgets(line, sizeof line, file);) count += !strstr(line, except);
    return count;
}

int main(int argc, char **argv) {
    srandom(atoi(argv[1]));
    signal(SIGALRM, too_late);
    alarm(60);
    pid_t launcher = fork();
    if (launcher == 0) execv(argv[2], argv + 2), _exit(0);
    usleep(random() % (1 + random() % 300000));
    int signals[] = {SIGKILL, SIGKILL, SIGTERM, SIGSEGV}, signal = signals[random() % 4], limit = ALLOWED_SECONDS;
    int harm = random() % (getenv("OVER_TCP") ? 6 : 4);
    if (harm <= 1) kill(any_named("trouble-soak"), signal);
    if (harm == 2) kill(launcher, signal == SIGTERM ? SIGTERM : SIGKILL);
    if (harm == 3) kill(any_named("tutti-job"), SIGKILL);
    if (harm >= 4) require(system("ip link set lo down") == 0, "cannot cut the link"), limit += LINK_TIMEOUT;
    printf("harm %d\n", harm), fflush(stdout);
    alarm(limit);

    int status;
    for (pid_t ended; (ended = wait(&status)) > 0;) require(ended != launcher || status != 0, "the status is 0");
    DIR *files = opendir("/dev/shm");
    for (struct dirent *entry; (entry = readdir(files));) require(strspn(entry->d_name, ".") == strlen(entry->d_name), "a file is left");
    require(lines_in("/proc/net/unix", "RefCount") == 0, "a Unix socket is left");
    require(system("! grep -q ' 0A ' /proc/net/tcp") == 0, "a port is left");
    return 0;
}
