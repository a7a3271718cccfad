//! Components made outside the checkout, as a vendor makes them.

use crate::{Run, Tree, repository, tool};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

/// The commit of the first release, whose components must go on building and loading.
const FIRST_RELEASE: &str = "edde223";

/// The interface crate and the templates of that release, from the repository's history.
static RELEASED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = repository().join("target/released");
    fs::create_dir_all(&folder).unwrap();
    let archive = Run::new("git").args(["archive", "--output"]).arg(folder.join("sources.tar"));
    let archive = archive.args([FIRST_RELEASE, "framework/abi", "tools/tutti/templates"]);
    archive.in_folder(repository()).succeeds();
    Run::new("tar").args(["xf", "sources.tar"]).in_folder(&folder).succeeds();
    // Or cargo would take the crate for a stray member of the workspace around it.
    fs::write(
        folder.join("Cargo.toml"),
        "[workspace]\nresolver = \"3\"\nmembers = [\"framework/abi\"]\n",
    )
    .unwrap();
    folder
});

/// A crate from `tutti component new`.
pub struct NewComponent {
    kind: String,
    name: String,
    home: TempDir,
}

impl NewComponent {
    pub fn new(kind: &str, name: &str) -> Self {
        let home = TempDir::new().unwrap();
        tool("tutti").args(["component", "new", kind, name]).in_folder(home.path()).succeeds();
        Self { kind: kind.into(), name: name.into(), home }
    }

    pub fn folder(&self) -> PathBuf {
        self.home.path().join(format!("{}-{}", self.kind, self.name))
    }

    /// Replaces the first `old` in one of the crate's files.
    #[track_caller]
    pub fn edit(self, file: &str, old: &str, new: &str) -> Self {
        let text = fs::read_to_string(self.folder().join(file)).unwrap();
        assert!(text.contains(old), "no {old:?} in {file}");
        fs::write(self.folder().join(file), text.replacen(old, new, 1)).unwrap();
        self
    }

    /// Has the crate use a copy of the interface, in `abi`, which can then be edited.
    pub fn with_own_interface(self) -> Self {
        let installed = Tree::staged().prefix.join("share/tutti/tutti-abi");
        Run::new("cp").arg("-R").arg(&installed).arg(self.folder().join("abi")).succeeds();
        self.edit("Cargo.toml", installed.to_str().unwrap(), "abi")
    }

    /// Gives the crate the source that the first release's `tutti component new` wrote.
    pub fn with_released_source(self) -> Self {
        let template = RELEASED.join(format!("tools/tutti/templates/{}.rs", self.kind));
        let source = fs::read_to_string(template).unwrap();
        let source = source.replace("\"example\"", &format!("\"{}\"", self.name));
        fs::write(self.folder().join("src/lib.rs"), source).unwrap();
        self
    }

    /// Has the crate use the interface of the first release.
    pub fn with_released_interface(self) -> Self {
        let installed = Tree::staged().prefix.join("share/tutti/tutti-abi");
        let released = RELEASED.join("framework/abi");
        self.edit("Cargo.toml", installed.to_str().unwrap(), released.to_str().unwrap())
    }

    /// A cargo command in the crate. Dependencies are built once for all such crates.
    pub fn cargo(&self, cargo: impl AsRef<Path>) -> Run {
        let cargo = Run::new(cargo.as_ref()).env("HOME", std::env::var_os("HOME").unwrap());
        let cargo = cargo.env("CARGO_TARGET_DIR", repository().join("target/vendor"));
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false").in_folder(self.folder()).limit_seconds(900)
    }

    /// Builds it with the cargo that runs the tests, and returns a library that is alone in its folder.
    pub fn build(&self) -> PathBuf {
        self.built_by(self.cargo(env!("CARGO")))
    }

    /// As [`Self::build`], with a command from [`Self::cargo`].
    pub fn built_by(&self, cargo: Run) -> PathBuf {
        cargo.arg("build").succeeds();
        let file = format!("lib{}_{}.so", self.kind, self.name);
        let library = self.home.path().join(&file);
        fs::rename(repository().join("target/vendor/debug").join(file), &library).unwrap();
        library
    }
}

/// The library of the BTL in `tests/faults/chaos.rs`.
pub fn chaos() -> &'static Path {
    static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let component = NewComponent::new("btl", "chaos")
            .edit("src/lib.rs", "#![forbid(unsafe_code)]", "mod chaos;")
            .edit("src/lib.rs", "\"chaos\": Datagrams", "\"chaos\": chaos::Chaos");
        let source = repository().join("tests/faults/chaos.rs");
        fs::copy(source, component.folder().join("src/chaos.rs")).unwrap();
        let folder = repository().join("target/chaos");
        let (draft, library) = (folder.join("draft"), folder.join("libbtl_chaos.so"));
        fs::create_dir_all(&folder).unwrap();
        fs::copy(component.build(), &draft).unwrap();
        fs::rename(draft, &library).unwrap();
        library
    });
    &LIBRARY
}

/// `tutti component check LIBRARY`.
pub fn check(library: &Path) -> Run {
    tool("tutti").args(["component", "check"]).arg(library)
}

/// The value of `mca_base_component_path` that finds these libraries, in this order.
pub fn search_path(libraries: &[&Path]) -> String {
    let folders = libraries.iter().map(|library| library.parent().unwrap().to_str().unwrap());
    folders.collect::<Vec<_>>().join(":")
}
