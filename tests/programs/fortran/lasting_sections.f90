! Array sections that need a packed copy for as long as their request lasts, on 4 ranks.
program lasting_sections
  use mpi_f08
  implicit none
  interface
    subroutine start_in_c(request) bind(C)
      use iso_c_binding
      integer(c_int) :: request
    end subroutine
    subroutine wait_in_c(request) bind(C)
      use iso_c_binding
      integer(c_int) :: request
    end subroutine
  end interface
  integer, asynchronous :: given(3, 8), got(2, 8)
  integer :: rank, other, way, i
  ! Some builds of flang have no quadruple precision.
  integer, parameter :: widest = max(selected_real_kind(33), 8)
  real(widest) :: quad(2, 2)
  type(MPI_Datatype) :: pair
  type(MPI_Request) :: requests(2)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  other = ieor(rank, 1)
  call MPI_Type_contiguous(2, MPI_INTEGER, pair)
  call MPI_Type_commit(pair)

  do way = 1, 7
    given = way + rank
    got = -1
    call MPI_Iallreduce(given(2, :), got(1, :), 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, requests(1))
    ! The call does not use this element.
    got(1, 8) = 99
    call complete(way)
    if (any(got(1, :) /= [(4 * way + 6, i = 1, 6), -1, 99]) .or. any(got(2, :) /= -1)) error stop 'non-blocking'
    got(1, 1) = 0
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
    if (got(1, 1) /= 0) error stop 'stored twice'
  end do

  call MPI_Allreduce_init(MPI_IN_PLACE, got(1, :), 8, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  do way = 1, 7
    got(1, :) = way * rank
    if (way == 1) call start_in_c(requests(1)%MPI_VAL)
    if (way == 2) call MPI_Startall(1, requests)
    if (way > 2) call MPI_Start(requests(1))
    call complete(way)
    if (any(got(1, :) /= 6 * way)) error stop 'persistent collective'
    call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  end do
  call MPI_Request_free(requests(1))

  ! An item that spans elements cannot be followed by a datatype.
  call MPI_Recv_init(got(1, :), 4, pair, other, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Send_init(given(3, :), 4, pair, other, 0, MPI_COMM_WORLD, requests(2))
  call exchange_twice(.false.)
  call MPI_Precv_init(got(1, :), 4, 2_MPI_COUNT_KIND, MPI_INTEGER, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(1))
  call MPI_Psend_init(given(3, :), 2, 4_MPI_COUNT_KIND, MPI_INTEGER, other, 0, MPI_COMM_WORLD, MPI_INFO_NULL, requests(2))
  call exchange_twice(.true.)

  got = -1
  call MPI_Irecv(got(1, :), 4, pair, other, 1, MPI_COMM_WORLD, requests(1))
  call MPI_Request_free(requests(1))
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Ssend(given(3, :), 4, pair, other, 1, MPI_COMM_WORLD)
  call MPI_Barrier(MPI_COMM_WORLD)
  if (any(got(1, :) /= [(10 * i + 2, i = 1, 8)])) error stop 'freed'

  if (widest == 16) then
    quad = 1 + rank * 2.0_widest**(-100)
    call MPI_Iallreduce(MPI_IN_PLACE, quad(1, :), 2, MPI_REAL16, MPI_SUM, MPI_COMM_WORLD, requests(1))
    call complete(1)
    if (any(quad(1, :) /= 4 + 6 * 2.0_widest**(-100))) error stop 'quadruple precision'
  end if
  call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
  call MPI_Finalize()
contains
  subroutine complete(way)
    integer :: way, found, indices(1)
    logical :: done
    done = .false.
    do while (.not. done)
      found = 0
      select case (way)
      case (1); call MPI_Request_get_status(requests(1), done, MPI_STATUS_IGNORE)
      case (2); call MPI_Request_get_status_any(1, requests, indices(1), done, MPI_STATUS_IGNORE)
      case (3); call MPI_Request_get_status_all(1, requests, done, MPI_STATUSES_IGNORE)
      case (4); call MPI_Request_get_status_some(1, requests, found, indices, MPI_STATUSES_IGNORE)
      case (5); call MPI_Testsome(1, requests, found, indices, MPI_STATUSES_IGNORE)
      case (6); call MPI_Testall(1, requests, done, MPI_STATUSES_IGNORE)
      case (7); call wait_in_c(requests(1)%MPI_VAL)
      end select
      done = done .or. found == 1 .or. way == 7
    end do
  end subroutine

  subroutine exchange_twice(partitioned)
    logical :: partitioned
    integer :: round
    do round = 1, 2
      got = -1
      given(3, :) = [(10 * i + round, i = 1, 8)]
      call MPI_Startall(2, requests)
      if (partitioned) call MPI_Pready_list(2, [1, 0], requests(2))
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      if (any(got(1, :) /= given(3, :)) .or. any(got(2, :) /= -1)) error stop 'persistent messages'
    end do
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine
end program
