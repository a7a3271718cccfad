all:
	cc ../ranks.c $$(pkg-config --cflags --libs mpi-c) -o c
	c++ ../ranks.cc $$(pkg-config --cflags --libs mpi-cxx) -o cxx
	gfortran ../ranks.f90 $$(pkg-config --cflags --libs mpi-fort) -o fortran
