//! Which components are installed and how they are set, found without loading any.
//!
//! Ranks, `mpiexec` and `tutti` all start from a [`Catalog`]. It knows no component by name.
#![forbid(unsafe_code)]

mod base_params;
mod candidates;
mod component;
mod elf;
mod exports;
mod handover;
mod launch_params;
mod lists;
mod machine;
mod need;
mod placement_params;
mod runtime_params;
mod search;
mod trial;

pub use base_params::{EnvironmentParams, FRAMEWORKS};
pub use candidates::Candidate;
pub use component::{Component, Reach, Served};
pub use handover::JobSettings;
pub use launch_params::LaunchParams;
pub use mca_params::{Agreement, Export, Kind, Notice, Param, Setting, Severity, Source};
pub use placement_params::PlacementParams;
pub use runtime_params::*;
pub use trial::{TRIAL_VARIABLE, Trial};

use component::Skipped;
use handover::Handover;
use mca_params::{Folders, Gathered, Inputs, Layer, Registry, Section, Settings};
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
    #[error("{setting}: there is no {framework} component \"{name}\"{hint} Installed: {installed}")]
    NoSuchComponent {
        setting: String,
        framework: String,
        name: String,
        hint: String,
        installed: String,
    },
    #[error("{setting} leaves {lack}; allow more")]
    TooFew { setting: String, lack: String },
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
    exports: Vec<(Export, Source)>,
    notices: Vec<Notice>,
    /// What other hosts need to settle the same job.
    inputs: Inputs,
    /// A launcher has read the files, and has set the variables in them.
    is_handed_over: bool,
}

impl Catalog {
    /// For a rank: its launcher's settings if it was handed any, or else the files; and its own
    /// environment.
    pub fn for_rank(prefix: &Path) -> Result<Self, Error> {
        let Some(mut handover) = Handover::received()? else {
            let mut catalog = Self::for_tool(prefix, Vec::new(), Vec::new())?;
            catalog.notices.extend(exports::late_notices(&catalog.exports));
            catalog.note_placement_by_slurm();
            return Ok(catalog);
        };
        let own = mca_params::from_environment(env::vars_os());
        let (unseen, inputs) = (handover::unseen(&own, &handover.seen), handover.inputs(&own));
        let values = [handover.settings, own].concat();
        let settings = Settings { values, exports: handover.exports, sections: Vec::new() };
        let exports = exports::all_in(&settings)?;
        let mut catalog = Self::new(prefix, settings, Vec::new())?;
        catalog.notices.retain(|notice| unseen.contains(&notice.place));
        Ok(Self { exports, inputs, is_handed_over: true, ..catalog })
    }

    /// For a tool: all the layers, with `given` from its flags. The first of `tune_files` wins.
    pub fn for_tool(
        prefix: &Path,
        tune_files: Vec<PathBuf>,
        given: Vec<Setting>,
    ) -> Result<Self, Error> {
        let inputs = Inputs {
            tune_files: tune_files.into_iter().map(Into::into).collect(),
            direct: [mca_params::from_environment(env::vars_os()), given].concat(),
            copies: Vec::new(),
        };
        Self::gather(prefix, inputs, &search::folders(prefix), &machine::applies)
    }

    /// With every parameter at its default. The environment may still say where components are.
    pub fn with_defaults(prefix: &Path) -> Result<Self, Error> {
        Self::gather(prefix, trial::only_component_path(), &Folders::default(), &|_| false)
    }

    fn gather(
        prefix: &Path,
        mut inputs: Inputs,
        folders: &Folders,
        applies: &dyn Fn(&Section) -> bool,
    ) -> Result<Self, Error> {
        let Gathered { mut settings, notices } = inputs.gather(folders, applies)?;
        let exports = exports::all_in(&settings)?;
        settings.values.extend(exports::settings_among(&exports));
        Ok(Self { exports, inputs, ..Self::new(prefix, settings, notices)? })
    }

    fn new(prefix: &Path, mut settings: Settings, mut notices: Vec<Notice>) -> Result<Self, Error> {
        let mut registry = Registry::new(search::home());
        base_params::declare_all(&mut registry)?;
        let (mut components, mut skipped) = (Vec::new(), Vec::new());
        for library in search::libraries(prefix, &settings, &mut notices) {
            match admit(&library, &components, &mut registry) {
                Ok(component) => components.push(component),
                Err(refusal) => skipped.push(refusal),
            }
        }
        settings.values.retain(|setting| {
            lists::meant_for_open_mpi(setting, &components).map(|it| notices.push(it)).is_none()
        });
        notices.extend(registry.apply(&settings.values)?);
        let (exports, inputs) = Default::default();
        Ok(Self {
            components,
            skipped,
            registry,
            settings,
            exports,
            notices,
            inputs,
            is_handed_over: false,
        })
    }

    /// Open MPI's launcher, which also runs as a step of Slurm's, reads these parameters itself.
    fn note_placement_by_slurm(&mut self) {
        if env::var_os("SLURM_STEP_ID").is_none() || env::var_os("PRTE_LAUNCHED").is_some() {
            return;
        }
        let params = self.registry.params().iter();
        for param in params.filter(|param| is_placement(param) && param.value != param.default) {
            let message = format!("{} is for mpiexec, and has no effect under srun", param.name);
            self.notices.push(Notice::harmless(&param.source, message));
        }
    }

    /// In the order in which they were found.
    pub fn components(&self) -> &[Component] {
        &self.components
    }

    /// Libraries on the search path that are not usable components, each with the reason.
    pub fn skipped(&self) -> impl Iterator<Item = (&Path, &str)> {
        self.skipped.iter().map(|skipped| (skipped.path.as_path(), skipped.reason.as_str()))
    }

    /// Lines for the user that nobody has printed yet, from the severity `least` up.
    pub fn notices(&self, least: Severity) -> Vec<String> {
        self.notices.iter().filter(|it| it.severity >= least).map(Notice::to_string).collect()
    }

    /// Those that a launch prints, which are all only under `--explain`.
    pub fn launch_notices(&self) -> Vec<String> {
        let explains = Lookup::value(self, "mpi_explain");
        self.notices(if explains { Severity::Remark } else { Severity::Warning })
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

/// Whether `mpiexec` maps or binds ranks by it.
fn is_placement(param: &Param) -> bool {
    param.name.starts_with("rmaps_") || param.name.starts_with("hwloc_")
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
