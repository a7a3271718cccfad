project('ranks', 'c', 'cpp', 'fortran')
executable('c', 'ranks.c', dependencies: dependency('mpi', language: 'c'))
executable('cxx', 'ranks.cc', dependencies: dependency('mpi', language: 'cpp'))
executable('fortran', 'ranks.f90', dependencies: dependency('mpi', language: 'fortran'))
