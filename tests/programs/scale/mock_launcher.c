// usage: mock_launcher SIZE RANK... -- PROGRAM...
// Speaks PMI-1 to one real process at a time, which it tells that it is RANK of SIZE, each on a host of
// its own. What earlier ones have put stays, and a fence returns at once. Prints what each has asked for.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_KEYS = 64, LONGEST = 1024 };
static struct { char key[64], value[LONGEST]; } store[MOST_KEYS] = {{"PMI_process_mapping"}};
static int keys = 1, fences, gets_made;

static void answer(const char *request, int socket) {
    char key[64];
    if (keys < MOST_KEYS && sscanf(request, "cmd=put %*s key=%63s value=%1023s", store[keys].key, store[keys].value) == 2) keys++;
    fences += !strncmp(request, "cmd=barrier_in", 14);
    if (sscanf(request, "cmd=get kvsname=%*s key=%63s", key) != 1) {
        dprintf(socket, "cmd=answer rc=0 kvsname=job%d\n", getpid());
        return;
    }
    gets_made++;
    int at = 0;
    while (at < keys && strcmp(store[at].key, key)) at++;
    dprintf(socket, "cmd=get_result rc=%d value=%s\n", at == keys, at < keys ? store[at].value : "");
}

static int run(const char *rank, char **program) {
    int ends[2], status;
    char request[2 * LONGEST];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return 1;
    sprintf(request, "%d", ends[1]);
    setenv("PMI_FD", request, 1), setenv("PMI_RANK", rank, 1);
    pid_t child = fork();
    if (!child) close(ends[0]), execvp(*program, program), _exit(127);
    // A rank that exits does not wait for its last answer.
    signal(SIGPIPE, SIG_IGN);
    close(ends[1]);
    FILE *requests = fdopen(ends[0], "r");
    for (fences = gets_made = 0; fgets(request, sizeof request, requests);) answer(request, ends[0]);
    fclose(requests);
    waitpid(child, &status, 0);
    printf("fences %d\ngets %d\n", fences, gets_made), fflush(stdout);
    return status;
}

int main(int argc, char **argv) {
    int dashes = 2;
    while (dashes < argc && strcmp(argv[dashes], "--")) dashes++;
    if (dashes >= argc - 1) return 2;
    setenv("PMI_SIZE", argv[1], 1);
    sprintf(store[0].value, "(vector,(0,%d,1))", atoi(argv[1]));
    for (int at = 2; at < dashes; at++)
        if (run(argv[at], argv + dashes + 1)) return 1;
    return 0;
}
