! mpif.h, in fixed form: each kind of argument that Fortran passes otherwise than C.
      program header
      implicit none
      include 'mpif.h'
      integer ierr, rank, ranks, sum, op, key, copy, info, handler
      integer index, length, requests(2), status(MPI_STATUS_SIZE)
      integer types(4), counts(4), places(4), sent(4), got(4), i
      integer(MPI_ADDRESS_KIND) value, state
      integer raised
      common /errors/ raised
      logical flag
      character*20 text
      external add, increment, note

      call MPI_Init(ierr)
      call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
      call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierr)
      if (ranks .ne. 4 .or. MPI_Wtime() .le. 0) error stop 'start'

      sum = rank
      call MPI_Op_create(add, .true., op, ierr)
      call MPI_Allreduce(MPI_IN_PLACE, sum, 1, MPI_INTEGER, op,
     &                   MPI_COMM_WORLD, ierr)
      call MPI_Op_free(op, ierr)
      if (sum .ne. 6 .or. op .ne. MPI_OP_NULL) error stop 'reduction'

      requests(1) = MPI_REQUEST_NULL
      call MPI_Irecv(sum, 1, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG,
     &               MPI_COMM_WORLD, requests(2), ierr)
      call MPI_Send(rank, 1, MPI_INTEGER, 3 - rank, 8, MPI_COMM_WORLD,
     &              ierr)
      call MPI_Waitany(2, requests, index, status, ierr)
      if (index .ne. 2 .or. requests(2) .ne. MPI_REQUEST_NULL .or.
     &    status(MPI_SOURCE) .ne. sum .or. status(MPI_TAG) .ne. 8)
     &    error stop 'requests'
      call MPI_Recv(sum, 1, MPI_INTEGER, MPI_PROC_NULL, 0,
     &              MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
      if (any(MPI_STATUS_IGNORE .ne. 0)) error stop 'ignored status'

      types = MPI_INTEGER
      counts = 1
      places = (/ (4 * i, i = 0, 3) /)
      sent = rank
      call MPI_Alltoallw(sent, counts, places, types, got, counts,
     &                   places, types, MPI_COMM_WORLD, ierr)
      if (any(got .ne. places / 4)) error stop 'arrays of handles'

      state = 5
      call MPI_Comm_create_keyval(increment, MPI_COMM_NULL_DELETE_FN,
     &                            key, state, ierr)
      value = -2_MPI_ADDRESS_KIND**40
      call MPI_Comm_set_attr(MPI_COMM_WORLD, key, value, ierr)
      call MPI_Comm_dup(MPI_COMM_WORLD, copy, ierr)
      call MPI_Comm_get_attr(copy, key, state, flag, ierr)
      if (.not. flag .or. state .ne. value + 5) error stop 'attribute'
      call MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_HOST, value, flag,
     &                       ierr)
      if (value .ne. MPI_PROC_NULL) error stop 'predefined attribute'

      call MPI_Info_create(info, ierr)
      call MPI_Info_set(info, '  key ', ' two words  ', ierr)
      text = repeat('x', 20)
      call MPI_Info_get(info, 'key', 20, text, flag, ierr)
      if (text .ne. 'two words') error stop 'strings'
      call MPI_Comm_get_name(MPI_COMM_SELF, text, length, ierr)
      if (text .ne. 'MPI_COMM_SELF' .or. length .ne. 13)
     &    error stop 'names'

      call MPI_Comm_create_errhandler(note, handler, ierr)
      call MPI_Comm_set_errhandler(MPI_COMM_WORLD, handler, ierr)
      call MPI_Send(rank, 1, MPI_INTEGER, 9, 0, MPI_COMM_WORLD, ierr)
      if (raised .ne. ierr) error stop 'handler'
      call MPI_Error_class(raised, i, ierr)
      if (i .ne. MPI_ERR_RANK) error stop 'error class'
      call MPI_Barrier(MPI_COMM_WORLD, ierr)
      call MPI_Finalize(ierr)
      end

      subroutine add(input, result, count, type)
      include 'mpif.h'
      integer count, type, input(count), result(count)
      if (type .eq. MPI_INTEGER) result = result + input
      end

      subroutine increment(comm, key, state, value, copy, flag, ierr)
      include 'mpif.h'
      integer comm, key, ierr
      integer(MPI_ADDRESS_KIND) state, value, copy
      logical flag
      copy = value + state
      flag = comm .eq. MPI_COMM_WORLD
      ierr = MPI_SUCCESS
      end

      subroutine note(comm, code)
      include 'mpif.h'
      integer comm, code, raised
      common /errors/ raised
      if (comm .eq. MPI_COMM_WORLD) raised = code
      end
