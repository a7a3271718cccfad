! Whole arrays and strided sections of a device's memory, between two ranks.
program sections
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  interface
    type(c_ptr) function gpu_copy_of(host, bytes) bind(c)
      import
      type(c_ptr), value :: host
      integer(c_size_t), value :: bytes
    end function
    subroutine gpu_copy(to, from, bytes) bind(c)
      import
      type(c_ptr), value :: to, from
      integer(c_size_t), value :: bytes
    end subroutine
  end interface
  integer, parameter :: n = 120
  integer(c_int), target :: host(n, n)
  integer(c_int) :: expected(n, n), base(n, n)
  integer(c_int), pointer, asynchronous :: grid(:, :)
  type(c_ptr) :: memory
  type(MPI_Request) :: requests(2)
  integer :: rank, peer, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  peer = 1 - rank
  base = reshape([(i, i = 1, n * n)], [n, n])
  host = base + rank
  expected = host
  memory = gpu_copy_of(c_loc(host), c_sizeof(host))
  call c_f_pointer(memory, grid, [n, n])

  call MPI_Sendrecv(grid(2, :), n, MPI_INTEGER, peer, 0, grid(1, :), n, MPI_INTEGER, peer, 0, &
                    MPI_COMM_WORLD, MPI_STATUS_IGNORE)
  expected(1, :) = base(2, :) + peer
  call compare(1)

  call MPI_Irecv(grid(3:n:2, 1:3), 3 * 59, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(1))
  call MPI_Isend(grid(4:n:2, 6:4:-1), 3 * 59, MPI_INTEGER, peer, 0, MPI_COMM_WORLD, requests(2))
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
  expected(3:n:2, 1:3) = base(4:n:2, 6:4:-1) + peer
  call compare(2)

  call MPI_Allreduce(MPI_IN_PLACE, grid(n, 7:n), n - 6, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  expected(n, 7:n) = 2 * base(n, 7:n) + 1
  call compare(3)

  call MPI_Bcast(grid, n * n, MPI_INTEGER, 0, MPI_COMM_WORLD)
  call MPI_Bcast(expected, n * n, MPI_INTEGER, 0, MPI_COMM_WORLD)
  call compare(4)
  call MPI_Finalize()
contains
  subroutine compare(step)
    integer, intent(in) :: step
    call gpu_copy(c_loc(host), memory, c_sizeof(host))
    if (any(host /= expected)) error stop step
  end subroutine
end program
