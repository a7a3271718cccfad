// ranks: 3
// Allocated memory is aligned as asked, and used again. Running out of it is an error on all ranks.
#include "library.h"
#include <sys/mman.h>
#include <unistd.h>

enum { FILE_LIMIT = 200 << 20, MOST = 1 << 12 };

static MPI_Comm host;
static MPI_Win wins[MOST];

static int is_aligned(void *address, long to) { return (uintptr_t)address % to == 0; }

static void aligned(long to) {
    MPI_Info used;
    MPI_Aint bytes;
    char text[32], *base, *theirs;
    int unit, me = rank_in(host);
    sprintf(text, "%ld", to);
    MPI_Info hints = INFO("mpi_minimum_memory_alignment", text);
    CHECK(!MPI_Alloc_mem(5, hints, &base) && is_aligned(base, to) && !MPI_Free_mem(base));
    CHECK(!MPI_Win_allocate(1001, 1, rank == 1 ? MPI_INFO_NULL : hints, WORLD, &base, wins));
    CHECK(is_aligned(base, rank == 1 ? 16 : to) && !MPI_Win_free(wins));
    for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
        MPI_Info_set(hints, "alloc_shared_noncontig", has_gaps ? "true" : "false");
        CHECK(!MPI_Win_allocate_shared(1001, 1, hints, host, &base, wins));
        memset(base, me, 1001), MPI_Win_fence(0, *wins);
        for (int other = 0; other < size_of(host); other++) {
            MPI_Win_shared_query(*wins, other, &bytes, &unit, &theirs);
            CHECK(theirs[0] == other && theirs[1000] == other);
            CHECK(has_gaps || other == 0 ? is_aligned(theirs, to) && is_aligned(theirs, 16) : 1);
            CHECK(has_gaps || theirs == base + (other - me) * 1001);
        }
        MPI_Win_get_info(*wins, &used);
        CHECK(has_hint(used, "alloc_shared_noncontig", has_gaps ? "true" : "false"));
        CHECK(has_hint(used, "mpi_minimum_memory_alignment", text) && !MPI_Win_free(wins));
    }
}

static void works(MPI_Win win, int *base) {
    *base = -1;
    MPI_Win_fence(0, win);
    MPI_Accumulate(&(int){1}, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, win);
    MPI_Win_fence(0, win);
    CHECK(rank != 0 || *base == size - 1);
}

// Windows and communicators come to many times the limit on file size.
static void used_again(void) {
    int *base;
    for (int round = 0; round < 100; round++) {
        MPI_Comm copy;
        MPI_Comm_dup(host, &copy);
        for (int i = 0; i < 40; i++) CHECK(sum_over(copy, 1) == size_of(host));
        MPI_Aint bytes = (round * 7 % 11 + 1) << 20;
        CHECK(!MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, copy, &base, &wins[round % 2]));
        CHECK(base[0] == 0 && base[bytes / sizeof *base - 1] == 0);
        base[0] = base[bytes / sizeof *base - 1] = 1;
        if (round > 0) MPI_Win_free(&wins[1 - round % 2]);
        MPI_Comm_free(&copy);
    }
    MPI_Win_free(&wins[1]);
    int code = MPI_Win_allocate_shared(FILE_LIMIT, 1, MPI_INFO_NULL, host, &base, wins);
    CHECK(class_of(code) == MPI_ERR_NO_MEM && says(code, "ulimit -f"));
    // This one need not be shared.
    CHECK(!MPI_Win_allocate(rank == 0 ? 4 : rank == 1 ? FILE_LIMIT : 0, 1, MPI_INFO_NULL, WORLD, &base, wins));
    works(*wins, rank == 2 ? &code : base), MPI_Win_free(wins);
}

static void until_refused(int is_shared, MPI_Aint bytes, const char *cure) {
    MPI_Comm comm = is_shared ? host : WORLD;
    int made = 0, code, *base, most;
    while (!(code = (is_shared ? MPI_Win_allocate_shared : MPI_Win_allocate)(bytes, 1, MPI_INFO_NULL, comm, &base, &wins[made])))
        CHECK(++made < MOST);
    MPI_Allreduce(&made, &most, 1, MPI_INT, MPI_MAX, comm);
    CHECK(class_of(code) == MPI_ERR_NO_MEM && says(code, cure) && made > 0 && made == most);
    while (made > 0) MPI_Win_free(&wins[--made]);
    CHECK(!MPI_Win_allocate_shared(4, 1, MPI_INFO_NULL, host, &base, wins) && !MPI_Win_free(wins));
}

static long number_in(const char *name) {
    long number;
    FILE *file = fopen(name, "r");
    CHECK(file && fscanf(file, "%ld", &number) == 1 && !fclose(file));
    return number;
}

static void out_of_address_space(void) {
    struct rlimit usual;
    getrlimit(RLIMIT_AS, &usual);
    if (rank == 1) setrlimit(RLIMIT_AS, &(struct rlimit){number_in("/proc/self/statm") * getpagesize() + (100 << 20), usual.rlim_max});
    until_refused(0, 4 << 20, "ulimit -v");
    setrlimit(RLIMIT_AS, &usual);
}

// The last rank of each host uses up all but a few hundred mappings.
static void out_of_mappings(void) {
    long limit = number_in("/proc/sys/vm/max_map_count"), pages = limit - 1000;
    if (limit > 1 << 21) return (void)puts("vm.max_map_count is too high to be reached here");
    char *taken = mmap(NULL, pages * getpagesize(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; rank_in(host) == size_of(host) - 1 && i < pages; i += 2) mprotect(taken + i * getpagesize(), getpagesize(), PROT_READ);
    until_refused(1, 4, "vm.max_map_count");
    munmap(taken, pages * getpagesize());
}

int main(void) {
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_LIMIT, FILE_LIMIT});
    start(3);
    return_errors(WORLD);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    aligned(1), aligned(64), aligned(8192), aligned(2 << 20);
    used_again(), out_of_address_space(), out_of_mappings();
    return MPI_Finalize();
}
