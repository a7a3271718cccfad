// Rank 0 sends 10 messages of 40 bytes to rank 1, with a type that it has freed, and 10 of 400 bytes,
// in partitions, to rank 2.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(3);
    int data[100] = {0};
    MPI_Request requests[2];
    MPI_Datatype every_other;
    MPI_Type_vector(10, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    if (rank == 0) MPI_Send_init(data, 1, every_other, 1, 0, WORLD, &requests[0]);
    if (rank == 0) MPI_Psend_init(data, 4, 25, MPI_INT, 2, 0, WORLD, MPI_INFO_NULL, &requests[1]);
    if (rank == 1) MPI_Recv_init(data, 1, every_other, 0, 0, WORLD, &requests[0]);
    if (rank == 2) MPI_Precv_init(data, 4, 25, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &requests[0]);
    MPI_Type_free(&every_other);
    int count = rank == 0 ? 2 : 1;
    for (int i = 0; i < 10; i++) {
        MPI_Startall(count, requests);
        if (rank == 0) MPI_Pready_range(0, 3, requests[1]);
        MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    }
    while (count--) MPI_Request_free(&requests[count]);
    return MPI_Finalize();
}
