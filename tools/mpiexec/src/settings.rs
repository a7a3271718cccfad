//! The job's parameters and variables, from every layer.

use crate::options::{Options, Program};
use crate::{Error, say, spawned};
use mca_params::{Export, Layer};
use serde::{Deserialize, Serialize};
use std::env;
use std::path::Path;
use tutti_catalog::{
    Catalog, EnvironmentParams, FRAMEWORKS, JobSettings, Severity, TRIAL_VARIABLE,
};

/// The job's settings as `mpiexec` knows them, to which each host adds its own.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    job: JobSettings,
    is_quiet: bool,
    /// For `mpiexec`'s own host, whose files it has read already. It does not travel.
    #[serde(skip)]
    here: Option<Result<HostSettings, String>>,
}

/// What the ranks of one host are given.
#[derive(Clone)]
pub struct HostSettings {
    /// The variable that carries the parameters.
    pub handover: (String, String),
    /// The variables that files and `mca_base_env_list` set on this host.
    exports: Vec<Export>,
    /// Those of its override file, which beat the programs' own.
    fixed_exports: Vec<Export>,
    /// Lines for the user that `mpiexec` has not printed. Hosts of one kind give the same lines.
    pub notices: Vec<String>,
}

impl Settings {
    pub fn new(catalog: &Catalog, is_quiet: bool) -> Self {
        let here = HostSettings::new(catalog, Vec::new()).map_err(|why| why.to_string());
        Self { job: catalog.job_settings(), is_quiet, here: Some(here) }
    }

    /// Call it once on each host, in the process that starts the ranks. `prefix` is its tree.
    pub fn on_this_host(&self, prefix: &Path) -> Result<HostSettings, String> {
        self.here.clone().unwrap_or_else(|| {
            let settle = |catalog| HostSettings::new(&catalog, notices(&catalog, self.is_quiet));
            self.job.on_this_host(prefix).and_then(settle).map_err(|why| why.to_string())
        })
    }
}

impl HostSettings {
    fn new(catalog: &Catalog, notices: Vec<String>) -> Result<Self, tutti_catalog::Error> {
        // Whether a start-up client can run depends on variables that only ranks have.
        for (framework, _) in
            FRAMEWORKS.into_iter().filter(|&(name, _)| name != "pmi" && !is_trial())
        {
            catalog.check_usable(framework)?;
        }
        let exports = |are_fixed: bool| {
            let all = catalog.exports().iter();
            let part = all.filter(|(_, source)| (source.layer() == Layer::Override) == are_fixed);
            part.map(|(export, _)| export.clone()).collect()
        };
        let (variable, text) = catalog.handover()?;
        let handover = (variable.into(), text);
        Ok(Self { handover, exports: exports(false), fixed_exports: exports(true), notices })
    }

    /// Puts the host's variables among each program's own.
    pub fn add_exports(&self, programs: &mut [Program]) {
        for program in programs {
            program.exports.splice(..0, self.exports.iter().cloned());
            program.exports.extend_from_slice(&self.fixed_exports);
        }
    }
}

/// Whether `tutti config check` has handed over the settings, which are for any host.
fn is_trial() -> bool {
    env::var_os(TRIAL_VARIABLE).is_some()
}

fn notices(catalog: &Catalog, is_quiet: bool) -> Vec<String> {
    if is_quiet { catalog.notices(Severity::Mistake) } else { catalog.launch_notices() }
}

/// What depends on the hardware is left to [`Settings::on_this_host`].
pub fn checked_catalog(prefix: &Path, options: &Options) -> Result<Catalog, Error> {
    if is_trial() {
        // Files are checked on login nodes, outside any allocation.
        let mut catalog = Catalog::for_rank(prefix)?;
        catalog.set_from_program("orte_allocation_required", "false")?;
        return Ok(catalog);
    }
    if spawned::is_so() {
        return catalog_of_spawned_job(prefix);
    }
    // `-x OMPI_MCA_name=value` sets a parameter too, and is checked like any other.
    let exported = options
        .exports
        .iter()
        .filter_map(|export| Some((export.name.clone().into(), export.value.clone()?.into())));
    let settings = [mca_params::from_environment(exported), options.settings.clone()].concat();
    let catalog = Catalog::for_tool(prefix, options.tune_files.clone(), settings)?;
    notices(&catalog, options.quiet).iter().for_each(|notice| say(notice));
    for name in options.ignored.iter().filter(|_| !options.quiet) {
        say(&format!("command line: {name} is a setting of another MPI's launcher: ignored"));
    }
    for (framework, _) in FRAMEWORKS {
        catalog.check_installed(framework)?;
    }
    Ok(catalog)
}

/// What the site has set for the parent's host must not pass for the user's choice on other hosts.
fn catalog_of_spawned_job(prefix: &Path) -> Result<Catalog, Error> {
    let parents = Catalog::for_rank(prefix)?;
    let names = Vec::from_iter(parents.variables_from_site());
    if names.is_empty() {
        return Ok(parents);
    }
    // SAFETY: no other thread is started until the launch is planned.
    names.iter().for_each(|name| unsafe { env::remove_var(name) });
    Ok(Catalog::for_rank(prefix)?)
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

/// The command line's variables for all programs, which beat those of the files.
pub fn job_exports(catalog: &Catalog, options: &Options) -> Result<Vec<Export>, String> {
    let of_files = catalog.exports().iter();
    let users = of_files.clone().filter(|(_, source)| !source.layer().is_sites()).map(|(it, _)| it);
    for Export { name, value } in users.chain(&options.exports).filter(|_| !options.quiet) {
        if value.is_none() && env::var_os(name).is_none() {
            say(&format!("-x {name}: it is not set here, so the ranks do not get it"));
        }
    }
    let own = || options.exports.iter().chain(options.programs.iter().flat_map(|it| &it.exports));
    for (fixed, source) in of_files.filter(|(_, source)| source.layer() == Layer::Override) {
        let Export { name, value: Some(value) } = fixed else { continue };
        let is_beaten = own().any(|other| other.name == *name && other != fixed);
        if is_beaten && !options.quiet {
            say(&format!("-x {name} has no effect: the site fixes it at {value} in {source}"));
        }
    }
    Ok(options.exports.clone())
}
