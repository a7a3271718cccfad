// Passes a token round all ranks and sums their numbers. Rank 0 then prints a line of figures: the
// hosts, and the memory of the mean rank, and the most sockets that any holds.
#include "cases/check.h"
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>

static long kib_in(const char *path, const char *format) {
    char line[256];
    long kib = 0;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file)) sscanf(line, format, &kib);
    fclose(file);
    return kib;
}

// With its page tables. A shared page is divided among those that map it.
static long memory(void) { return kib_in("/proc/self/smaps_rollup", "Pss: %ld") + kib_in("/proc/self/status", "VmPTE: %ld"); }

static long sockets(void) {
    long count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        count += !fstatat(dirfd(folder), entry->d_name, &file, 0) && S_ISSOCK(file.st_mode);
    }
    closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    int token = 0, sum;
    if (rank > 0) MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    token++;
    MPI_Send(&token, 1, MPI_INT, (rank + 1) % size, 0, WORLD);
    if (rank == 0) MPI_Recv(&token, 1, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(token == (rank ? rank + 1 : size));
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK(sum == size * (size - 1) / 2);
    long own[2] = {memory(), sockets()}, all_memory, most_sockets;
    MPI_Reduce(&own[0], &all_memory, 1, MPI_LONG, MPI_SUM, 0, WORLD);
    MPI_Reduce(&own[1], &most_sockets, 1, MPI_LONG, MPI_MAX, 0, WORLD);

    MPI_Comm host;
    char name[MPI_MAX_PROCESSOR_NAME] = "", first_name[MPI_MAX_PROCESSOR_NAME];
    int seat, len, hosts;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &seat);
    MPI_Get_processor_name(name, &len);
    memcpy(first_name, name, sizeof name);
    MPI_Bcast(first_name, sizeof name, MPI_CHAR, 0, host);
    CHECK(!strcmp(name, first_name));
    int is_first = seat == 0;
    MPI_Reduce(&is_first, &hosts, 1, MPI_INT, MPI_SUM, 0, WORLD);
    if (rank == 0) printf("%d ranks on %d hosts: %ld KiB %ld sockets\n", size, hosts, all_memory / size, most_sockets);
    MPI_Comm_free(&host);
    return MPI_Finalize();
}
