"""Solves a system with a known solution, on all ranks."""

from petsc4py import PETSc

SIZE = 200
matrix = PETSc.Mat().createAIJ([SIZE, SIZE], nnz=3)
for row in range(*matrix.getOwnershipRange()):
    for column in range(max(row - 1, 0), min(row + 2, SIZE)):
        matrix[row, column] = 2.0 if row == column else -1.0
matrix.assemble()

solution, right = matrix.createVecs()
solution.set(1.0)
matrix.mult(solution, right)
solution.set(0.0)
solver = PETSc.KSP().create()
solver.setOperators(matrix)
solver.setType("cg")
solver.setTolerances(rtol=1e-12)
solver.solve(right, solution)
ranks = PETSc.COMM_WORLD.getSize()
PETSc.Sys.Print(f"found {solution.min()[1]:.6f} to {solution.max()[1]:.6f} on {ranks} ranks")
