# Packs files that are built already. `pack` defines files_root, tutti_version and glibc.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: tutti
Version: %{tutti_version}
Release: 1
Summary: MPI that also runs programs built for MPICH or Open MPI
License: MIT
# Some of the libraries have the names of other MPIs' and of vendors', and must satisfy no
# package that needs those.
AutoReqProv: no
Requires: glibc >= %{glibc}
Requires: libgcc_s.so.1()(64bit)
Recommends: gcc

%description
The MPI-5 library for C, C++ and Fortran, with its launcher and compiler
wrappers. Transports are plugins, which are used if their system libraries
are there. `module load tutti` puts its commands on the PATH.

%install
cp -a %{files_root}/. %{buildroot}

%files
/etc/tutti
/usr/bin/*
/usr/lib64/pkgconfig/tutti.pc
/usr/lib64/tutti
/usr/share/bash-completion/completions/*
/usr/share/doc/tutti
/usr/share/man/man1/*
/usr/share/modulefiles/tutti
/usr/share/zsh/site-functions/_tutti
