// Sends itself and receives 8 bytes as often as its argument says.
#include <mpi.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    double sent = 1, received = 0;
    MPI_Status status;
    MPI_Init(NULL, NULL);
    for (int left = atoi(argv[1]); left > 0; left--) {
        MPI_Send(&sent, 1, MPI_DOUBLE, 0, 5, MPI_COMM_WORLD);
        MPI_Recv(&received, 1, MPI_DOUBLE, 0, 5, MPI_COMM_WORLD, &status);
    }
    return MPI_Finalize() || received != sent;
}
