// Each rank says when it has left MPI_Init.
#include <mpi.h>
#include <stdio.h>

int main(void) {
    MPI_Init(NULL, NULL);
    puts("joined");
    return MPI_Finalize();
}
