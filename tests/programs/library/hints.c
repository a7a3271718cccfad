// ranks: 2
// A communicator keeps its hints and acts on them; the hardware's parts guide a split.
#define _GNU_SOURCE
#include "library.h"
#include <sched.h>

static void assertions(void) {
    MPI_Comm comm, copy;
    MPI_Info used;
    int flag;
    MPI_Comm_dup_with_info(WORLD, INFO("mpi_assert_no_any_source", "true", "mpi_assert_exact_length", "maybe"), &comm);
    FAILS(RANK, MPI_Iprobe(MPI_ANY_SOURCE, 0, comm, &flag, IGNORE));
    CHECK(says(MPI_ERR_RANK, "mpi_assert_no_any_source") && !MPI_Iprobe(0, MPI_ANY_TAG, comm, &flag, IGNORE));
    MPI_Comm_set_info(comm, INFO("mpi_assert_no_any_tag", "true"));
    FAILS(TAG, MPI_Recv(&flag, 1, MPI_INT, 0, MPI_ANY_TAG, comm, IGNORE));
    MPI_Comm_get_info(comm, &used);
    CHECK(has_hint(used, "mpi_assert_no_any_source", "true") && has_hint(used, "mpi_assert_exact_length", "false"));
    MPI_Comm_dup(comm, &copy);
    CHECK(!MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, copy, &flag, IGNORE));
}

// The longer send cannot end before its receive, though its data has come.
static void eager_limit(void) {
    MPI_Comm comm;
    MPI_Info used;
    MPI_Request request;
    int data[2] = {rank, rank}, done;
    MPI_Comm_dup_with_info(WORLD, INFO("eager_rendezvous_threshold", "4"), &comm);
    CHECK(!MPI_Comm_get_info(comm, &used) && has_hint(used, "eager_rendezvous_threshold", "4"));
    if (rank == 0) {
        MPI_Send(data, 1, MPI_INT, 1, 0, comm);
        MPI_Isend(data, 2, MPI_INT, 1, 1, comm, &request);
    } else {
        MPI_Probe(0, 1, comm, IGNORE);
    }
    MPI_Barrier(comm);
    if (rank == 0) CHECK(!MPI_Test(&request, &done, IGNORE) && !done);
    MPI_Barrier(comm);
    if (rank == 0) MPI_Wait(&request, IGNORE);
    for (int tag = 0; rank == 1 && tag < 2; tag++) MPI_Recv(data, 2, MPI_INT, 0, tag, comm, IGNORE);
    CHECK(HOLDS(data, 0, 0));
}

static int size_of_part(int type, MPI_Info hints) {
    MPI_Comm part;
    CHECK(!MPI_Comm_split_type(WORLD, type, 0, hints, &part));
    return part == MPI_COMM_NULL ? 0 : size_of(part);
}

static void hardware(void) {
    cpu_set_t one;
    MPI_Info resources, chosen = INFO("some", "thing");
    int cpu = sched_getcpu(), cpus[2], on_host = size_of_part(MPI_COMM_TYPE_SHARED, MPI_INFO_NULL);
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
    MPI_Allgather(&cpu, 1, MPI_INT, cpus, 1, MPI_INT, WORLD);
    int on_cpu = cpus[0] == cpus[1] ? on_host : 1;
    MPI_Get_hw_resource_info(&resources);
    CHECK(has_hint(resources, "tutti://Machine", "true") && has_hint(resources, "tutti://PU", "true"));
    CHECK(size_of_part(MPI_COMM_TYPE_HW_GUIDED, INFO("mpi_hw_resource_type", "tutti://PU")) == on_cpu);
    CHECK(size_of_part(MPI_COMM_TYPE_HW_GUIDED, INFO("mpi_hw_resource_type", "mpi_shared_memory")) == on_host);
    CHECK(size_of_part(MPI_COMM_TYPE_HW_GUIDED, INFO("mpi_hw_resource_type", "Abacus")) == 0);
    CHECK(size_of_part(MPI_COMM_TYPE_RESOURCE_GUIDED, INFO("mpi_pset_name", "mpi://SELF")) == 1);
    CHECK(size_of_part(MPI_COMM_TYPE_HW_UNGUIDED, chosen) == (on_cpu == 1));
    CHECK(size_of_part(MPI_COMM_TYPE_HW_GUIDED, chosen) == (on_cpu == 1));
}

static void fortran(void) {
    MPI_Info info;
    int yes = -1, no = -1, is_set;
    MPI_Abi_get_fortran_info(&info);
    CHECK(has_hint(info, "mpi_double_precision_size", "8") && has_hint(info, "mpi_integer16_supported", "true"));
    CHECK(!MPI_Abi_get_fortran_booleans(sizeof yes, &yes, &no, &is_set) && is_set && yes == 1 && no == 0);
    FAILS(ARG, MPI_Abi_get_fortran_booleans(3, &yes, &no, &is_set));
    FAILS(ABI, MPI_Abi_set_fortran_info(info));
    FAILS(ABI, MPI_Abi_set_fortran_booleans(sizeof yes, &yes, &no));
}

int main(void) {
    start(2);
    return_errors(WORLD);
    assertions();
    eager_limit();
    hardware();
    fortran();
    return MPI_Finalize();
}
