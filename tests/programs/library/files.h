// What the tests of files share.
#pragma once

#include "library.h"
#include <sys/stat.h>
#include <unistd.h>

// In the working folder, which all hosts of a test see. It must be empty again at the end.
static char folder[32] = "files-XXXXXX", path[64];

static inline void make_folder(void) {
    if (rank == 0) CHECK(mkdtemp(folder));
    MPI_Bcast(folder, sizeof folder, MPI_CHAR, 0, WORLD);
    sprintf(path, "%s/data", folder);
}

static inline void start_with_folder(int ranks) { start(ranks), make_folder(); }

static inline int finish_with_folder(void) {
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(rmdir(folder) == 0);
    return MPI_Finalize();
}

// A new file that goes away at its close, and whose errors end the job.
static inline MPI_File scratch_file(MPI_Info hints) {
    MPI_File file;
    int mode = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE;
    CHECK(MPI_File_open(WORLD, path, mode, hints, &file) == MPI_SUCCESS);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    return file;
}

// Makes every rank's writes visible to all.
static inline void publish(MPI_File file) {
    MPI_File_sync(file);
    MPI_Barrier(WORLD);
    MPI_File_sync(file);
}

static inline MPI_Offset size_of_file(MPI_File file) {
    MPI_Offset bytes;
    MPI_File_get_size(file, &bytes);
    return bytes;
}

// Reads without MPI. Returns how many bytes there were.
static inline size_t read_directly(void *room, size_t bytes) {
    FILE *file = fopen(path, "rb");
    CHECK(file);
    bytes = fread(room, 1, bytes, file);
    fclose(file);
    return bytes;
}

// Rank r sees every size-th group of `len` elements, from the r-th on.
static inline void view_interleaved(MPI_File file, int len, MPI_Datatype type, const char *datarep) {
    MPI_Datatype tile;
    MPI_Type_create_subarray(1, (int[]){size * len}, &len, (int[]){rank * len}, MPI_ORDER_C, type, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(file, 0, type, tile, datarep, MPI_INFO_NULL);
    MPI_Type_free(&tile);
}
