// ranks: 4
// Random views, hints and buffers give the file and the data that a simple model does. The tool
// interface's events show that collective writes are aggregated, and strided reads sieved.
#include "../random.h"
#include "files.h"

enum { TRIALS = 60, TILE = 48, TILES = 5, MOST = TILE * TILES, HOLE = -1 };

// All ranks draw the same numbers. Each int of a tile belongs to one rank, or to none.
static void trial(void) {
    char buffer[16], nodes[16], sieve[16];
    sprintf(buffer, "%d", 1 + below(300)), sprintf(nodes, "%d", 1 + below(size)), sprintf(sieve, "%d", 1 + below(99));
    MPI_Info hints = INFO("cb_buffer_size", buffer, "cb_nodes", nodes, "ind_rd_buffer_size", sieve,
                          "cb_block_size", below(2) ? "16" : "4096");
    MPI_File file = scratch_file(hints);
    int owners[TILE], places[TILE], mine = 0, owner = 0, skip = below(3), step = 1 + below(2);
    for (int i = 0; i < TILE; i++) {
        owners[i] = owner = below(3) ? owner : below(size + 1);
        if (owner == rank) places[mine++] = i;
    }
    int model[MOST], data[2 * MOST], room[2 * MOST], found[MOST + 1], seen[5] = {0}, count = 0, len = 0;
    for (int i = 0; i < MOST; i++) {
        int written = owners[i % TILE] < size && seen[owners[i % TILE]]++ >= skip;
        model[i] = written ? 1 + below(30000) : 0;
        if (written) len = i + 1;
        if (written && owners[i % TILE] == rank) data[step * count++] = model[i];
    }
    MPI_Datatype pieces, tile, spaced;
    MPI_Type_create_indexed_block(mine, 1, places, MPI_INT, &pieces);
    MPI_Type_create_resized(pieces, 0, TILE * sizeof(int), &tile);
    MPI_Type_create_resized(MPI_INT, 0, step * sizeof(int), &spaced);
    MPI_Type_commit(&tile), MPI_Type_commit(&spaced);
    MPI_File_set_view(file, 0, MPI_INT, tile, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, below(8) == 0);
    (below(3) ? MPI_File_write_at_all : MPI_File_write_at)(file, skip, data, count, spaced, IGNORE);
    publish(file);
    CHECK(read_directly(found, sizeof found) == len * sizeof(int) && !memcmp(found, model, len * sizeof(int)));

    // A read stops where the file does, and leaves the rest of its buffer alone.
    int cut = below(len + 1), before_cut = 0;
    MPI_Status status;
    MPI_Offset end;
    MPI_File_set_size(file, cut * sizeof(int));
    for (int i = 0; i < cut; i++) before_cut += owners[i % TILE] == rank;
    int left = before_cut > skip ? before_cut - skip : 0;
    for (int collective = 0; collective < 2; collective++) {
        for (int i = 0; i < 2 * MOST; i++) room[i] = HOLE;
        (collective ? MPI_File_read_at_all : MPI_File_read_at)(file, skip, room, count, spaced, &status);
        CHECK(count_of(&status, MPI_INT) == left);
        for (int i = 0; i < 2 * MOST; i++) CHECK(room[i] == (i % step == 0 && i / step < left ? data[i] : HOLE));
    }
    MPI_File_seek(file, 0, MPI_SEEK_END);
    MPI_File_get_position(file, &end);
    CHECK(end == before_cut);
    MPI_File_get_byte_offset(file, mine, &end);
    CHECK(!mine || end == (TILE + places[0]) * (int)sizeof(int));
    MPI_File_close(&file);
    MPI_Type_free(&pieces), MPI_Type_free(&tile), MPI_Type_free(&spaced), MPI_Info_free(&hints);
}

static void count_call(MPI_T_event_instance event, MPI_T_event_registration registration, MPI_T_cb_safety safety, void *calls) {
    ++*(int *)calls;
}

