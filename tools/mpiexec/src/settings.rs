//! The job's parameters and variables, from every layer.

use crate::options::{Options, Program};
use crate::{Error, say, spawned};
use mca_params::{Export, Layer};
use serde::{Deserialize, Serialize};
use std::env;
use std::path::Path;
use tutti_catalog::{Catalog, EnvironmentParams, FRAMEWORKS};

/// The job's settings as `mpiexec` knows them, to which each host adds its own.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    handover: (String, String),
}

/// What the ranks of one host are given.
#[derive(Clone)]
pub struct HostSettings {
    /// The variable that carries the parameters.
    pub handover: (String, String),
    /// The variables that this host's files set.
    pub exports: Vec<Export>,
    /// Lines for the user that `mpiexec` has not printed. Hosts of one kind give the same lines.
    pub notices: Vec<String>,
}

impl Settings {
    pub fn new(catalog: &Catalog) -> Self {
        let (variable, text) = catalog.handover();
        Self { handover: (variable.into(), text) }
    }

    /// Call it once on each host, in the process that starts the ranks. `prefix` is its tree.
    pub fn on_this_host(&self, _prefix: &Path) -> Result<HostSettings, String> {
        Ok(HostSettings {
            handover: self.handover.clone(),
            exports: Vec::new(),
            notices: Vec::new(),
        })
    }
}

impl HostSettings {
    /// Puts the host's variables among each program's own.
    pub fn add_exports(&self, programs: &mut [Program]) {
        for program in programs {
            program.exports.splice(..0, self.exports.iter().cloned());
        }
    }
}

pub fn checked_catalog(prefix: &Path, options: &Options) -> Result<Catalog, Error> {
    if spawned::is_so() {
        return Ok(Catalog::for_rank(prefix)?);
    }
    // `-x OMPI_MCA_name=value` sets a parameter too, and is checked like any other.
    let exported = options
        .exports
        .iter()
        .filter_map(|export| Some((export.name.clone().into(), export.value.clone()?.into())));
    let settings = [mca_params::from_environment(exported), options.settings.clone()].concat();
    let catalog = Catalog::for_tool(prefix, options.tune_files.clone(), settings)?;
    if !options.quiet || catalog.has_unknown_names() {
        catalog.notices().iter().for_each(|notice| say(notice));
    }
    for name in options.ignored.iter().filter(|_| !options.quiet) {
        say(&format!("command line: {name} is a setting of another MPI's launcher: ignored"));
    }
    for (framework, _) in FRAMEWORKS {
        // Whether a start-up client can run depends on variables that only ranks have.
        match framework {
            "pmi" => catalog.check_installed(framework)?,
            _ => catalog.check_usable(framework)?,
        }
    }
    Ok(catalog)
}

pub fn show_params(catalog: &Catalog) {
    let wanted = EnvironmentParams::read(catalog).mpi_show_mca_params;
    for param in catalog.params() {
        let word = match param.source.layer() {
            Layer::Default => "default",
            Layer::Environment | Layer::CommandLine | Layer::Program => "enviro",
            Layer::Site | Layer::User | Layer::Tune | Layer::Override => "file",
        };
        if wanted.iter().any(|asked| asked.starts_with(word) || asked == "all" || asked == "1") {
            say(&param.describe());
        }
    }
}

/// Variables for all programs. A later one wins.
pub fn job_exports(catalog: &Catalog, options: &Options) -> Result<Vec<Export>, String> {
    let params = EnvironmentParams::read(catalog);
    let listed = params.mca_base_env_list.split(';').map(str::trim).filter(|item| !item.is_empty());
    let listed: Result<Vec<_>, _> = listed.map(Export::parse).collect();
    let listed = listed.map_err(|why| format!("mca_base_env_list: {why}"))?;
    let exports = [catalog.exports(), &listed, &options.exports].concat();
    for Export { name, .. } in exports.iter().filter(|export| export.value.is_none()) {
        if env::var_os(name).is_none() && !options.quiet {
            say(&format!("-x {name}: it is not set here, so the ranks do not get it"));
        }
    }
    Ok(exports)
}
