// Rank 0 plays a scanner, a rank of another job, a huge length and a silent caller on its own
// listening port, and must see each hung up on while the job goes on.
#include "cases/check.h"
#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

static struct sockaddr_in own_port(void) {
    for (int fd = 0;; fd++) {
        struct sockaddr_in address;
        int listening = 0;
        CHECK(fd < 100);
        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof listening});
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
        if (listening && address.sin_family == AF_INET) return address;
    }
}

static void be_turned_away(const void *words, size_t length) {
    struct sockaddr_in address = own_port();
    CHECK(address.sin_addr.s_addr == htonl(INADDR_LOOPBACK));
    int fd = socket(AF_INET, SOCK_STREAM, 0), found;
    CHECK(connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(send(fd, words, length, 0) == (ssize_t)length);
    for (char reply;;) {
        ssize_t heard = recv(fd, &reply, 1, MSG_DONTWAIT);
        CHECK(heard <= 0);
        if (heard == 0 || errno != EAGAIN) return;
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
}

int main(void) {
    start(2);
    if (rank == 0) {
        char scanner[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", other_job[32] = "tutti\0\1\1 another secret.\1", huge[64];
        be_turned_away(scanner, sizeof scanner);
        be_turned_away(other_job, sizeof other_job);
        be_turned_away(memset(huge, 0xff, sizeof huge), sizeof huge);
        be_turned_away("tut", 3);
        be_turned_away("", 0);
        printf("port %d\n", ntohs(own_port().sin_port));
    }
    int word = rank == 0 ? 42 : 0;
    if (rank == 0) MPI_Send(&word, 1, MPI_INT, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(&word, 1, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    CHECK(word == 42);
    return MPI_Finalize();
}
