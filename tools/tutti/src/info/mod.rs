//! `tutti info`: decides what to show. Each format has a file of its own.

mod json;
mod open_mpi;
mod text;

use crate::{Error, say};
use mca_params::nearest;
use std::cmp::Reverse;
use std::io::Write;
use std::path::{Path, PathBuf};
use tutti_catalog::{Catalog, Component, FRAMEWORKS, Param, Setting, Severity, Source};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Shows the components, and the parameters that are set.
#[derive(clap::Parser)]
#[command(name = "ompi_info")]
pub struct Request {
    /// Show only the parameters that have these names, or whose names start with them
    names: Vec<String>,
    /// Show every parameter
    #[arg(short, long)]
    all: bool,
    /// Print JSON, with every parameter unless some are named
    #[arg(long, conflicts_with = "parsable")]
    json: bool,
    /// Show a component's parameters as ompi_info does; either word may be `all`
    #[arg(long, alias = "params", num_args = 2, value_names = ["FRAMEWORK", "COMPONENT"])]
    param: Vec<String>,
    /// Leave out parameters above this level, from 1 to 9 [default with --param: 1]
    #[arg(short, long, value_parser = clap::value_parser!(u8).range(1..=9))]
    level: Option<u8>,
    /// Print ompi_info's colon-separated lines
    #[arg(long, alias = "parseable")]
    parsable: bool,
    /// Set a parameter, as for mpiexec
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    mca: Vec<String>,
    /// Read tune files, as for mpiexec
    #[arg(long, value_name = "FILE", value_delimiter = ',')]
    tune: Vec<PathBuf>,
    /// Show the version
    #[arg(short = 'V', long)]
    version: bool,
    #[arg(skip)]
    open_mpi_format: bool,
}

/// What is to be shown.
struct Report<'a> {
    catalog: &'a Catalog,
    prefix: &'a Path,
    /// Whether it is about the whole installation, and not only some parameters.
    is_overview: bool,
    /// By framework, then by falling priority.
    components: Vec<&'a Component>,
    params: Vec<&'a Param>,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    if request.version {
        return Ok(writeln!(out, "Tutti {VERSION}")?);
    }
    let settings = request.mca.chunks(2).map(|pair| Setting::on_command_line(&pair[0], &pair[1]));
    let catalog = Catalog::for_tool(prefix, request.tune.clone(), settings.collect())?;
    catalog.notices(Severity::Remark).iter().for_each(|notice| say(notice));
    request.check_names(&catalog)?;

    let is_overview = request.names.is_empty() && request.param.is_empty();
    let mut components: Vec<_> = (catalog.components().iter())
        .filter(|component| is_overview || request.asks_for(&component.framework, &component.name))
        .collect();
    components.sort_by_key(|component| {
        let framework = FRAMEWORKS.iter().position(|(name, _)| *name == component.framework);
        (framework, Reverse(catalog.priority(component)), &component.name)
    });
    let params = catalog.params().iter().filter(|param| request.shows(param)).collect();
    let report = Report { catalog: &catalog, prefix, is_overview, components, params };
    match request {
        Request { json: true, .. } => json::write(&report, out)?,
        Request { parsable: true, .. } => open_mpi::write_parsable(&report, out)?,
        _ if request.open_mpi_format || !request.param.is_empty() => open_mpi::write(&report, out)?,
        _ => text::write(&report, out)?,
    }
    Ok(())
}

impl Request {
    pub fn in_open_mpi_format(self) -> Self {
        Self { open_mpi_format: true, ..self }
    }

    fn shows(&self, param: &Param) -> bool {
        let usual_level = if self.param.is_empty() || self.all { 9 } else { 1 };
        let is_wanted = if !self.names.is_empty() {
            self.names.iter().any(|name| answers_to(param, name))
        } else if !self.param.is_empty() {
            self.param.chunks(2).any(|pair| is_of(param, pair))
        } else {
            self.all || self.json || self.level.is_some() || param.source != Source::Default
        };
        is_wanted && param.level <= self.level.unwrap_or(usual_level)
    }

    /// Whether `--param` takes in that component.
    fn asks_for(&self, framework: &str, component: &str) -> bool {
        self.param.chunks(2).any(|pair| takes_in(pair, framework, component))
    }

    fn check_names(&self, catalog: &Catalog) -> Result<(), String> {
        let params = catalog.params();
        if let Some(name) =
            self.names.iter().find(|name| !params.iter().any(|p| answers_to(p, name)))
        {
            return Err(match nearest(name, params.iter().map(|param| param.name.as_str())) {
                Some(guess) => format!("there is no parameter {name}; did you mean {guess}?"),
                None => format!("there is no parameter {name}; --all lists them"),
            });
        }
        let is_known = |pair: &[String]| params.iter().any(|param| is_of(param, pair));
        match self.param.chunks(2).find(|pair| !is_known(pair)) {
            Some(pair) => {
                Err(format!("there is no component {}; `tutti info` lists them", pair.join(" ")))
            }
            None => Ok(()),
        }
    }
}

/// `pair` is the two words of a `--param`.
fn takes_in(pair: &[String], framework: &str, component: &str) -> bool {
    pair.iter().zip([framework, component]).all(|(word, name)| word == "all" || word == name)
}

/// The component may also be called by an alias.
fn is_of(param: &Param, pair: &[String]) -> bool {
    let group = &param.group;
    takes_in(pair, &group.framework, &group.component)
        || group.prefixes.contains(&(pair.join("_") + "_"))
}

fn answers_to(param: &Param, name: &str) -> bool {
    param.names().any(|own| own.starts_with(name))
}
