! Rank 2 is late for a reduction. Each rank prints how long it has spent in that.
program planted
  use mpi_f08
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  interface
    subroutine usleep(microseconds) bind(c)
      import :: c_int
      integer(c_int), value :: microseconds
    end subroutine
  end interface
  integer :: rank, step, value = 0
  double precision :: spent = 0
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  do step = 1, 20
    if (rank == 2) call usleep(30000)
    spent = spent - MPI_Wtime()
    call MPI_Allreduce(MPI_IN_PLACE, value, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD) ! imbalance
    spent = spent + MPI_Wtime()
  end do
  print '(a, i0, f12.6)', 'spent ', rank, spent
  call MPI_Finalize()
end program
