! Array sections with gaps, in calls of every duration.
program sections
  use mpi_f08
  implicit none
  integer, asynchronous :: source(6, 5, 4), target(6, 5, 4), expected(6, 5, 4), line(12), sums(12)
  integer :: rank, other, i, count, error, class
  integer(MPI_COUNT_KIND) :: wide = 3
  type(MPI_Datatype) :: pair
  type(MPI_Request) :: requests(2)
  type(MPI_Win) :: win

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (.not. MPI_SUBARRAYS_SUPPORTED) error stop 'not supported'
  other = ieor(rank, 1)
  source = reshape([(i, i = 1, size(source))], shape(source))

  ! Every prefix of a section, and its counterpart of another shape.
  do count = 0, 18
    target = -1
    expected = -1
    line = pack(source(6:1:-2, 2:3, ::3), .true.)
    expected(2:3, ::2, 2:3) = reshape([line(:min(count, 12)), (-1, i = 1, 12)], [2, 3, 2])
    call MPI_Irecv(target(2:3, ::2, 2:3), 12, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
    call MPI_Isend(source(6:1:-2, 2:3, ::3), min(count, 12), MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(2))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    if (any(target /= expected)) error stop 'non-blocking'
  end do

  ! An item that spans elements, and a large count.
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)
  line = 0
  call MPI_Irecv(line(::2), wide, pair, other, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Send(source(1, 1:3, 1:2), wide, pair, other, 0, MPI_COMM_WORLD)
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  if (any(line /= [1, 0, 7, 0, 13, 0, 31, 0, 37, 0, 43, 0])) error stop 'derived type'

  line = -1
  call MPI_Allgather(rank, 1, MPI_INTEGER, line(::3), 1, MPI_INTEGER, MPI_COMM_WORLD)
  if (any(line(::3) /= [0, 1, 2, 3]) .or. any(line(2::3) /= -1)) error stop 'gather'
  sums = 0
  call MPI_Iallreduce(line(::3), sums(4:1:-1), 4, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  if (any(sums(:5) /= [12, 8, 4, 0, 0])) error stop 'reduction'

  call MPI_Recv_init(sums(::4), 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD, requests(1))
  do i = 1, 2
    call MPI_Start(requests(1))
    call MPI_Send(source(i, 1:3, 1), 3, MPI_INTEGER, other, 0, MPI_COMM_WORLD)
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (any(sums(::4) /= [0, 6, 12] + i)) error stop 'persistent'
  end do

  call MPI_Win_create(source, 480_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
  call MPI_Win_fence(0, win)
  call MPI_Get(line(12:1:-5), 3, MPI_INTEGER, other, 10_MPI_ADDRESS_KIND, 3, MPI_INTEGER, win)
  call MPI_Win_fence(0, win)
  call MPI_Win_free(win)
  if (any(line(12:1:-5) /= [11, 12, 13])) error stop 'one-sided'

  call MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN)
  call MPI_Win_create(line(::2), 24_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win, error)
  call MPI_Error_class(error, class)
  if (class /= MPI_ERR_BUFFER) error stop 'a window with gaps'
  call MPI_Finalize()
end program
