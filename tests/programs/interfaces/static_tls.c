// Prints its arguments, from a process that has a library's thread-local storage and starts a thread.
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

#ifdef IMPORTED
extern __thread char IMPORTED[];
#define touch() IMPORTED
#else
char *touch(void);
#endif

static void *use(void *unused) { return *touch() = 1, unused; }

int main(int argc, char **argv) {
    pthread_t thread;
    MPI_Init(&argc, &argv);
    if (pthread_create(&thread, NULL, use, NULL) || pthread_join(thread, use(NULL))) return 1;
    for (int index = 1; index < argc; index++) printf("[%s]", argv[index]);
    puts("");
    return MPI_Finalize();
}