static void count_events(const char *name, int *calls) {
    int index;
    MPI_T_event_registration registration;
    CHECK(MPI_T_event_get_index(name, &index) == MPI_SUCCESS);
    MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration);
    MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_MPI_RESTRICTED, MPI_INFO_NULL, calls, count_call);
}

static void system_calls(void) {
    static int data[4096], reads, writes;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    count_events("file_read", &reads), count_events("file_written", &writes);
    MPI_File file = scratch_file(INFO("cb_nodes", "2"));
    view_interleaved(file, 1, MPI_INT, "native");
    MPI_File_write_at_all(file, 0, data, 4096, MPI_INT, IGNORE);
    CHECK(sum_over(WORLD, writes) == 2);
    publish(file);
    MPI_File_read_at(file, 0, data, 4096, MPI_INT, IGNORE);
    CHECK(reads == 1);
    // A terabyte that no rank touches takes no rounds.
    writes = 0;
    MPI_File_write_at_all(file, rank * (1LL << 34), data, 1, MPI_INT, IGNORE);
    CHECK(sum_over(WORLD, writes) == size);
    MPI_File_set_info(file, INFO("collective_buffering", "false"));
    writes = 0;
    MPI_File_write_at_all(file, 0, data, 10, MPI_INT, IGNORE);
    CHECK(writes == 10);
    MPI_File_close(&file);
    // Ranks of one host write runs of 32 KiB by themselves, and leave shorter ones to the aggregator.
    static char run[32 << 10];
    MPI_Comm host;
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    file = scratch_file(INFO("cb_nodes", "1"));
    for (int len = sizeof run - 1; len <= (int)sizeof run; len++) {
        writes = 0;
        MPI_File_write_at_all(file, rank * len, run, len, MPI_BYTE, IGNORE);
        CHECK(sum_over(WORLD, writes) == (len == sizeof run && size_of(host) == size ? size : 1));
    }
    MPI_File_close(&file), MPI_Comm_free(&host);
    MPI_T_finalize();
}

// In a file that is only read, a view may show a byte twice.
static void overlapping_view(void) {
    MPI_File file = scratch_file(MPI_INFO_NULL), reader;
    MPI_Datatype tile;
    int got[6];
    MPI_File_write_at_all(file, 0, (int[]){10, 11, 12, 13}, rank == 0 ? 4 : 0, MPI_INT, IGNORE);
    publish(file);
    MPI_Type_vector(2, 3, 1, MPI_INT, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_errhandler(file, MPI_ERRORS_RETURN);
    FAILS(IO, MPI_File_set_view(file, 0, MPI_INT, tile, "native", MPI_INFO_NULL));
    MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &reader);
    CHECK(!MPI_File_set_view(reader, 0, MPI_INT, tile, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_read_all(reader, got, 6, MPI_INT, IGNORE) && HOLDS(got, 10, 11, 12, 11, 12, 13));
    MPI_File_close(&reader), MPI_File_close(&file);
}

// In atomic mode a reader sees all of one write, though that is thousands of system calls.
static void atomic(void) {
    enum { LEN = 2000 };
    static int data[LEN];
    MPI_Datatype tile;
    int flag;
    MPI_File file = scratch_file(INFO("ind_rd_buffer_size", "8"));
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, 0, MPI_INT, tile, "native", MPI_INFO_NULL);
    MPI_File_set_atomicity(file, 1);
    CHECK(!MPI_File_get_atomicity(file, &flag) && flag);
    for (int round = 0; round < 10; round++) {
        for (int i = 0; i < LEN; i++) data[i] = round * size + rank;
        MPI_File_write_at(file, 0, data, LEN, MPI_INT, IGNORE);
        MPI_File_read_at(file, 0, data, LEN, MPI_INT, IGNORE);
        for (int i = 0; i < LEN; i++) CHECK(data[i] == data[0]);
    }
    MPI_File_close(&file);
}

int main(void) {
    start_with_folder(4);
    for (int i = 0; i < TRIALS; i++) trial();
    system_calls();
    overlapping_view();
    atomic();
    return finish_with_folder();
}
