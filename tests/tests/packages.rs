//! Each way to install Tutti gives one that runs the README's example, outside the checkout and for an
//! ordinary user. The tests themselves need root.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use tempfile::TempDir;
use tutti_tests::foreign::script;
use tutti_tests::{Finished, Run, Tree, cluster, compile, repository};

/// `user SCRIPT` runs that as `nobody`, with the shell's variables, in the folder `home`.
const PRELUDE: &str = r#"
    packages=$0/target/packages
    user() {
        (cd home; HOME=$PWD setpriv --reuid=65534 --regid=65534 --clear-groups bash -ec "$1")
    }
    install -d -o 65534 home
    cp "$0/tests/projects/ranks.c" home/app.c
    cp "$0/tests/projects/ranks.f90" home
    PATH=/usr/bin:/bin:/usr/sbin:/sbin:$PATH
    # What a system's package manager writes is gone when the test's mounts are.
    private_system() {
        mkdir layers; mount -t tmpfs tmpfs layers
        for folder in usr etc var; do
            mkdir -p layers/{upper,work}/$folder
            mount -t overlay overlay /$folder \
                -o lowerdir=/$folder,upperdir=layers/upper/$folder,workdir=layers/work/$folder
        done
    }"#;

const FORTRAN: &str = "mpifort ranks.f90; mpiexec -n 3 ./a.out";
const OTHER_INTERFACE: &str =
    "TUTTI_INTERFACE=openmpi mpifort -Wl,--fatal-warnings ranks.f90; ./a.out";

/// Runs `commands` in an empty folder, with the README's example in `$EXAMPLE`.
fn shell(commands: &str) -> Finished {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let is_example = |it: &&str| it.starts_with("mpicc ") || it.starts_with("mpiexec -n 4 --mca");
    let example: Vec<_> = readme.lines().filter(is_example).collect();
    let folder = TempDir::new().unwrap();
    fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
    let script = format!("{PRELUDE}\n{commands}");
    let shell = Run::new("unshare").args(["--mount", "bash", "-ec", &script]).arg(repository());
    let shell = shell.env("HOME", std::env::home_dir().unwrap()).env("EXAMPLE", example.join("\n"));
    let finished = shell.in_folder(folder.path()).limit_seconds(3600).succeeds();
    assert!(finished.count("4 ranks on Tutti") >= 4, "{finished}");
    finished.says(&["choices for 4 rank(s)"])
}

