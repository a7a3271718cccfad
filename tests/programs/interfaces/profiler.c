// A tool as PMPI_ allows it: it counts barriers.
#include <mpi.h>
#include <stdio.h>

static int barriers;

int MPI_Barrier(MPI_Comm comm) {
    barriers += comm == MPI_COMM_WORLD;
    return PMPI_Barrier(comm);
}

int MPI_Finalize(void) {
    printf("profiler: %d barriers\n", barriers);
    return PMPI_Finalize();
}
