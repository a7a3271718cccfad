// ranks: 2
// Conversions, sieving and two-phase lists take memory by their buffers' sizes, not by the access's.
#include "files.h"
#include <stddef.h>

enum { LONGS = 12 << 20, BYTES = 6 << 20, RECORDS = 700001, SLACK_KIB = 24 << 10 };

static long before;

static MPI_File begin(void) {
    before = peak_kib();
    return scratch_file(INFO("cb_buffer_size", "2097152"));
}

static void end(MPI_File file) {
    CHECK(peak_kib() - before < SLACK_KIB);
    MPI_File_close(&file);
}

// The whole access is one element.
static void converted(long *values) {
    MPI_File file = begin();
    MPI_Datatype whole;
    MPI_Type_contiguous(LONGS, MPI_LONG, &whole), MPI_Type_commit(&whole);
    view_interleaved(file, 1 << 16, MPI_LONG, "external32");
    for (int together = 0; together < 2; together++) {
        for (long i = 0; i < LONGS; i++) values[i] = together - i - rank;
        (together ? MPI_File_write_at_all : MPI_File_write_at)(file, 0, values, 1, whole, IGNORE);
        publish(file);
        memset(values, 0, LONGS * sizeof *values);
        (together ? MPI_File_read_at : MPI_File_read_at_all)(file, 0, values, 1, whole, IGNORE);
        for (long i = 0; i < LONGS; i++) CHECK(values[i] == together - i - rank);
    }
    end(file);
}

// Pieces and rounds end inside records, and inside their members.
static void records(void *memory) {
    struct Record { char tag; double value; short pair[2]; } *all = memory;
    MPI_File file = begin();
    MPI_Datatype record, whole;
    MPI_Status status;
    MPI_Type_create_struct(3, (int[]){1, 1, 2}, (MPI_Aint[]){0, offsetof(struct Record, value), offsetof(struct Record, pair)},
                           (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}, &record);
    MPI_Type_contiguous(RECORDS, record, &whole), MPI_Type_commit(&record), MPI_Type_commit(&whole);
    view_interleaved(file, 1001, MPI_BYTE, "external32");
    for (int way = 0; way < 2; way++) {
        for (int i = 0; i < RECORDS; i++) all[i] = (struct Record){i % 100, i + way, {rank, i % 30000}};
        MPI_File_write_at_all(file, 0, all, way ? RECORDS : 1, way ? record : whole, IGNORE);
        publish(file);
        memset(all, 0, RECORDS * sizeof *all);
        MPI_File_read_at_all(file, 0, all, way ? 1 : RECORDS, way ? whole : record, &status);
        CHECK(count_of(&status, record) == RECORDS);
        for (int i = 0; i < RECORDS; i++)
            CHECK(all[i].tag == i % 100 && all[i].value == i + way && all[i].pair[0] == rank && all[i].pair[1] == i % 30000);
    }
    end(file);
}

// Every byte is a run.
static void single_bytes(char *bytes) {
    MPI_File file = begin();
    view_interleaved(file, 1, MPI_BYTE, "native");
    for (int i = 0; i < BYTES; i++) bytes[i] = i % 101 + rank;
    MPI_File_write_at_all(file, 0, bytes, BYTES, MPI_BYTE, IGNORE);
    publish(file);
    for (int together = 0; together < 2; together++) {
        memset(bytes, -1, BYTES);
        (together ? MPI_File_read_at_all : MPI_File_read_at)(file, 0, bytes, BYTES, MPI_BYTE, IGNORE);
        for (int i = 0; i < BYTES; i++) CHECK(bytes[i] == i % 101 + rank);
    }
    end(file);
}

int main(void) {
    start_with_folder(2);
    long *memory = memset(malloc(LONGS * sizeof *memory), 1, LONGS * sizeof *memory);
    single_bytes((char *)memory), records(memory), converted(memory);
    return finish_with_folder();
}