/// Runs `install`, then the example and Fortran programs as a user, and then `more`.
fn after(install: &str, more: &str) -> Finished {
    let examples = format!(r#"user "$EXAMPLE"; user '{FORTRAN}; {OTHER_INTERFACE}'"#);
    shell(&format!("{install}\n{examples}\n{more}")).says(&["3 ranks on Tutti", "1 ranks on Tutti"])
}

#[test]
fn the_tarball() {
    let install = r#"(cd "$packages"; sha256sum --check --quiet SHA256SUMS)
        tar -xf "$packages"/tutti-*.tar.gz; mv tutti-* moved
        eval "$(/usr/lib/*/modulecmd.tcl bash use "$PWD/moved/share/modulefiles")"
        eval "$(/usr/lib/*/modulecmd.tcl bash load tutti)""#;
    let more = r#"
        for page in mpirun mpif90 tutti; do man --warnings "$page"; done
        . moved/share/bash-completion/completions/mpiexec
        offers() { COMP_WORDS=("${@:2}") COMP_CWORD=$(($# - 2)); $1; echo "offers ${COMPREPLY[*]}."; }
        offers _tutti_mpiexec mpiexec --expl
        offers _tutti_mpiexec mpiexec --mca btl_sm_eager
        offers _tutti tutti config ch
        zsh -n moved/share/zsh/site-functions/_tutti"#;
    let finished = after(install, more).says(&[
        "/moved/lib/libmpi_abi.so.1",
        "--bind-to WHAT",
        "TUTTI_FC",
        "Show components and parameters",
        "offers --explain.",
        "offers btl_sm_eager_limit.",
        "offers check.",
    ]);
    assert_eq!(finished.count("warning"), 0, "{finished}");
}

/// The root folder has no other C library: only 2.28, a static shell, a compiler and the tarball.
#[test]
fn the_tarball_on_glibc_2_28() {
    let commands = r#"
        tar -xf "$packages"/tutti-*.tar.gz; mv tutti-* tutti
        conda=$0/target/packaging/conda
        mkdir -p bin conda dev proc sys; mkdir -m 1777 tmp
        cp -a "$conda"/*/sysroot/lib64 .; cp -L "$conda/lib/libgcc_s.so.1" lib64; ln -s lib64 lib
        cp /bin/busybox bin/sh; ln -s "/conda/bin/$(uname -m)-conda-linux-gnu-gcc" bin/cc
        mount --bind "$conda" conda
        for folder in dev proc sys; do mount --rbind /$folder $folder; done
        chroot --userspec=65534:65534 . /bin/sh -ec 'cd /home; export PATH=/tutti/bin:/bin
            /lib64/libc.so.6; eval "$EXAMPLE"
            for library in /tutti/lib/tutti/mca_*.so /tutti/lib/tutti/*/lib*.so.*; do
                LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1 /lib64/ld-2.28.so $library
            done
            cc -I/tutti/lib/tutti/mpich/include app.c /tutti/lib/tutti/mpich/libmpi.so.12
            mpiexec -n 3 --mca btl self,tcp --explain ./a.out'"#;
    let finished =
        shell(commands).says(&["version 2.28", "interface: MPICH's", "3 ranks on Tutti"]);
    assert_eq!(finished.count("undefined symbol") + finished.count("not found"), 0, "{finished}");
}

#[test]
fn the_debian_package() {
    let install = r#"private_system
        dpkg-deb --field "$packages"/*.deb Depends
        dpkg -i "$packages"/*.deb
        for group in mpi mpirun "mpi-$(uname -m)-linux-gnu"; do
            update-alternatives --set $group "$(update-alternatives --list $group | grep tutti)"
        done"#;
    let more = r#"
        user 'cc app.c $(pkg-config --cflags --libs mpi); mpirun -n 2 ./a.out
            cc -I/usr/include/$(uname -m)-linux-gnu/mpi app.c -lmpi; ./a.out | sed "s/^/alone: /"'
        man -w mpiexec mpifort tutti
        ompi_info.tutti --path prefix
        echo 'btl_sm_eager_limit = 3k' >/etc/tutti/mca-params.conf; tutti info --all | grep 3072
        dpkg -r tutti; ! update-alternatives --list mpi | grep tutti"#;
    after(install, more).says(&[
        "libc6 (>= 2.28), libgcc-s1\n",
        "2 ranks on Tutti",
        "alone: 1 ranks on Tutti",
        "mpiexec.tutti.1.gz",
        "-linux-gnu/tutti\n",
    ]);
}

/// rpm does not know the packages of a Debian system, so it is told not to look for those that are needed.
#[test]
fn the_rpm() {
    let lmod = script("conda").args(["lmod", "lmod"]).succeeds().stdout;
    let install = format!(
        r#"private_system
        rpm() {{ command rpm --dbpath /var/lib/test-rpm "$@"; }}
        rpm --install --nodeps --force-debian "$packages"/*.rpm
        echo "provides $(rpm -q --provides tutti | grep -vc ^tutti) libraries"
        export MODULEPATH=/usr/share/modulefiles LMOD_IGNORE_CACHE=1
        eval "$({}/lmod/lmod/libexec/lmod bash load tutti)""#,
        lmod.trim()
    );
    let more = r#"
        echo "family $LMOD_FAMILY_MPI, $MPICC"
        cc home/app.c $(PKG_CONFIG_PATH=/usr/lib64/pkgconfig pkg-config --cflags --libs tutti)
        mpiexec.tutti -n 2 ./a.out
        echo 'btl_sm_eager_limit = 3k' >/etc/tutti/mca-params.conf; /usr/bin/tutti info --all | grep 3072
        rpm --erase --force-debian tutti; test ! -e /usr/lib64/tutti; test -e /etc/tutti/mca-params.conf"#;
    after(&install, more).says(&[
        "provides 0 libraries",
        "family tutti, /usr/lib64/tutti/bin/mpicc",
        "2 ranks on Tutti",
    ]);
}

#[test]
fn the_conda_package() {
    let install = r#"micromamba create --quiet --yes --always-copy --prefix "$PWD/env" "$packages"/*.conda
        PATH=$PWD/env/bin:$PATH"#;
    // A program that was built for conda-forge's MPICH has a run path to the environment's `lib`.
    let more = r#"cc -Ienv/lib/tutti/lib/tutti/mpich/include home/app.c env/lib/libmpi.so.12 \
            -Wl,-rpath,"$PWD/env/lib"
        ./a.out | sed "s/^/alone: /""#;
    after(install, more).says(&["/env/lib/tutti/lib/libmpi_abi.so.1", "alone: 1 ranks on Tutti"]);
}

#[test]
fn the_wheel() {
    let install = r#"python3 -m venv venv
        venv/bin/pip install --quiet --only-binary :all: "$packages"/*.whl mpi4py
        PATH=$PWD/venv/bin:$PATH"#;
    let more = r#"
        echo 'from mpi4py import MPI
print("sum", MPI.COMM_WORLD.allreduce(1), "on", MPI.Get_library_version())' >home/job.py
        user 'mpiexec -n 4 python job.py; mpirun -n 2 python job.py; python job.py'
        pip uninstall --quiet --yes tutti-mpi; test ! -e venv/bin/mpiexec"#;
    let finished = after(install, more).says(&["sum 2 on Tutti", "sum 1 on Tutti"]);
    assert_eq!(finished.count("sum 4 on Tutti"), 4, "{finished}");
}

#[test]
fn with_the_module_a_plain_srun_runs_a_program_that_was_built_for_mpich() {
    let tree = Tree::staged();
    let folder = TempDir::new().unwrap();
    let mpich = tree.prefix.join("lib/tutti/mpich");
    let compiler = Run::new("cc").arg(repository().join("tests/projects/ranks.c")).arg("-I");
    let compiler = compiler.args([mpich.join("include"), mpich.join("libmpi.so.12")]);
    compiler.in_folder(folder.path()).succeeds();
    let commands = r#"eval "$(MODULEPATH=$0/share/modulefiles /usr/lib/*/modulecmd.tcl bash load tutti)"
        test -z "$LD_AUDIT"; srun -N 2 -n 4 ./a.out; srun -N 2 -n 4 "$1"; salloc -N 2 -n 3 mpiexec ./a.out"#;
    let job = cluster("--slurm 2").args(["bash", "-ec", commands]).arg(&tree.prefix);
    let job = job.arg(compile("ring.c")).in_folder(folder.path()).succeeds();
    assert_eq!((job.count("4 ranks on Tutti"), job.count("3 ranks on Tutti")), (4, 3), "{job}");
}

#[test]
fn a_clone_built_without_gfortran() {
    let profile = std::env::var("TUTTI_TEST_PROFILE").unwrap_or("release".into());
    after(
        &format!(
            r#"git clone -q "file://$0" clone
            MAKEFLAGS= TUTTI_FC=no-gfortran make -C clone install PROFILE={profile} INTERFACES=all PREFIX="$PWD/tree"
            rm -rf clone; PATH=$PWD/tree/bin:$PATH
            tutti fortran-modules; TUTTI_INTERFACE=openmpi tutti fortran-modules"#
        ),
        "",
    )
    .says(&["the Fortran modules are left out"]);
}
