//! Everything about a launch that can be settled, and found wrong, before a rank starts.

use crate::hosts::{self, Host};
use crate::options::{MOST_RANKS, Options, Program, Streams};
use crate::placement::{self, Cpus, Level, Placement, Policy, ThisMachine};
use crate::{Error, say};
use mca_params::{Export, Layer, parse_duration};
use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;
use tutti_catalog::{Catalog, FRAMEWORKS, LaunchParams};

pub struct Plan {
    /// Each has all its exports, the job's first.
    pub programs: Vec<Program>,
    pub ranks: Vec<Seat>,
    /// How many ranks could usefully run.
    pub universe: usize,
    /// The library folder, which goes in front of each rank's `LD_LIBRARY_PATH`.
    pub libraries: OsString,
    /// The variable that carries the parameters.
    pub handover: (&'static str, String),
    pub streams: Streams,
    pub timeout: Option<Duration>,
}

/// What a rank runs, and where.
pub struct Seat {
    pub program: usize,
    /// `None` leaves it unbound.
    pub cpus: Option<Cpus>,
}

impl Plan {
    pub fn new(mut options: Options) -> Result<Self, Error> {
        let prefix = tutti_catalog::prefix_of_tool()
            .map_err(|why| format!("cannot find the installed tree; is /proc mounted? {why}"))?;
        let catalog = checked_catalog(&prefix, &options)?;
        let params = LaunchParams::read(&catalog);
        show_params(&catalog, &params.mpi_show_mca_params);

        let placement = Placement::new(policy(&catalog, &params, &options)?, &ThisMachine::new());
        let slots = local_slots(&options)?;
        let program_of_rank = deal_programs(&options, slots.unwrap_or(placement.natural_size()))?;
        let size = program_of_rank.len();
        let ranks: Vec<_> = (program_of_rank.into_iter().zip(placement.bind(size)?))
            .map(|(program, cpus)| Seat { program, cpus })
            .collect();
        if let Some(reader) = options.streams.reader.0.filter(|&reader| reader >= size) {
            return Err(format!("--stdin {reader}: the last rank is {}", size - 1).into());
        }
        let shared = job_exports(&catalog, &params, &options)?;
        for program in &mut options.programs {
            program.exports.splice(..0, shared.iter().cloned());
            if let Some(folder) = program.folder.as_ref().filter(|folder| !folder.is_dir()) {
                return Err(format!("--wdir {}: there is no such folder", folder.display()).into());
            }
        }
        if options.report_bindings {
            report_bindings(&ranks);
        }
        Ok(Self {
            timeout: timeout(&options)?,
            programs: options.programs,
            ranks,
            universe: size.max(slots.unwrap_or(placement.cores())),
            libraries: prefix.join("lib").into(),
            handover: catalog.handover(),
            streams: options.streams,
        })
    }
}

fn checked_catalog(prefix: &Path, options: &Options) -> Result<Catalog, Error> {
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

fn show_params(catalog: &Catalog, wanted: &[String]) {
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

fn policy(catalog: &Catalog, params: &LaunchParams, options: &Options) -> Result<Policy, String> {
    let mut policy = Policy {
        unit: if options.use_threads { Level::Thread } else { Level::Core },
        units_per_rank: options.cores_per_rank,
        oversubscribe: !options.no_oversubscribe,
        ..Policy::default()
    };
    let blame = |flag: &str, name: &str, why: String| {
        format!("{flag}, or {}: {why}", catalog.param(name).map_or(name.into(), |p| p.describe()))
    };
    (policy.set_map_by(&params.rmaps_base_mapping_policy))
        .map_err(|why| blame("--map-by", "rmaps_base_mapping_policy", why))?;
    (policy.set_bind_to(&params.hwloc_base_binding_policy))
        .map_err(|why| blame("--bind-to", "hwloc_base_binding_policy", why))?;
    if let Some(order) = &options.rank_by {
        policy.set_rank_by(order).map_err(|why| format!("--rank-by {order}: {why}"))?;
    }
    Ok(policy)
}

/// The slots that the user's hosts give this machine, if they say. Launching on other hosts would
/// branch off here.
fn local_slots(options: &Options) -> Result<Option<usize>, String> {
    let listed = options.hosts.iter().map(|list| hosts::parse_list(list));
    let filed = options.host_files.iter().map(|path| hosts::read_file(path));
    let hosts: Vec<Host> = listed.chain(filed).collect::<Result<Vec<_>, _>>()?.concat();
    if let Some(Host { name, .. }) = hosts.iter().find(|host| !host.is_this_machine()) {
        return Err(format!(
            "cannot start ranks on {name}: launching on other hosts is not implemented. \
             Name only localhost or {}",
            hosts::own_name()
        ));
    }
    Ok(hosts.iter().filter_map(|host| host.slots).reduce(usize::saturating_add))
}

/// The program of each rank.
fn deal_programs(options: &Options, slots: usize) -> Result<Vec<usize>, String> {
    let counts = match &options.programs[..] {
        [only] => vec![only.ranks.or(options.per_host).unwrap_or(slots)],
        several => several.iter().map(|program| program.ranks.unwrap_or(1)).collect(),
    };
    match (counts.iter().sum::<usize>(), options.per_host) {
        (size, _) if size > MOST_RANKS => Err(format!("{size} ranks are too many for one host")),
        (size, Some(per_host)) if size > per_host => {
            Err(format!("{size} ranks at {per_host} to a host need more than this one host"))
        }
        _ => Ok((0..).zip(counts).flat_map(|(program, count)| vec![program; count]).collect()),
    }
}

/// Variables for all programs. A later one wins.
fn job_exports(
    catalog: &Catalog,
    params: &LaunchParams,
    options: &Options,
) -> Result<Vec<Export>, String> {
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

fn timeout(options: &Options) -> Result<Option<Duration>, String> {
    const VARIABLE: &str = "MPIEXEC_TIMEOUT";
    let inherited =
        env::var(VARIABLE).ok().filter(|text| !text.is_empty() && options.timeout.is_none());
    let parse =
        |text: String| parse_duration(&text).map_err(|why| format!("{VARIABLE}={text}: {why}"));
    Ok(options.timeout.or(inherited.map(parse).transpose()?).filter(|limit| !limit.is_zero()))
}

fn report_bindings(ranks: &[Seat]) {
    let host = hosts::own_name();
    for (rank, seat) in ranks.iter().enumerate() {
        say(&match &seat.cpus {
            Some(cpus) => {
                format!("rank {rank} on {host} is bound to CPUs {}", placement::spell(cpus))
            }
            None => format!("rank {rank} on {host} is not bound"),
        });
    }
}
