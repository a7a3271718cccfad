// Loads the libraries that its arguments name, as an interpreter would, unloading each before the next, and
// starts the last.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = NULL;
    for (int index = 1; index < argc; index++) {
        if (library) dlclose(library);
        if (!(library = dlopen(argv[index], RTLD_NOW))) printf("no %s\n", argv[index]);
    }
    if (!library) return 0;
    ((int (*)(void *, void *))dlsym(library, "MPI_Init"))(NULL, NULL);
    return ((int (*)(void))dlsym(library, "MPI_Finalize"))();
}
