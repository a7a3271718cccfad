// What becomes of a parent and its child when one of them ends as the argument says.
#include "../library/library.h"
#include <dirent.h>
#include <signal.h>
#include <unistd.h>

static int entries_in(const char *folder) {
    int count = 0;
    DIR *listing = opendir(folder);
    while (readdir(listing)) count++;
    closedir(listing);
    return count;
}

int main(int argc, char **argv) {
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&other);
    int is_child = other != MPI_COMM_NULL, files = 0;
    int rounds = !is_child && strcmp(argv[1], "many") == 0 ? 40 : 1;
    for (int round = 0; round < rounds; round++) {
        MPI_Info where;
        MPI_Info_create(&where);
        if (argc > 2) MPI_Info_set(where, "host", argv[2]);
        if (!is_child) MPI_Comm_spawn(argv[0], argv + 1, 1, where, 0, WORLD, &other, MPI_ERRCODES_IGNORE);
        if (strcmp(argv[1], is_child ? "child-dies" : "parent-dies") == 0) raise(SIGKILL);
        CHECK(sum_over(other, 1) >= 1);
        MPI_Comm_disconnect(&other);
        if (round == 0) files = entries_in("/proc/self/fd");
    }
    // Launchers that are just ending still have a descriptor each.
    CHECK(entries_in("/proc/self/fd") < files + 20);
    char host[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(host, &files);
    MPI_Finalize();
    if (!is_child) return 0;
    if (strcmp(argv[1], "child-lingers") == 0) sleep(2);
    printf("the child on %s is done\n", host);
    return strcmp(argv[1], "child-fails-late") == 0 ? 7 : 0;
}
