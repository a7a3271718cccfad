//! Which components are installed and how they are set, found without loading any.
//!
//! Ranks, `mpiexec` and `tutti` all start from a [`Catalog`]. It knows no component by name.
#![forbid(unsafe_code)]

mod base_params;
mod candidates;
mod component;
mod elf;
mod handover;
mod launch_params;
mod need;
mod placement_params;
mod runtime_params;

pub use base_params::{EnvironmentParams, FRAMEWORKS};
pub use candidates::Candidate;
pub use component::{Component, Reach};
pub use launch_params::LaunchParams;
pub use mca_params::{Agreement, Export, Kind, Notice, Param, Setting, Source};
pub use placement_params::PlacementParams;
pub use runtime_params::*;

use component::Skipped;
use handover::Handover;
use mca_params::{Inputs, Layer, Registry, Settings};
use std::path::{Path, PathBuf};
use std::{env, io};
use tutti_abi::params::{Lookup, Value};

/// Why a job cannot start as it is set.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Settings(#[from] mca_params::Error),
    #[error(transparent)]
    Declaration(#[from] mca_params::DeclarationError),
    #[error(
        "{setting}: there is no {framework} component \"{name}\"{} Installed: {installed}",
        guess.as_ref().map_or(".".into(), |guess| format!("; did you mean {guess}?"))
    )]
    NoSuchComponent {
        setting: String,
        framework: String,
        name: String,
        guess: Option<String>,
        installed: String,
    },
    #[error("{setting} asks for {name}, which cannot be used: {reason}")]
    Unusable { setting: String, name: String, reason: String },
    #[error("there is no framework {0}")]
    NoSuchFramework(String),
    #[error(
        "{variable} is not as mpiexec writes it ({why}); unset it, or use this Tutti's mpiexec"
    )]
    Handover { variable: &'static str, why: serde_json::Error },
}

/// The installed components, and every parameter with its value.
#[derive(Debug)]
pub struct Catalog {
    components: Vec<Component>,
    skipped: Vec<Skipped>,
    registry: Registry,
    settings: Settings,
    notices: Vec<String>,
    has_unknown_names: bool,
}

impl Catalog {
    /// For a rank: its launcher's settings if it was handed any, or else the files; and its own
    /// environment.
    pub fn for_rank(prefix: &Path) -> Result<Self, Error> {
        let Some(Handover { mut settings, seen }) = Handover::received()? else {
            return Self::for_tool(prefix, Vec::new(), Vec::new());
        };
        let own = mca_params::from_environment(env::vars_os());
        let unseen = handover::unseen(&own, &seen);
        settings.extend(own);
        let settings = Settings { values: settings, exports: Vec::new() };
        Self::new(prefix, settings, |notice| unseen.contains(&notice.place))
    }

    /// For a tool: all the layers, with `given` from its flags. The first of `tune_files` wins.
    pub fn for_tool(
        prefix: &Path,
        tune_files: Vec<PathBuf>,
        given: Vec<Setting>,
    ) -> Result<Self, Error> {
        let inputs = Inputs {
            site_folder: prefix.join("etc/tutti"),
            user_folder: user_folder(),
            home: home(),
            tune_files,
            environment: mca_params::from_environment(env::vars_os()),
            command_line: given,
        };
        Self::new(prefix, inputs.gather()?, |_| true)
    }

    /// With `file`, if any, as the only layer above the defaults. The environment may still say
    /// where components are.
    pub fn for_file(prefix: &Path, file: Option<&Path>) -> Result<Self, Error> {
        let read = file.map(|file| mca_params::file::read(file, Layer::User));
        let mut settings = read.transpose()?.unwrap_or_default();
        let environment = mca_params::from_environment(env::vars_os()).into_iter();
        settings.values.extend(environment.filter(|s| s.name == base_params::COMPONENT_PATH));
        Self::new(prefix, settings, |_| true)
    }

    fn new(
        prefix: &Path,
        settings: Settings,
        is_news: impl Fn(&Notice) -> bool,
    ) -> Result<Self, Error> {
        let mut registry = Registry::new(home());
        base_params::declare_all(&mut registry)?;
        let (mut components, mut skipped) = (Vec::new(), Vec::new());
        for library in search_path(prefix, &settings).iter().flat_map(|folder| libraries(folder)) {
            match admit(&library, &components, &mut registry) {
                Ok(component) => components.push(component),
                Err(refusal) => skipped.push(refusal),
            }
        }
        let notices = registry.apply(&settings.values)?;
        let has_unknown_names = notices.iter().any(|notice| notice.is_unknown_name);
        let notices =
            notices.into_iter().filter(is_news).map(|notice| notice.to_string()).collect();
        Ok(Self { components, skipped, registry, settings, notices, has_unknown_names })
    }

