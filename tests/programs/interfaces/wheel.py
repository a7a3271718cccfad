"""A little of most chapters, through mpi4py. Rank 0 prints what it found."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, size = world.rank, world.size
status = MPI.Status()
greeting = world.sendrecv({"from": rank}, (rank + 1) % size, 3, status=status)
total = array("d", [rank])
world.Allreduce(MPI.IN_PLACE, total)
halves = world.Split(rank % 2).allgather(rank)

window = MPI.Win.Allocate(8, 8, comm=world)
window.tomemory()[:] = bytes(8)
window.Fence()
window.Accumulate(array("q", [rank]), 0, op=MPI.MAX)
window.Fence()
highest = window.tomemory()[0]
window.Free()

key = MPI.Comm.Create_keyval(copy_fn=lambda _comm, _key, value: value + 1)
world.Set_attr(key, 1)
copied = world.Dup().Get_attr(key)

try:
    world.send(None, size)
    is_refused = False
except MPI.Exception as error:
    is_refused = error.Get_error_class() == MPI.ERR_RANK
if rank == 0:
    print(
        "found", greeting, status.source, status.tag, total[0], halves, highest, copied, is_refused
    )
