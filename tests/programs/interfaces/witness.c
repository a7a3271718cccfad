// Preloaded into a job. As each process ends, it lists the MPI libraries in its memory map.
#include <stdio.h>
#include <string.h>

__attribute__((destructor)) static void testify(void) {
    char line[4096], last[4096] = "";
    FILE *map = fopen("/proc/self/maps", "r");
    while (map && fgets(line, sizeof line, map)) {
        char *path = strchr(line, '/');
        if (path && !strncmp(strrchr(path, '/'), "/libmpi", 7) && strcmp(path, last)) {
            fprintf(stderr, "mapped %s", path);
            strcpy(last, path);
        }
    }
}
