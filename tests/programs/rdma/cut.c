// usage: cut COMMAND
// Once the ranks have met, rank 0 runs a command that cuts their cable. One that then gets an error
// prints it, and exits.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(2);
    return_errors(WORLD);
    for (int round = 0; round < 3; round++) MPI_Barrier(WORLD);
    if (rank == 0) CHECK(system(argv[1]) == 0);
    int code = MPI_SUCCESS, len;
    while (code == MPI_SUCCESS) code = MPI_Barrier(WORLD);
    CHECK(class_of(code) == MPI_ERR_PROC_ABORTED);
    char words[MPI_MAX_ERROR_STRING];
    MPI_Error_string(code, words, &len);
    printf("the call returned: %s\n", words);
    return 3;
}
