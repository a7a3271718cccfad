//! Settings as `tutti config check` reads them: for every kind of host, and not only for this one.

use crate::base_params::COMPONENT_PATH;
use crate::{Catalog, Error, machine, search};
use mca_params::{Export, Folders, Inputs, Section, Source};
use std::env;
use std::path::{Path, PathBuf};

/// Tells `mpiexec --do-not-launch` to take its settings from the handover, whatever the hardware.
pub const TRIAL_VARIABLE: &str = "TUTTI_CONFIG_CHECK";

/// Files that are read together.
pub struct Trial {
    prefix: PathBuf,
    folders: Folders,
    inputs: Inputs,
}

impl Trial {
    /// A file, a site's folder or a folder like `mca-params.d`, with nothing else above the
    /// defaults. The environment may still say where components are.
    pub fn alone(prefix: &Path, path: &Path) -> Self {
        let mut folders = Folders { home: search::home(), ..Folders::default() };
        let mut names = path.read_dir().into_iter().flatten().flatten().map(|it| it.file_name());
        match names.any(|name| name.as_encoded_bytes().starts_with(b"mca-params")) {
            true => folders.site = Some(path.into()),
            false => folders.more_of_site.push(path.into()),
        }
        Self { prefix: prefix.into(), folders, inputs: only_component_path() }
    }

    /// All the layers that a launch would read, with `more` as the last of the site's files.
    pub fn installed(prefix: &Path, more: Vec<PathBuf>) -> Self {
        let folders = Folders { more_of_site: more, ..search::folders(prefix) };
        let direct = mca_params::from_environment(env::vars_os());
        Self { prefix: prefix.into(), folders, inputs: Inputs { direct, ..Inputs::default() } }
    }

    /// On a host to which no section applies.
    pub fn without_sections(&mut self) -> Result<Catalog, Error> {
        self.read(&|_| false)
    }

    /// On a host of which only the conditions of `section` are known to hold.
    pub fn with_section(&mut self, section: &Section) -> Result<Catalog, Error> {
        self.read(&|other| other.conditions.iter().all(|it| section.conditions.contains(it)))
    }

    pub fn on_this_host(&mut self) -> Result<Catalog, Error> {
        self.read(&machine::applies)
    }

    fn read(&mut self, applies: &dyn Fn(&Section) -> bool) -> Result<Catalog, Error> {
        let mut catalog =
            Catalog::gather(&self.prefix, self.inputs.clone(), &self.folders, applies)?;
        // The copies serve the next reading, since a pipe can be read only once.
        self.inputs = std::mem::take(&mut catalog.inputs);
        Ok(catalog)
    }
}

pub(crate) fn only_component_path() -> Inputs {
    let mut direct = mca_params::from_environment(env::vars_os());
    direct.retain(|setting| setting.name == COMPONENT_PATH);
    Inputs { direct, ..Inputs::default() }
}

impl Catalog {
    /// Every section of the files that were read, whether it applies or not.
    pub fn sections(&self) -> &[Section] {
        &self.settings.sections
    }

    /// The `-x` options in the files, as they are written.
    pub fn written_exports(&self) -> impl Iterator<Item = &(Export, Source)> {
        self.settings.exports.iter()
    }

    /// The variables that have given it settings, and their values.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.settings.values.iter().filter_map(|setting| match &setting.source {
            Source::Environment { variable } => Some((&**variable, &*setting.value)),
            _ => None,
        })
    }
}
