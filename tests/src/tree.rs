//! An installed tree and its tools.

use crate::{Fabric, Run, verbs};
use std::path::{Path, PathBuf};
use std::{env, fs};
use tempfile::TempDir;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A tool of the tree under test.
pub fn tool(name: &str) -> Run {
    Tree::staged().tool(name)
}

/// `mpiexec -n RANKS` of the tree under test, on the [`Fabric::chosen`].
pub fn mpiexec(ranks: usize) -> Run {
    Fabric::chosen().mpiexec(ranks)
}

/// Builds `tests/programs/SOURCE` with the tree under test.
pub fn compile(source: &str) -> PathBuf {
    let prepared = verbs::is_guest().then(|| verbs::prepared(source)).filter(|it| it.exists());
    prepared.unwrap_or_else(|| Tree::staged().compile(source))
}

/// How many ranks `tests/programs/SOURCE` asks for, on its first line.
pub fn ranks_of(source: &str) -> usize {
    let text = fs::read_to_string(repository().join("tests/programs").join(source)).unwrap();
    let ranks = text.lines().next().and_then(|line| line.strip_prefix("// ranks: ")?.parse().ok());
    ranks.expect("the first line gives the ranks")
}

/// An installed Tutti.
pub struct Tree {
    pub prefix: PathBuf,
    _temporary: Option<TempDir>,
}

impl Tree {
    /// The tree under test. Tests must not change it.
    pub fn staged() -> Self {
        let prefix = env::var_os("TUTTI_PREFIX")
            .map_or_else(|| repository().join("target/stage"), PathBuf::from);
        assert!(
            prefix.join("bin").is_dir(),
            "nothing is installed in {prefix:?}: run `make stage`"
        );
        Self { prefix, _temporary: None }
    }

    /// A private copy of the tree under test, in another place.
    pub fn copy() -> Self {
        let folder = TempDir::new().unwrap();
        let prefix = folder.path().join("tutti");
        Run::new("cp").arg("-a").arg(Self::staged().prefix).arg(&prefix).succeeds();
        Self { prefix, _temporary: Some(folder) }
    }

    pub fn tool(&self, name: &str) -> Run {
        Run::new(self.prefix.join("bin").join(name))
    }

    pub fn mpiexec(&self, ranks: usize) -> Run {
        self.tool("mpiexec").args(["-n", &ranks.to_string()])
    }

    /// Builds `tests/programs/SOURCE`, and returns the program.
    pub fn compile(&self, source: &str) -> PathBuf {
        let folder = self.prefix.with_extension("programs");
        fs::create_dir_all(&folder).unwrap();
        // Several tests may build one program at once, so each replaces it whole.
        let scratch = TempDir::new_in(&folder).unwrap();
        let fresh = scratch.path().join("program");
        self.tool("mpicc")
            .args(["-g", "-O1", "-Wall", "-pthread"])
            .arg(repository().join("tests/programs").join(source))
            .args(["-lm", "-o"])
            .arg(&fresh)
            .succeeds();
        let program = folder.join(source.replace('/', "-")).with_extension("");
        // A running program whose file is replaced has no source lines to report.
        if fs::read(&fresh).ok() != fs::read(&program).ok() {
            fs::rename(fresh, &program).unwrap();
        }
        program
    }
}
