// The C++ bindings that MPI-3 removed, as Open MPI 4 still has them.
#include <cstdio>
#include <mpi.h>

static void add(const void *input, void *result, int count, const MPI::Datatype &type) {
    if (type == MPI::INT && type.Get_size() == 4 && count == 1)
        *static_cast<int *>(result) += *static_cast<const int *>(input);
}

int main() {
    MPI::Init();
    MPI::Intracomm comm = MPI::COMM_WORLD.Dup();
    int rank = comm.Get_rank(), sum = 0, own = 0;
    comm.Allreduce(&rank, &sum, 1, MPI::INT, MPI::SUM);
    MPI::Op op;
    op.Init(add, true);
    comm.Allreduce(&rank, &own, 1, MPI::INT, op);
    MPI::Datatype pair = MPI::TWOINT.Create_contiguous(2);
    int size = pair.Get_size();
    pair.Free();
    std::printf("sums %d %d, size %d, freed %d\n", sum, own, size, pair == MPI::DATATYPE_NULL);
    MPI::Finalize();
}
