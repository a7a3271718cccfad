// ranks: 2
// Spawns itself. A child's first argument says what it is to do.
#include "library.h"
#include <unistd.h>

static char *self;

static MPI_Comm spawned(char *role, int count, MPI_Comm parents) {
    MPI_Comm children;
    int codes[3] = {-1, -1, -1}, remote;
    // Only the root's command counts.
    int is_root = rank_in(parents) == size_of(parents) - 1;
    MPI_Comm_spawn(is_root ? self : NULL, (char *[]){role, ":", "two words", NULL}, count,
                   MPI_INFO_NULL, size_of(parents) - 1, parents, &children, codes);
    MPI_Comm_remote_size(children, &remote);
    CHECK(remote == count && codes[0] == MPI_SUCCESS && codes[count - 1] == MPI_SUCCESS);
    return children;
}

// Long and short messages, collectives and a window among the processes of several jobs.
static void work_together(MPI_Comm all) {
    int me = rank_in(all), count = size_of(all), next = (me + 1) % count;
    int before = (me + count - 1) % count, *data = malloc(LONG * sizeof *data), got = -1;
    for (int index = 0; index < LONG; index++) data[index] = index + me;
    MPI_Sendrecv_replace(data, LONG, MPI_INT, next, 0, before, 0, all, IGNORE);
    for (int index = 0; index < LONG; index++) CHECK(data[index] == index + before);
    for (int round = 0; round < 40; round++) CHECK(sum_over(all, me) == count * (count - 1) / 2);
    MPI_Win window;
    MPI_Win_create(&got, sizeof got, 1, MPI_INFO_NULL, all, &window);
    MPI_Win_fence(0, window);
    MPI_Put(&me, 1, MPI_INT, next, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    CHECK(got == before);
    MPI_Comm host;
    MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    char own[MPI_MAX_PROCESSOR_NAME], first[MPI_MAX_PROCESSOR_NAME];
    MPI_Get_processor_name(own, &got);
    strcpy(first, own);
    MPI_Bcast(first, sizeof first, MPI_CHAR, 0, host);
    CHECK(strcmp(first, own) == 0);
    MPI_Comm_free(&host);
    free(data);
}

static void merge_and_work(MPI_Comm *other, int high) {
    MPI_Comm all;
    MPI_Intercomm_merge(*other, high, &all);
    CHECK(rank_in(all) == rank + (high ? size_of(all) - size : 0));
    work_together(all);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(other);
}

// Two jobs that have never met are introduced by the parents that they have in common.
static void meet_sibling(MPI_Comm side, MPI_Comm bridge, int remote_leader, int high) {
    MPI_Comm both, all;
    MPI_Intercomm_create(side, 0, bridge, remote_leader, 7, &both);
    MPI_Intercomm_merge(both, high, &all);
    CHECK(size_of(all) == 4);
    work_together(all);
    MPI_Comm_disconnect(&all);
    MPI_Comm_disconnect(&both);
}

static void child(MPI_Comm parent, char **argv) {
    char name[MPI_MAX_OBJECT_NAME], folder[99];
    int len, flag, *program;
    MPI_Comm_get_name(parent, name, &len);
    CHECK(strcmp(name, "MPI_COMM_PARENT") == 0);
    if (strcmp(argv[1], "merge") == 0) {
        CHECK(strcmp(argv[2], ":") == 0 && strcmp(argv[3], "two words") == 0 && !argv[4]);
        merge_and_work(&parent, 1);
    } else if (strcmp(argv[1], "grandparent") == 0) {
        MPI_Comm children = spawned("merge", 1, WORLD);
        merge_and_work(&children, 0);
        MPI_Comm_disconnect(&parent);
    } else if (strcmp(argv[1], "sibling") == 0) {
        MPI_Comm side;
        int high;
        MPI_Bcast(&high, 1, MPI_INT, 0, parent);
        MPI_Intercomm_merge(parent, 1, &side);
        meet_sibling(side, MPI_COMM_NULL, 0, high);
        MPI_Comm_free(&side);
        MPI_Comm_disconnect(&parent);
    } else {
        MPI_Comm_get_attr(WORLD, MPI_APPNUM, &program, &flag);
        CHECK(flag && *program == (rank > 0) && *program == atoi(argv[1]) && size == 3);
        CHECK(rank == 0 || strcmp(getcwd(folder, sizeof folder), "/") == 0);
        CHECK(rank == 0 ? !getenv("COLOR") : strcmp(getenv("COLOR"), "red") == 0);
        MPI_Comm_disconnect(&parent);
    }
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
}

static void several_programs(void) {
    MPI_Comm children;
    MPI_Info hints[2] = {MPI_INFO_NULL};
    MPI_Info_create(&hints[1]);
    MPI_Info_set(hints[1], "wdir", "/");
    MPI_Info_set(hints[1], "env", "COLOR=red");
    char **arguments[] = {(char *[]){"0", NULL}, (char *[]){"1", NULL}};
    MPI_Comm_spawn_multiple(2, (char *[]){self, self}, arguments, (int[]){1, 2}, hints, 0, WORLD,
                            &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&hints[1]);
    MPI_Comm_disconnect(&children);
}

static void failures(void) {
    char *commands[] = {"./no-such-program", "true"}, *causes[] = {"no-such-program", "MPI_Init"};
    return_errors(WORLD);
    for (int index = 0; index < 2; index++) {
        MPI_Comm children;
        char text[MPI_MAX_ERROR_STRING];
        int code = -1, len;
        int error = MPI_Comm_spawn(commands[index], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD,
                                   &children, &code);
        MPI_Error_string(error, text, &len);
        CHECK(class_of(error) == MPI_ERR_SPAWN && strstr(text, causes[index]));
        CHECK(rank > 0 || class_of(code) == MPI_ERR_SPAWN);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(int argc, char **argv) {
    MPI_Comm parent, children, side;
    MPI_Init(&argc, &argv);
    rank = rank_in(WORLD), size = size_of(WORLD), self = argv[0];
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        child(parent, argv);
        return MPI_Finalize();
    }
    failures();
    children = spawned("merge", 3, WORLD);
    merge_and_work(&children, 0);
    children = spawned("grandparent", 1, WORLD);
    MPI_Comm_disconnect(&children);
    several_programs();
    if (size == 2) {
        children = spawned("sibling", 1, MPI_COMM_SELF);
        MPI_Bcast(&rank, 1, MPI_INT, MPI_ROOT, children);
        MPI_Intercomm_merge(children, 0, &side);
        meet_sibling(side, WORLD, 1 - rank, rank);
        MPI_Comm_free(&side);
        MPI_Comm_disconnect(&children);
    }
    return MPI_Finalize();
}
