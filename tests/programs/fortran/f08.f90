! `use mpi_f08`, as far as every MPI has it.
module callbacks
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
contains
  subroutine add(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: input(:), result(:)
    call c_f_pointer(invec, input, [len])
    call c_f_pointer(inoutvec, result, [len])
    if (datatype == MPI_INTEGER) result = result + input
  end subroutine
end module

program f08
  use callbacks
  implicit none
  integer :: rank, ranks, total, count, key, bytes, length
  integer, asynchronous :: got(3)
  integer(MPI_ADDRESS_KIND) :: value
  logical :: flag
  character(MPI_MAX_OBJECT_NAME) :: name
  class(*), allocatable :: anything
  type(MPI_Comm) :: copy
  type(MPI_Op) :: op
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: statuses(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, key, 0_MPI_ADDRESS_KIND)
  call MPI_Comm_set_attr(MPI_COMM_WORLD, key, 42_MPI_ADDRESS_KIND)
  call MPI_Comm_dup(MPI_COMM_WORLD, copy)
  call MPI_Comm_get_attr(copy, key, value, flag)
  if (.not. flag .or. value /= 42 .or. copy == MPI_COMM_WORLD) error stop 'attribute'

  call MPI_Irecv(got, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, copy, requests(1))
  call MPI_Isend([rank, 7], 2, MPI_INTEGER, MPI_PROC_NULL, 0, copy, requests(2))
  call MPI_Send([rank, 7], 2, MPI_INTEGER, modulo(rank + 1, ranks), 4, copy)
  call MPI_Waitall(2, requests, statuses)
  call MPI_Get_count(statuses(1), MPI_INTEGER, count)
  if (count /= 2 .or. statuses(1)%MPI_SOURCE /= got(1) .or. statuses(1)%MPI_TAG /= 4) error stop 'status'
  if (requests(1) /= MPI_REQUEST_NULL) error stop 'request'
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)

  total = rank
  call MPI_Op_create(add, .true., op)
  call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, op, copy)
  call MPI_Sizeof(got, bytes, count)
  call MPI_Type_get_name(MPI_REAL8, name, length)
  allocate(anything, source=copy)
  if (storage_size(anything) /= 32) error stop 'polymorphism'
  if (rank == 0) print '(3(i0, 1x), a)', ranks, total, bytes, name(:length)
  call MPI_Finalize()
end program
