program ranks
  use mpi_f08
  implicit none
  character(MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: size, length
  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, size)
  call MPI_Get_library_version(version, length)
  print '(i0, 2a)', size, ' ranks on ', trim(version)
  call MPI_Finalize()
end program
