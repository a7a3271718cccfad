//! Each way to install Tutti gives one that runs the README's example, outside the checkout.

use tempfile::TempDir;
use tutti_tests::{Finished, Run, repository};

/// Runs `install`, the example and then `more` in one shell, in an empty folder.
fn after(launcher: &[&str], install: &str, more: &str) -> Finished {
    let readme = std::fs::read_to_string(repository().join("README.md")).unwrap();
    let example = readme
        .lines()
        .filter(|it| it.starts_with("mpicc ") || it.starts_with("mpiexec -n 4 --mca"));
    let example = example.collect::<Vec<_>>().join("\n");
    let script = format!("{install}\ncp \"$0/tests/projects/ranks.c\" app.c\n{example}\n{more}");
    let folder = TempDir::new().unwrap();
    let shell = Run::new("env").args(launcher).args(["bash", "-ec", &script]).arg(repository());
    let shell = shell.env("HOME", std::env::home_dir().unwrap()).in_folder(folder.path());
    let finished = shell.limit_seconds(3600).succeeds().says(&["choices for 4 rank(s)"]);
    assert!(finished.count("4 ranks on Tutti") >= 4, "{finished}");
    finished
}

const FORTRAN: &str = r#"mpifort "$0/tests/projects/ranks.f90"; mpiexec -n 3 ./a.out"#;

#[test]
fn the_tarball() {
    let install = r#"tar -xf "$0"/target/packages/tutti-*.tar.gz; mv tutti-* moved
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
    let finished = after(&[], install, &[FORTRAN, more].concat()).says(&[
        "3 ranks on Tutti",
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

#[test]
fn the_debian_package() {
    let install = r#"mount -t tmpfs tmpfs "$PWD"; cd "$PWD"
        for folder in usr etc var; do
            mkdir -p {upper,work}/$folder
            mount -t overlay overlay -o lowerdir=/$folder,upperdir=upper/$folder,workdir=work/$folder /$folder
        done
        dpkg-deb --field "$0"/target/packages/*.deb Depends
        PATH=$PATH:/sbin dpkg -i "$0"/target/packages/*.deb
        for group in mpi mpirun mpi-x86_64-linux-gnu; do
            update-alternatives --set $group "$(update-alternatives --list $group | grep tutti)"
        done"#;
    let more = r#"
        cc app.c $(pkg-config --cflags --libs mpi); mpirun -n 2 ./a.out
        man -w mpiexec mpifort tutti
        echo 'btl_sm_eager_limit = 3k' >/etc/tutti/mca-params.conf; tutti info --all | grep 3072
        PATH=$PATH:/sbin dpkg -r tutti; ! update-alternatives --list mpi | grep tutti"#;
    let finished = after(&["unshare", "--mount"], install, &[FORTRAN, more].concat());
    finished.says(&[
        "), libgcc-s1\n",
        "3 ranks on Tutti",
        "2 ranks on Tutti",
        "mpiexec.tutti.1.gz",
    ]);
}

#[test]
fn a_clone_built_without_gfortran() {
    let profile = std::env::var("TUTTI_TEST_PROFILE").unwrap_or("release".into());
    let install = format!(
        r#"git clone -q "file://$0" clone
        MAKEFLAGS= TUTTI_FC=no-gfortran make -C clone install PROFILE={profile} INTERFACES=all PREFIX="$PWD/tree"
        rm -rf clone; PATH=$PWD/tree/bin:$PATH"#
    );
    let more = format!("tutti fortran-modules; {FORTRAN}");
    after(&[], &install, &more).says(&["the Fortran modules are left out", "3 ranks on Tutti"]);
}
