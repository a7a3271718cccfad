"""Each rank writes a column of one dataset through h5py, and rank 0 prints it all."""

import h5py
from mpi4py import MPI

world = MPI.COMM_WORLD
with h5py.File("columns.h5", "w", driver="mpio", comm=world) as file:
    columns = file.create_dataset("columns", (3, world.size), dtype="i")
    with columns.collective:
        columns[:, world.rank] = [10 * row + world.rank for row in range(3)]
if world.rank == 0:
    with h5py.File("columns.h5") as file:
        print("found", file["columns"][:].tolist())
