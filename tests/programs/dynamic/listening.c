// Opens a port, and prints its name and the addresses at which anything listens.
#include "../library/library.h"

int main(void) {
    char port[MPI_MAX_PORT_NAME];
    start(1);
    MPI_Open_port(MPI_INFO_NULL, port);
    puts(port), fflush(stdout);
    CHECK(system("ss -ltnH") == 0);
    return MPI_Finalize();
}
