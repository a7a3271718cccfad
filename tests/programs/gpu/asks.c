// Prints what a program is told about GPUs, without loading a driver.
#include "../library/library.h"
#include <dlfcn.h>
#include <mpi-ext.h>

static void print_hint(const char *label, MPI_Info info, const char *key) {
    char value[MPI_MAX_INFO_VAL] = "none";
    MPI_Info_get_string(info, key, &(int){sizeof value}, value, &(int){0});
    printf("%s: %s\n", label, value);
}

static void print_assertion(const char *label, const char *kinds) {
    MPI_Comm comm;
    MPI_Info info;
    MPI_Comm_dup_with_info(WORLD, INFO("mpi_assert_memory_alloc_kinds", kinds), &comm);
    MPI_Comm_get_info(comm, &info);
    print_hint(label, info, "mpi_assert_memory_alloc_kinds");
}

int main(void) {
    int early = MPIX_Query_cuda_support(), cuda, hip, ze;
    MPI_Info info;
    MPI_Session session;
    start(1);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &cuda), MPIX_GPU_query_support(MPIX_GPU_SUPPORT_HIP, &hip);
    MPIX_GPU_query_support(MPIX_GPU_SUPPORT_ZE, &ze);
    CHECK(MPIX_CUDA_AWARE_SUPPORT && MPIX_ROCM_AWARE_SUPPORT && cuda == early && cuda == MPIX_Query_cuda_support());
    CHECK(hip == MPIX_Query_hip_support() && hip == MPIX_Query_rocm_support() && ze == MPIX_Query_ze_support());
    printf("cuda %d, hip %d, ze %d\n", cuda, hip, ze);

    MPI_Comm_get_info(WORLD, &info);
    print_hint("world", info, "mpi_memory_alloc_kinds");
    MPI_Session_init(INFO("mpi_memory_alloc_kinds", "rocm:device,level_zero"), MPI_ERRORS_ARE_FATAL, &session);
    MPI_Session_get_info(session, &info), MPI_Session_finalize(&session);
    print_hint("session", info, "mpi_memory_alloc_kinds");
    print_assertion("known", "system,cuda:managed");
    print_assertion("unknown", "system,level_zero");

    MPI_Sendrecv_replace(&cuda, 1, MPI_INT, 0, 0, 0, 0, WORLD, IGNORE);
    char line[512];
    for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof line, maps);)
        CHECK(!strstr(line, "libcuda") && !strstr(line, "libamdhip") && !strstr(line, "accelerator"));
    return MPI_Finalize();
}
