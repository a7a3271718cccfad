// ranks: 4
// Prints how many ranks share each kind of hardware with this one; 0 if it is bound within none.
#include <mpi.h>
#include <stdio.h>

static int sharing(const char *resource) {
    MPI_Info hints;
    MPI_Comm part;
    int size = 0;
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "mpi_hw_resource_type", resource);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, hints, &part);
    MPI_Info_free(&hints);
    if (part != MPI_COMM_NULL) {
        MPI_Comm_size(part, &size);
        MPI_Comm_free(&part);
    }
    return size;
}

int main(void) {
    const char *resources[] = {"Package", "NUMANode", "L3Cache", "Core"};
    MPI_Init(NULL, NULL);
    for (int i = 0; i < 4; i++) printf("%s %d%c", resources[i], sharing(resources[i]), i < 3 ? ' ' : '\n');
    return MPI_Finalize();
}
