AC_INIT([ranks], [1])
AX_PROG_CC_MPI([], [], [AC_MSG_FAILURE([no MPI for C])])
AX_PROG_CXX_MPI([], [], [AC_MSG_FAILURE([no MPI for C++])])
AX_PROG_FC_MPI([], [], [AC_MSG_FAILURE([no MPI for Fortran])])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
