! Each of three ranks writes its number through an HDF5 that was built for another MPI.
program parallel_hdf5
  use hdf5
  use mpi_f08
  implicit none
  integer :: rank, error, got(3)
  integer(hid_t) :: access, file, whole, part, dataset
  integer(hsize_t), parameter :: one(1) = 1, three(1) = 3

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call h5open_f(error)
  call h5pcreate_f(H5P_FILE_ACCESS_F, access, error)
  call h5pset_fapl_mpio_f(access, MPI_COMM_WORLD, MPI_INFO_NULL, error)
  call h5fcreate_f('ranks.h5', H5F_ACC_TRUNC_F, file, error, access_prp=access)
  call h5screate_simple_f(1, three, whole, error)
  call h5screate_simple_f(1, one, part, error)
  call h5dcreate_f(file, 'ranks', H5T_NATIVE_INTEGER, whole, dataset, error)
  call h5sselect_hyperslab_f(whole, H5S_SELECT_SET_F, rank * one, one, error)
  call h5dwrite_f(dataset, H5T_NATIVE_INTEGER, [rank], one, error, part, whole)
  call h5fflush_f(file, H5F_SCOPE_GLOBAL_F, error)
  call MPI_Barrier(MPI_COMM_WORLD)
  call h5dread_f(dataset, H5T_NATIVE_INTEGER, got, three, error)
  if (rank == 0) print '(a, 3(1x, i0))', 'read', got
  call h5dclose_f(dataset, error)
  call h5fclose_f(file, error)
  call h5close_f(error)
  call MPI_Finalize()
end program
