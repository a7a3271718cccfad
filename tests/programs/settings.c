// usage: settings [HOST]
// Each rank prints its host, the parameter mpi_names_folder, and the variables A and B. Given a
// HOST, rank 0 also spawns a copy there.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static const char *variable(const char *name) {
    return getenv(name) ? getenv(name) : "-";
}

int main(int argc, char **argv) {
    char host[MPI_MAX_PROCESSOR_NAME], value[4096] = "";
    int unused, index;
    MPI_T_cvar_handle handle;
    MPI_Comm other;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &unused);
    if (MPI_T_cvar_get_index("mpi_names_folder", &index) ||
        MPI_T_cvar_handle_alloc(index, NULL, &handle, &unused) || MPI_T_cvar_read(handle, value))
        MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Get_processor_name(host, &unused);
    printf("%s %s %s %s\n", host, *value ? value : "-", variable("A"), variable("B"));
    fflush(stdout);
    MPI_Comm_get_parent(&other);
    if (argc > 1) {
        MPI_Info info;
        MPI_Info_create(&info);
        MPI_Info_set(info, "host", argv[1]);
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, info, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
        MPI_Info_free(&info);
    }
    if (other != MPI_COMM_NULL) MPI_Comm_disconnect(&other);
    MPI_T_finalize();
    return MPI_Finalize();
}
