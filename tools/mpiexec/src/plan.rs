//! Everything about a launch that can be settled, and found wrong, before a rank starts.

use crate::hosts::{self, Host};
use crate::options::{MOST_RANKS, Options, Program, Streams};
use crate::placement::{self, Claim, Cpus, Layout, Level, Placement, Policy, ThisMachine};
use crate::{Error, remote, say, spawned};
use mca_params::{Export, Layer, parse_duration};
use serde::{Deserialize, Serialize};
use std::env;
use std::ffi::OsString;
use std::iter::repeat_n;
use std::path::Path;
use std::time::Duration;
use tutti_catalog::{Catalog, FRAMEWORKS, LaunchParams, RuntimeParams};

/// The ranks that this process starts.
pub struct Plan {
    /// Each has all its exports, the job's first.
    pub programs: Vec<Program>,
    pub ranks: Vec<Seat>,
    /// Set if there is but one, whose keeper this process is.
    pub part: Option<Part>,
    /// How many ranks could usefully run.
    pub universe: usize,
    /// The library folder, which goes in front of each rank's `LD_LIBRARY_PATH`.
    pub libraries: OsString,
    /// The variable that carries the parameters.
    pub handover: (String, String),
    pub streams: Streams,
    pub timeout: Option<Duration>,
    /// Shared memory that the ranks are to use, instead of their own.
    pub memory: Option<std::os::fd::OwnedFd>,
    /// Shows other jobs, for as long as it lives, which CPUs the ranks are bound to.
    pub _claim: Option<Claim>,
}

/// What a rank runs, and where.
pub struct Seat {
    pub program: usize,
    /// `None` leaves it unbound.
    pub cpus: Option<Cpus>,
}

/// One rank's place in a job that spans hosts.
#[derive(Clone, Copy)]
pub struct Part {
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    pub local_size: usize,
}

pub enum Launch {
    Here(Box<Plan>),
    Elsewhere(Box<remote::Plan>),
}

impl Launch {
    pub fn new(mut options: Options) -> Result<Self, Error> {
        let prefix = tutti_catalog::prefix_of_tool()
            .map_err(|why| format!("cannot find the installed tree; is /proc mounted? {why}"))?;
        let catalog = checked_catalog(&prefix, &options)?;
        let params = LaunchParams::read(&catalog);
        show_params(&catalog, &params.mpi_show_mca_params);

        let policy = policy(&catalog, &params, &options)?;
        let placement = Placement::new(policy.clone(), &ThisMachine::new());
        let mut hosts = hosts::offered(&options, &params.orte_default_hostfile)?;
        if hosts.is_empty() {
            hosts.push(Host { name: hosts::own_name(), slots: None });
        }
        let layout = lay_out(&mut options, &hosts, &policy, placement.natural_size())?;
        let size = layout.size();
        let slots: usize = hosts.iter().map(|host| host.slots.unwrap_or(placement.cores())).sum();
        hosts.truncate(layout.counts.len());
        let is_here = hosts.iter().all(Host::is_this_machine);

        if let Some(reader) = options.streams.reader.0.filter(|&reader| reader >= size) {
            return Err(format!("--stdin {reader}: the last rank is {}", size - 1).into());
        }
        let shared = job_exports(&catalog, &params, &options)?;
        for program in &mut options.programs {
            program.exports.splice(..0, shared.iter().cloned());
            program.inherited = program.inherited.take().or(options.inherited.clone());
        }
        let of_ranks = RuntimeParams::read(&catalog);
        crate::interface::prepare(&mut options.programs, of_ranks.mpi_explain)?;
        let (timeout, (variable, settings)) = (timeout(&options)?, catalog.handover());
        let orders = Orders {
            programs: options.programs,
            layout,
            policy,
            reports_bindings: options.report_bindings,
            universe: size.max(universe()?.unwrap_or(slots)),
            libraries: prefix.join("lib").into(),
            handover: (variable.into(), settings),
            streams: options.streams,
        };
        if is_here {
            return Ok(Self::Here(Box::new(Plan {
                timeout,
                memory: options.memory,
                ..orders.into_plan(&placement, None)?
            })));
        }
        if of_ranks.mpi_ft_enable {
            return Err("--with-ft works on one host only; leave it out, or the other hosts".into());
        }
        let hosts = hosts.into_iter().map(|host| host.name).collect();
        Ok(Self::Elsewhere(Box::new(remote::Plan { orders, hosts, timeout, params })))
    }
}

/// The job, as far as it can be settled without a look at the hosts.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    /// Each has its number of ranks.
    pub programs: Vec<Program>,
    pub layout: Layout,
    pub policy: Policy,
    reports_bindings: bool,
    universe: usize,
    libraries: OsString,
    handover: (String, String),
    pub streams: Streams,
}

