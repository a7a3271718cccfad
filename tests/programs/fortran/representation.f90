! A data representation whose conversions are `mpi_f08` callbacks: the file has each integer negated.
module negated
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine to_file(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: extra_state
    integer, pointer :: memory(:), file(:)
    call c_f_pointer(userbuf, memory, [position + count])
    call c_f_pointer(filebuf, file, [count])
    file = -memory(position + 1:)
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. extra_state == 7)
  end subroutine

  subroutine width(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, extra_state
    integer :: ierror
    extent = 4
    ierror = MPI_SUCCESS
  end subroutine
end module

program representation
  use negated
  implicit none
  integer(MPI_ADDRESS_KIND), save :: state = 7
  integer :: rank, got(3)
  character(32) :: name
  type(MPI_File) :: file

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  write (name, '(a, i0)') 'negated.', rank
  call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
  call MPI_Register_datarep('negated', MPI_CONVERSION_FN_NULL, to_file, width, state)
  call MPI_File_open(MPI_COMM_SELF, name, MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                     MPI_INFO_NULL, file)
  call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_INTEGER, MPI_INTEGER, 'negated', MPI_INFO_NULL)
  call MPI_File_write(file, [1, 2, 3], 3, MPI_INTEGER, MPI_STATUS_IGNORE)
  call MPI_File_read_at(file, 0_MPI_OFFSET_KIND, got, 3, MPI_INTEGER, MPI_STATUS_IGNORE)
  if (any(got /= [-1, -2, -3])) error stop 'conversion'
  call MPI_File_close(file)
  call MPI_Finalize()
end program