    /// In the order in which they were found.
    pub fn components(&self) -> &[Component] {
        &self.components
    }

    /// Libraries on the search path that are not usable components, each with the reason.
    pub fn skipped(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.skipped.iter().map(|skipped| (skipped.path.as_path(), skipped.reason.as_str()))
    }

    /// Lines for the user that nobody has printed yet.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Whether some setting names no parameter of Tutti's, nor a known one of Open MPI's.
    pub fn has_unknown_names(&self) -> bool {
        self.has_unknown_names
    }

    /// Every parameter, with its declaration, value and source.
    pub fn params(&self) -> &[Param] {
        self.registry.params()
    }

    /// A parameter, by any of its full names.
    pub fn param(&self, full_name: &str) -> Option<&Param> {
        self.registry.get(full_name)
    }

    /// A parameter's canonical value.
    pub fn value(&self, full_name: &str) -> Option<String> {
        self.param(full_name).map(|param| param.value.clone())
    }

    /// Sets a parameter above all layers but the site's override. A bad value changes nothing.
    pub fn set_from_program(&mut self, name: &str, value: &str) -> Result<(), Error> {
        let mut registry = self.registry.clone();
        registry.apply(&[Setting {
            name: name.into(),
            value: value.into(),
            source: Source::Program,
        }])?;
        self.registry = registry;
        Ok(())
    }

    /// The `-x` options in the files. A later one wins.
    pub fn exports(&self) -> &[Export] {
        &self.settings.exports
    }
}

impl Lookup for Catalog {
    /// Panics if nothing of that name and type is declared, which is a fault in the caller.
    fn value<T: Value>(&self, full_name: &str) -> T {
        let value = self.param(full_name).and_then(|param| T::from_canonical(&param.value));
        value.unwrap_or_else(|| panic!("{full_name} is not declared with this type"))
    }
}

/// Whether it is too late for a program to set `param`: it has had its effect, or the site fixes it.
pub fn is_settled_by_launch(param: &Param) -> bool {
    param.source.layer() == Layer::Override || ["mca", "launch"].contains(&&*param.group.framework)
}

/// The tree of the running tool, which is in its `bin`.
pub fn prefix_of_tool() -> io::Result<PathBuf> {
    let tool = env::current_exe()?;
    Ok(tool.ancestors().nth(2).unwrap_or(Path::new("/")).into())
}

fn admit(
    path: &Path,
    earlier: &[Component],
    registry: &mut Registry,
) -> Result<Component, Skipped> {
    let component = Component::read(path)?;
    let is_namesake =
        |other: &&Component| other.framework == component.framework && other.name == component.name;
    if let Some(first) = earlier.iter().find(is_namesake) {
        return Err(component.skipped(format!("{} comes before it", first.path.display())));
    }
    component.declare(registry)?;
    Ok(component)
}

fn search_path(prefix: &Path, settings: &Settings) -> Vec<PathBuf> {
    let listed = settings.winner(base_params::COMPONENT_PATH).unwrap_or("").split(':');
    // An empty entry does not mean the current directory, as it would in PATH.
    let listed = listed.filter(|entry| !entry.is_empty()).map(|entry| {
        entry
            .strip_prefix("~/")
            .zip(home())
            .map_or(entry.into(), |(rest, home)| Path::new(&home).join(rest))
    });
    let standard =
        [Some(prefix.join("lib/tutti")), user_folder().map(|own| own.join("components"))];
    let mut folders = Vec::new();
    for folder in listed.chain(standard.into_iter().flatten()) {
        if !folders.contains(&folder) {
            folders.push(folder);
        }
    }
    folders
}

fn libraries(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut found: Vec<_> = paths.filter(|path| path.extension() == Some("so".as_ref())).collect();
    found.sort();
    found
}

/// A relative home would make the current directory a source of components, so it counts as none.
fn home() -> Option<String> {
    env::var("HOME").ok().filter(|home| home.starts_with('/'))
}

fn user_folder() -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(Path::new(&home()?).join(".config")))?.join("tutti"))
}
