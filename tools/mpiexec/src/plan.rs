//! Everything about a launch that can be settled, and found wrong, before a rank starts.

use crate::hosts::{self, Host};
use crate::job::Rules;
use crate::options::{MOST_RANKS, Options};
use crate::orders::{Orders, Plan};
use crate::placement::{Layout, Level, Placement, Policy, ThisMachine};
use crate::settings::{Settings, checked_catalog, job_exports, show_params};
use crate::{Error, remote, spawned};
use mca_params::parse_duration;
use std::env;
use std::time::Duration;
use tutti_catalog::{Catalog, LaunchParams, PlacementParams, RuntimeParams};

pub enum Launch {
    Here(Box<Plan>, Rules),
    Elsewhere(Box<remote::Plan>),
    /// `--do-not-launch` has found nothing wrong.
    Checked,
}

impl Launch {
    pub fn new(mut options: Options) -> Result<Self, Error> {
        let prefix = tutti_catalog::prefix_of_tool()
            .map_err(|why| format!("cannot find the installed tree; is /proc mounted? {why}"))?;
        let catalog = checked_catalog(&prefix, &options)?;
        let params = PlacementParams::read(&catalog);
        show_params(&catalog);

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

        if let Some(reader) = options.streams.reader.rank().filter(|&reader| reader >= size) {
            return Err(format!("--stdin {reader}: the last rank is {}", size - 1).into());
        }
        let shared = job_exports(&catalog, &options)?;
        for program in &mut options.programs {
            program.exports.splice(..0, shared.iter().cloned());
            program.inherited = program.inherited.take().or(options.inherited.clone());
        }
        let of_ranks = RuntimeParams::read(&catalog);
        crate::interface::prepare(&mut options.programs, of_ranks.mpi_explain)?;
        let rules = Rules::new(&catalog, timeout(&options)?)?;
        let network = remote::Network::new(&catalog)?;
        let orders = Orders {
            programs: options.programs,
            layout,
            policy,
            reports_bindings: options.report_bindings,
            universe: size.max(universe()?.unwrap_or(slots)),
            job: tutti_launch_protocol::random_word() as u32,
            is_line_buffered: LaunchParams::read(&catalog).iof_base_line_buffered,
            settings: Settings::new(&catalog, options.quiet),
            streams: options.streams,
        };
        if is_here && options.do_not_launch {
            orders.settings.on_this_host(&prefix)?;
            crate::placement::bind_host(
                &orders.policy,
                &orders.layout,
                0,
                orders.reports_bindings,
            )?;
            return Ok(Self::Checked);
        }
        if is_here {
            let plan = Plan { memory: options.memory, ..orders.into_plan(0)? };
            return Ok(Self::Here(Box::new(plan), rules));
        }
        if of_ranks.mpi_ft_enable {
            return Err("--with-ft works on one host only; leave it out, or the other hosts".into());
        }
        if options.do_not_launch {
            return Ok(Self::Checked);
        }
        let hosts = hosts.into_iter().map(|host| host.name).collect();
        let route = options.route;
        Ok(Self::Elsewhere(Box::new(remote::Plan { orders, hosts, rules, network, route })))
    }
}

fn policy(
    catalog: &Catalog,
    params: &PlacementParams,
    options: &Options,
) -> Result<Policy, String> {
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
