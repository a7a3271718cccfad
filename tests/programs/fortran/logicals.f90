! Logical values in, out and in reductions. Intel's compiler has -1 for true, where others have 1.
program logicals
  use mpi_f08
  implicit none
  integer :: rank, dims(2), coords(2)
  logical :: flag, periods(2), mine(4), result(4)
  type(MPI_Comm) :: grid

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Initialized(flag)
  if (.not. flag .or. (flag .neqv. .true.)) error stop 'flag'

  call MPI_Cart_create(MPI_COMM_WORLD, 2, [2, 2], [.true., .false.], .true., grid)
  call MPI_Cart_get(grid, 2, dims, periods, coords)
  if (any(periods .neqv. [.true., .false.])) error stop 'periods'

  ! The last is true on all ranks, but as the library spells it on some and the compiler on others.
  mine = [.false., rank == 1, rank < 2, .true.]
  if (rank < 3) call MPI_Initialized(mine(4))
  call MPI_Allreduce(mine, result, 4, MPI_LOGICAL, MPI_LAND, grid)
  if (any(result .neqv. [.false., .false., .false., .true.])) error stop 'and'
  call MPI_Allreduce(mine, result, 4, MPI_LOGICAL, MPI_LOR, grid)
  if (any(result .neqv. [.false., .true., .true., .true.]) .or. count(result) /= 3) error stop 'or'
  call MPI_Allreduce(mine, result, 4, MPI_LOGICAL, MPI_LXOR, grid)
  if (any(result .neqv. [.false., .true., .false., .false.])) error stop 'exclusive or'
  call MPI_Finalize()
end program
