// Says which handler it starts with, and spawns a child with the handler that each argument names.
#include "../library/library.h"

int main(int argc, char **argv) {
    const char *names[] = {"mpi_errors_are_fatal", "mpi_errors_abort", "mpi_errors_return"};
    MPI_Errhandler handlers[] = {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN}, handler, same;
    MPI_Comm parent, child;
    int which = 0;
    start(1);
    MPI_Comm_get_parent(&parent);
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(!MPI_Comm_get_errhandler(MPI_COMM_SELF, &same) && same == handler);
    CHECK(parent == MPI_COMM_NULL || (!MPI_Comm_get_errhandler(parent, &same) && same == handler));
    while (handlers[which] != handler) which++;
    CHECK(has_hint(MPI_INFO_ENV, "mpi_initial_errhandler", names[which]));
    printf("%s %s\n", parent == MPI_COMM_NULL ? "parent" : "child", names[which]);
    for (int index = 1; index < argc; index++) {
        MPI_Info hints = *argv[index] ? INFO("mpi_initial_errhandler", argv[index]) : MPI_INFO_NULL;
        CHECK(!MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, hints, 0, WORLD, &child, MPI_ERRCODES_IGNORE));
        MPI_Comm_disconnect(&child);
    }
    if (parent != MPI_COMM_NULL) MPI_Comm_disconnect(&parent);
    MPI_Finalize();
    if (handler == MPI_ERRORS_RETURN) FAILS(OTHER, MPI_Group_size(MPI_GROUP_EMPTY, &which));
    return 0;
}
