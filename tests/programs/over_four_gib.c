// One message of more than 4 GiB arrives with every word in its place.
#include "cases/check.h"

int main(void) {
    const MPI_Count words = (1LL << 29) + 12345, bytes = words * sizeof(uint64_t);
    const uint64_t odd = 0x9e3779b97f4a7c15u;
    start(2);
    uint64_t *values = calloc(words + 1, sizeof *values);
    CHECK(values);
    if (rank == 0) {
        for (MPI_Count i = 0; i <= words; i++) values[i] = (i + 1) * odd;
        MPI_Send_c(values, bytes, MPI_BYTE, 1, 0, WORLD);
    } else {
        MPI_Status status;
        MPI_Count count;
        MPI_Recv_c(values, bytes + sizeof *values, MPI_BYTE, 0, 0, WORLD, &status);
        MPI_Get_count_c(&status, MPI_BYTE, &count);
        CHECK(count == bytes && values[words] == 0);
        for (MPI_Count i = 0; i < words; i++) CHECK(values[i] == (i + 1) * odd);
        printf("%lld bytes arrived intact\n", (long long)count);
    }
    return MPI_Finalize();
}
