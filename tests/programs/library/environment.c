// ranks: 1
// Versions, phases, memory, handles as integers, and a profiler's wrapper.
#include "library.h"

static int wrapped;

int MPI_Barrier(MPI_Comm comm) { return wrapped++, PMPI_Barrier(comm); }

static int phase(void) {
    int started, ended;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    return started + ended;
}

int main(void) {
    static char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int versions[4], len, level;
    MPI_Get_version(&versions[0], &versions[1]);
    MPI_Abi_get_version(&versions[2], &versions[3]);
    MPI_Get_library_version(text, &len);
    CHECK(HOLDS(versions, 5, 0, 1, 0) && strcmp(text, "Tutti " TUTTI_VERSION) == 0 && phase() == 0);
    double before = MPI_Wtime();
    start_with(MPI_THREAD_SERIALIZED, 1);
    MPI_Query_thread(&level);
    CHECK(phase() == 1 && level == MPI_THREAD_SERIALIZED);
    CHECK(MPI_Wtime() > before && MPI_Wtick() > 0);

    MPI_Info info;
    char *memory;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_minimum_memory_alignment", "65536");
    MPI_Alloc_mem(100, info, &memory);
    CHECK(memory && (uintptr_t)memory % 65536 == 0);
    MPI_Free_mem(memory);

    MPI_Status status = {3, 4, 5, {0}}, back;
    MPI_Fint fortran[MPI_F_STATUS_SIZE];
    MPI_Status_set_elements_c(&status, MPI_BYTE, 8L << 30);
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &back);
    CHECK(fortran[MPI_F_TAG] == 4 && back.MPI_ERROR == 5 && count_of(&back, MPI_DOUBLE) == 1 << 30);
    CHECK(MPI_Info_f2c(MPI_Info_c2f(info)) == info && MPI_Comm_toint(WORLD) == 0x101);

    MPI_Barrier(WORLD);
    PMPI_Barrier(WORLD);
    MPI_Finalize();
    CHECK(phase() == 2 && wrapped == 1);
    return 0;
}
