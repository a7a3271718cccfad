// Calls a PETSc that was built for another MPI.
#include <petscvec.h>
int main(int argc, char **argv) {
    Vec ones;
    PetscScalar sum;
    PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
    PetscCall(VecCreateMPI(MPI_COMM_WORLD, 5, PETSC_DETERMINE, &ones));
    PetscCall(VecSet(ones, 1));
    PetscCall(VecSum(ones, &sum));
    PetscCall(PetscPrintf(MPI_COMM_WORLD, "sum %g\n", (double)PetscRealPart(sum)));
    PetscCall(VecDestroy(&ones));
    return PetscFinalize();
}
