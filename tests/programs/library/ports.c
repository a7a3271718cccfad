// ranks: 3
#include "library.h"
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void names(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    FAILS(NAME, MPI_Lookup_name("tutti ports test", MPI_INFO_NULL, port));
    MPI_Barrier(WORLD);
    if (rank == 0) MPI_Publish_name("tutti ports test", MPI_INFO_NULL, "any text");
    MPI_Barrier(WORLD);
    FAILS(SERVICE, MPI_Publish_name("tutti ports test", MPI_INFO_NULL, "other text"));
    FAILS(SERVICE, MPI_Unpublish_name("tutti ports test", MPI_INFO_NULL, "other text"));
    CHECK(!MPI_Lookup_name("tutti ports test", MPI_INFO_NULL, port) && !strcmp(port, "any text"));
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(!MPI_Unpublish_name("tutti ports test", MPI_INFO_NULL, port));
    MPI_Barrier(WORLD);
    FAILS(NAME, MPI_Lookup_name("tutti ports test", MPI_INFO_NULL, port));
}

static void ports(void) {
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm side, other;
    MPI_Info hasty;
    MPI_Info_create(&hasty);
    MPI_Info_set(hasty, "timeout", "0.05");
    MPI_Comm_split(WORLD, rank == 0, 0, &side);
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);

    // One that has given up is passed over by the next accept.
    if (rank == 0) FAILS(PORT, MPI_Comm_accept(port, hasty, 0, side, &other));
    MPI_Barrier(WORLD);
    if (rank > 0) FAILS(PORT, MPI_Comm_connect(port, hasty, 0, side, &other));
    MPI_Barrier(WORLD);
    if (rank == 0) CHECK(!MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &other));
    else CHECK(!MPI_Comm_connect(rank == 2 ? port : NULL, MPI_INFO_NULL, 1, side, &other));
    CHECK(sum_over(other, rank + 1) == (rank == 0 ? 5 : 1));
    MPI_Comm_disconnect(&other);

    if (rank == 0) CHECK(!MPI_Close_port(port));
    MPI_Barrier(WORLD);
    FAILS(PORT, MPI_Close_port(port));
    FAILS(PORT, MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &other));
    FAILS(PORT, MPI_Comm_connect(port, MPI_INFO_NULL, 0, side, &other));
    FAILS(PORT, MPI_Comm_connect("nonsense", MPI_INFO_NULL, 0, side, &other));
    MPI_Comm_free(&side);
    MPI_Info_free(&hasty);
}

// Ranks 0 and 1 always share a host, unless there are only two.
static void join(void) {
    struct sockaddr_un address = {AF_UNIX};
    int link = socket(AF_UNIX, SOCK_STREAM, 0), listener = link;
    MPI_Comm other;
    FAILS(ARG, MPI_Comm_join(link, &other));
    snprintf(address.sun_path + 1, 99, "tutti-join-test-%d", getpid());
    if (rank == 0) CHECK(!bind(link, (void *)&address, sizeof address) && !listen(link, 1));
    MPI_Bcast(&address, sizeof address, MPI_BYTE, 0, WORLD);
    if (rank == 2) return;
    if (rank == 0) link = accept(listener, NULL, NULL);
    else CHECK(!connect(link, (void *)&address, sizeof address));
    CHECK(!MPI_Comm_join(link, &other));
    char mine = 'a' + rank, theirs;
    CHECK(write(link, &mine, 1) == 1 && read(link, &theirs, 1) == 1 && theirs == 'b' - rank);
    CHECK(sum_over(other, rank) == 1 - rank);
    MPI_Comm_disconnect(&other);
}

int main(void) {
    start(3);
    return_errors(WORLD);
    return_errors(MPI_COMM_SELF);
    names();
    ports();
    join();
    return MPI_Finalize();
}
