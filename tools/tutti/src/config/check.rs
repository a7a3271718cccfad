//! `tutti config check`: fails whatever a launch would refuse, on any kind of host.

use crate::{Error, say};
use mca_params::{Section, Severity, excerpt};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use tutti_catalog::{Catalog, FRAMEWORKS, Source, TRIAL_VARIABLE, Trial};

#[derive(clap::Args)]
pub struct Request {
    /// Files, or folders of them, each checked on its own. With none, all installed layers are
    /// checked together
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check the files together with the installed layers, as if they were in mca-params.d
    #[arg(long)]
    installed: bool,
}

pub fn run(
    Request { files, installed }: Request,
    prefix: &Path,
    out: &mut impl Write,
) -> Result<(), Error> {
    let trials = if installed || files.is_empty() {
        vec![("installed layers".into(), Trial::installed(prefix, files))]
    } else {
        Vec::from_iter(files.iter().map(|it| (it.display().to_string(), Trial::alone(prefix, it))))
    };
    let mut failures = Vec::new();
    for (title, trial) in trials {
        let mut findings = Findings { prefix, said: Vec::new(), faults: Vec::new() };
        let report = findings.of_every_host(trial);
        if findings.faults.is_empty() {
            writeln!(out, "{title}: valid\n{report}")?;
        }
        failures.append(&mut findings.faults);
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("\n").into()) }
}

/// What is found for one kind of host is mostly found for the others too, and is said once.
struct Findings<'a> {
    prefix: &'a Path,
    said: Vec<String>,
    faults: Vec<String>,
}

impl Findings<'_> {
    /// Returns what the files set, an entry to a line.
    fn of_every_host(&mut self, mut trial: Trial) -> String {
        let Some(general) = self.of_one_host(trial.without_sections()) else {
            return String::new();
        };
        let common = entries(&general);
        let mut report = String::from_iter(common.iter().map(|(_, entry)| format!("  {entry}\n")));
        for section in general.sections() {
            let Some(catalog) = self.of_one_host(trial.with_section(section)) else { continue };
            report += &format!("  the section at {}:\n", section.source);
            let own = entries(&catalog).into_iter().filter(|(place, _)| is_in(section, place));
            report.extend(own.map(|(_, entry)| format!("    {entry}\n")));
        }
        // Sections that are valid one by one may meet here.
        if general.sections().len() > 1 {
            self.of_one_host(trial.on_this_host());
        }
        report
    }

    fn of_one_host(&mut self, catalog: Result<Catalog, tutti_catalog::Error>) -> Option<Catalog> {
        let catalog = catalog.inspect_err(|error| self.fail(&error.to_string())).ok()?;
        catalog.notices(Severity::Mistake).iter().for_each(|mistake| self.fail(mistake));
        let outcome = catalog.check_sufficient().map_err(Error::from);
        let absentees = FRAMEWORKS.iter().filter(|_| outcome.is_ok()).flat_map(|(framework, _)| {
            let absentees = catalog.absentees(framework).into_iter();
            absentees.map(move |(name, why)| format!("{framework} {name} is {why}: passed over"))
        });
        for notice in catalog.notices(Severity::Remark).into_iter().chain(absentees) {
            if !self.faults.contains(&notice) && !self.said.contains(&notice) {
                say(&notice);
                self.said.push(notice);
            }
        }
        if let Err(error) = outcome.and_then(|()| ask_mpiexec(&catalog, self.prefix)) {
            self.fail(&error.to_string());
        }
        Some(catalog)
    }

    fn fail(&mut self, faults: &str) {
        for fault in faults.lines().map(String::from) {
            if !self.faults.contains(&fault) {
                self.faults.push(fault);
            }
        }
    }
}

/// Only the launcher can judge its own parameters, and the host files that they name.
fn ask_mpiexec(catalog: &Catalog, prefix: &Path) -> Result<(), Error> {
    let (mpiexec, (variable, settings)) = (prefix.join("bin/mpiexec"), catalog.handover()?);
    let mut command = Command::new(&mpiexec);
    for setting in mca_params::from_environment(std::env::vars_os()) {
        if let Source::Environment { variable } = setting.source {
            command.env_remove(variable);
        }
    }
    command.envs(catalog.variables()).env(variable, settings).env(TRIAL_VARIABLE, "1");
    let output =
        command.args(["--do-not-launch", "-q", "-n", "1", "true"]).stdin(Stdio::null()).output();
    let output = output.map_err(|why| format!("cannot run {}: {why}", mpiexec.display()))?;
    match String::from_utf8_lossy(&output.stderr) {
        _ if output.status.success() => Ok(()),
        said if said.is_empty() => Err(format!("mpiexec ended with {}", output.status).into()),
        said => Err(said.into()),
    }
}

/// What the files set, each with its place.
fn entries(catalog: &Catalog) -> Vec<(Source, String)> {
    let values = catalog.params().iter().map(|param| {
        (param.source.clone(), format!("{} = {}", param.name, excerpt(&param.spell(&param.value))))
    });
    let exports = catalog.written_exports().map(|(export, source)| match &export.value {
        Some(value) => (source.clone(), format!("-x {}={}", export.name, excerpt(value))),
        None => (source.clone(), format!("-x {}", export.name)),
    });
    values.chain(exports).filter(|(source, _)| matches!(source, Source::File { .. })).collect()
}

fn is_in(Section { settings, .. }: &Section, place: &Source) -> bool {
    settings.values.iter().any(|setting| setting.source == *place)
        || settings.exports.iter().any(|(_, source)| source == place)
}
