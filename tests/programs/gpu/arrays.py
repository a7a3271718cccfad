"""mpi4py on CuPy's arrays. The driver is loaded after MPI_Init."""

from mpi4py import MPI

world = MPI.COMM_WORLD


def main():
    import cupy

    for length in (1, 1000, 3_000_000):
        base = cupy.arange(length, dtype="i8")
        own, other = base + world.rank, cupy.empty_like(base)
        cupy.cuda.get_current_stream().synchronize()
        world.Sendrecv(own, 1 - world.rank, recvbuf=other, source=1 - world.rank)
        assert (other == base + 1 - world.rank).all()
        world.Iallreduce(own, other).Wait()
        assert (other == 2 * base + 1).all()
        world.Bcast(own, 1)
        assert (own == base + 1).all()


main()
