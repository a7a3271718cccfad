// Each of 4 ranks finds the names of the others, wherever they run, while those compute.
#include "../library/library.h"
#include <unistd.h>

int main(void) {
    char names[4][32], port[MPI_MAX_PORT_NAME];
    start(4);
    return_errors(MPI_COMM_SELF);
    for (int owner = 0; owner < size; owner++) sprintf(names[owner], "tutti names test %d", owner);
    CHECK(!MPI_Publish_name(names[rank], MPI_INFO_NULL, names[rank]));
    MPI_Barrier(WORLD);
    if (rank == 0) sleep(1);
    for (int owner = 0; owner < size; owner++) {
        CHECK(!MPI_Lookup_name(names[owner], MPI_INFO_NULL, port) && !strcmp(port, names[owner]));
        FAILS(SERVICE, MPI_Publish_name(names[owner], MPI_INFO_NULL, "other"));
    }
    MPI_Barrier(WORLD);
    CHECK(!MPI_Unpublish_name(names[rank], MPI_INFO_NULL, names[rank]));
    MPI_Barrier(WORLD);
    for (int owner = 0; owner < size; owner++) FAILS(NAME, MPI_Lookup_name(names[owner], MPI_INFO_NULL, port));
    return MPI_Finalize();
}
