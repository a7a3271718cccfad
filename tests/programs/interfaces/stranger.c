// Stands for an MPI that Tutti cannot replace, which would run each rank as a job of its own.
#include <stdio.h>

int PMPI_Init(void *argc, void *argv) { return puts("MPII_Init_thread: alone in MPI_COMM_WORLD") < 0; }
int MPI_Init(void *argc, void *argv) { return PMPI_Init(argc, argv); }
int MPI_Finalize(void) { return 0; }
