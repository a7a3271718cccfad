//! Programs that were built for another MPI.

use crate::{Finished, Run, Tree, repository};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A script of `tests/ecosystem`.
pub fn script(name: &str) -> Run {
    Run::new(repository().join("tests/ecosystem").join(name)).limit_seconds(1800)
}

/// The prefix of conda-forge's `mpich` or `openmpi`.
pub fn peer(name: &str) -> PathBuf {
    script("conda").arg(name).succeeds().stdout.trim().into()
}

/// A virtual environment with one package's wheel.
pub fn from_pypi(name: &str, package: &str) -> PathBuf {
    let venv = repository().join("target/ecosystem").join(name);
    let install = r#"python3 -m venv "$0" && "$0/bin/pip" install -q --only-binary :all: "$1" ||
        { echo "cannot run here: needs $1 from PyPI"; exit 1; }"#;
    let installer = Run::new("sh").args(["-ec", install]).arg(&venv).arg(package);
    installer.env("HOME", std::env::home_dir().unwrap()).limit_seconds(600).succeeds();
    venv
}

pub fn source(name: &str) -> PathBuf {
    repository().join("tests/programs").join(name)
}

/// Runs a compiler in a new folder, which lasts until the next `make clean`, and returns its product.
pub fn built(compiler: Run) -> PathBuf {
    let parent = Tree::staged().prefix.with_extension("programs");
    std::fs::create_dir_all(&parent).unwrap();
    let folder = tempfile::tempdir_in(parent).unwrap().keep();
    compiler.args(["-o", "program"]).in_folder(&folder).succeeds();
    folder.join("program")
}

/// `compiler` on `sources`, with the header and the libraries of a [`peer`]. As in conda-forge's
/// own packages, an `RPATH` leads to them and every symbol is bound at once.
pub fn with_peer(name: &str, compiler: &str, sources: &[&Path]) -> Run {
    let prefix = peer(name).display().to_string();
    let fortran = if name == "mpich" { "-lmpifort" } else { "-lmpi_mpifh" };
    Run::new(compiler)
        .args(sources)
        .args([format!("-I{prefix}/include"), format!("-L{prefix}/lib")])
        .args((compiler == "gfortran").then_some(fortran))
        .args(["-lmpi", "-Wl,--disable-new-dtags,-z,now,--allow-shlib-undefined"])
        .arg(format!("-Wl,-rpath,{prefix}/lib"))
}

/// The flags with which `mpiexec` has each rank list the MPI libraries in its memory map.
pub fn witness() -> [String; 2] {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        built(Run::new("cc").args(["-shared", "-fPIC"]).arg(source("interfaces/witness.c")))
    });
    ["-x".into(), format!("LD_PRELOAD={}", LIBRARY.display())]
}

impl Finished {
    /// Asserts, of a job that had a [`witness`], that each rank had Tutti's library of `interface`
    /// in its memory, and no library of another MPI.
    #[track_caller]
    pub fn ran_on_tutti(self, interface: &str, ranks: usize) -> Self {
        let folder =
            Tree::staged().prefix.canonicalize().unwrap().join("lib/tutti").join(interface);
        let mapped: Vec<_> =
            self.stderr.lines().filter_map(|it| it.strip_prefix("mapped ")).collect();
        assert!(mapped.iter().all(|path| Path::new(path).starts_with(&folder)), "{self}");
        assert!(mapped.iter().filter(|it| it.contains("/libmpi.so")).count() >= ranks, "{self}");
        self
    }
}

/// The dynamic symbols that `nm` lists for `files` with `filter`, such as `--defined-only`.
pub fn symbols(filter: &str, files: &[PathBuf]) -> BTreeSet<String> {
    let listing = Run::new("nm").args(["-D", filter]).args(files).succeeds().stdout;
    let words = listing.lines().map(|line| line.split_whitespace().rev().collect::<Vec<_>>());
    // A weak import may stay unresolved.
    words.filter(|it| it.len() > 1 && it[1] != "w").map(|it| it[0].to_owned()).collect()
}

/// A copy of `tests/projects`, in whose new folder `build` the shell has run `commands` with the tree
/// under test in `$PREFIX` and on the `PATH`.
pub fn project(commands: &str) -> tempfile::TempDir {
    let (folder, prefix) = (tempfile::tempdir().unwrap(), Tree::staged().prefix);
    Run::new("bash")
        .args([
            "-ec",
            &format!("cp \"$0\"/* .; mkdir build; cd build; PATH=$PREFIX/bin:$PATH; {commands}"),
        ])
        .arg(repository().join("tests/projects"))
        .env("PREFIX", prefix)
        .env("HOME", std::env::home_dir().unwrap())
        .env("MAKEFLAGS", "")
        .in_folder(folder.path())
        .limit_seconds(1800)
        .succeeds();
    folder
}
