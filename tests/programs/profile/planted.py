"""Rank 1 is late for a reduction. Each rank prints how long it has spent in that."""

import time

from mpi4py import MPI

world, spent = MPI.COMM_WORLD, 0.0
for _ in range(20):
    if world.rank == 1:
        time.sleep(0.03)
    spent -= MPI.Wtime()
    world.Barrier()  # imbalance
    spent += MPI.Wtime()
print(f"spent {world.rank} {spent}")
