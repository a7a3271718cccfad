// usage: lost_peer BYTES
// Two ranks swap a message over a way that fails. One that gets an error prints it, and exits.
#include "../library/library.h"

int main(int argc, char **argv) {
    start(2);
    return_errors(WORLD);
    int bytes = atoi(argv[1]), len;
    char *data = calloc(2, bytes), words[MPI_MAX_ERROR_STRING];
    int code = MPI_Sendrecv(data, bytes, MPI_BYTE, 1 - rank, 0, data + bytes, bytes, MPI_BYTE,
                            1 - rank, 0, WORLD, IGNORE);
    if (code == MPI_SUCCESS) return MPI_Finalize();
    CHECK(class_of(code) == MPI_ERR_PROC_ABORTED);
    MPI_Error_string(code, words, &len);
    printf("the call returned: %s\n", words);
    return 3;
}