impl Orders {
    /// The plan for one rank on this machine, or else for all of them.
    pub fn into_plan(self, placement: &Placement, part: Option<Part>) -> Result<Plan, Error> {
        let (first, mut bindings) = match part {
            Some(part) => {
                (part.rank, vec![placement.bind(part.local_size)?.swap_remove(part.local_rank)])
            }
            None => (0, placement.bind(self.layout.size())?),
        };
        let cpus: Cpus = bindings.iter().flatten().flatten().copied().collect();
        let mut claim = (!cpus.is_empty()).then(|| Claim::new(&cpus)).flatten();
        let gives_way = placement.gives_way(part.map_or(bindings.len(), |part| part.local_size));
        if claim.take_if(|claim| gives_way && claim.is_contested(&cpus)).is_some() {
            bindings.fill(None);
        }
        let programs = self.programs.iter().enumerate();
        let programs = programs.flat_map(|(index, each)| repeat_n(index, each.ranks.unwrap_or(0)));
        let seats = programs.skip(first).zip(bindings);
        let ranks: Vec<_> = seats.map(|(program, cpus)| Seat { program, cpus }).collect();
        let mut folders =
            ranks.iter().filter_map(|seat| self.programs[seat.program].folder.as_ref());
        if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
            return Err(format!("--wdir {}: there is no such folder", folder.display()).into());
        }
        if self.reports_bindings {
            report_bindings(first, &ranks);
        }
        let Self { programs, universe, libraries, handover, streams, .. } = self;
        Ok(Plan {
            programs,
            ranks,
            part,
            universe,
            libraries,
            handover,
            streams,
            timeout: None,
            memory: None,
            _claim: claim,
        })
    }
}

impl Plan {
    /// Where one of [`Self::ranks`] is in the job.
    pub fn part(&self, index: usize) -> Part {
        let size = self.ranks.len();
        self.part.unwrap_or(Part { rank: index, size, local_rank: index, local_size: size })
    }
}

fn checked_catalog(prefix: &Path, options: &Options) -> Result<Catalog, Error> {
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
    if spawned::is_so() {
        // Its parents have taken cores already, and which is not known here.
        return policy.set_bind_to("none").map(|()| policy);
    }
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

/// Gives each program its number of ranks, and the ranks their hosts.
fn lay_out(
    options: &mut Options,
    hosts: &[Host],
    policy: &Policy,
    natural_size: usize,
) -> Result<Layout, String> {
    // Other hosts are taken to be like this one.
    let per_host = options.per_host.or(policy.per_group.map(|_| natural_size));
    let slots = |host: &Host| per_host.or(host.slots).unwrap_or(natural_size);
    let slots: Vec<_> = hosts.iter().map(slots).collect();
    let room = slots.iter().sum();
    let unless_given = if options.programs.len() == 1 { room } else { 1 };
    let programs = options.programs.iter_mut();
    let size: usize = programs.map(|program| *program.ranks.get_or_insert(unless_given)).sum();
    match options.per_host {
        _ if size > MOST_RANKS => Err(format!("{size} ranks are too many")),
        Some(per_host) if size > room => Err(format!(
            "{size} ranks at {per_host} to a host need more than the {} host(s) named",
            hosts.len()
        )),
        None if size > room && (per_host.is_some() || !policy.oversubscribe) => {
            Err(format!("{size} ranks were asked for, but the mapping has room for {room}"))
        }
        _ => Ok(Layout::new(size, &slots, policy)),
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

/// `MPI_UNIVERSE_SIZE`, if it is not to be the hosts' slots. Spawned jobs inherit the variable.
fn universe() -> Result<Option<usize>, String> {
    const VARIABLE: &str = "MPIEXEC_UNIVERSE_SIZE";
    let parse =
        |text: String| text.parse().map_err(|_| format!("{VARIABLE}={text}: give a number"));
    env::var(VARIABLE).ok().filter(|text| !text.is_empty()).map(parse).transpose()
}

fn timeout(options: &Options) -> Result<Option<Duration>, String> {
    const VARIABLE: &str = "MPIEXEC_TIMEOUT";
    let inherited =
        env::var(VARIABLE).ok().filter(|text| !text.is_empty() && options.timeout.is_none());
    let parse =
        |text: String| parse_duration(&text).map_err(|why| format!("{VARIABLE}={text}: {why}"));
    Ok(options.timeout.or(inherited.map(parse).transpose()?).filter(|limit| !limit.is_zero()))
}

fn report_bindings(first: usize, ranks: &[Seat]) {
    let host = hosts::own_name();
    for (rank, seat) in (first..).zip(ranks) {
        say(&match &seat.cpus {
            Some(cpus) => {
                format!("rank {rank} on {host} is bound to CPUs {}", placement::spell(cpus))
            }
            None => format!("rank {rank} on {host} is not bound"),
        });
    }
}
