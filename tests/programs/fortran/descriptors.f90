! Buffers whose descriptors are unusual: assumed size, characters, a component, and no elements.
program descriptors
  use mpi_f08
  implicit none
  type pair
    integer :: a
    real :: b
  end type
  integer :: rank, grid(3, 4), empty(0)
  character(3) :: words(4)
  type(pair) :: pairs(3)
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  grid = rank; call whole(grid)
  if (any(grid /= 1)) error stop 'assumed size'
  words = merge('abc', 'xyz', rank == 0)
  call MPI_Bcast(words(::2), 6, MPI_CHARACTER, 0, MPI_COMM_WORLD)
  if (rank > 0 .and. any(words /= ['abc', 'xyz', 'abc', 'xyz'])) error stop 'characters'
  pairs = pair(rank, 2.5)
  call MPI_Bcast(pairs%a, 3, MPI_INTEGER, 1, MPI_COMM_WORLD)
  if (any(pairs%a /= 1) .or. any(pairs%b /= 2.5)) error stop 'component'
  call MPI_Bcast(empty, 0, MPI_INTEGER, 1, MPI_COMM_WORLD)
  call MPI_Finalize()
contains
  subroutine whole(x)
    integer :: x(3, *)
    call MPI_Bcast(x, 12, MPI_INTEGER, 1, MPI_COMM_WORLD)
  end subroutine
end program
