! `use mpi`: buffers of any type and rank, keywords, and the forms that take a C pointer.
program module
  use, intrinsic :: iso_c_binding
  use mpi
  implicit none
  integer :: ierr, rank, bytes, comm, sources, destinations
  real(8) :: grid(2, 3)
  character(5) :: word
  logical :: weighted
  type(c_ptr) :: memory
  integer, pointer :: numbers(:)

  call MPI_Init(ierr)
  call MPI_Comm_rank(comm=MPI_COMM_WORLD, rank=rank, ierror=ierr)
  grid = rank
  call MPI_Allreduce(MPI_IN_PLACE, grid, 6, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, ierr)
  word = merge('hello', '     ', rank == 1)
  call MPI_Bcast(word, 5, MPI_CHARACTER, 1, MPI_COMM_WORLD, ierr)
  call MPI_Sizeof(grid(1, 1), bytes, ierr)
  if (any(grid /= 6) .or. word /= 'hello' .or. bytes /= 8) error stop 'buffers'

  call MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, [rank], MPI_UNWEIGHTED, 1, [rank], &
                                      MPI_UNWEIGHTED, MPI_INFO_NULL, .false., comm, ierr)
  call MPI_Dist_graph_neighbors_count(comm, sources, destinations, weighted, ierr)
  if (weighted .or. sources /= 1) error stop 'weights'

  call MPI_Alloc_mem(40_MPI_ADDRESS_KIND, MPI_INFO_NULL, memory, ierr)
  call c_f_pointer(memory, numbers, [10])
  numbers = 1
  call MPI_Free_mem(numbers, ierr)
  call MPI_Finalize(ierr)
end program
