//! Everything about a launch that can be settled, and found wrong, before a rank starts.

use crate::job::Rules;
use crate::options::Options;
use crate::orders::{Orders, Plan};
use crate::placement::{self, Machine, Map, Request};
use crate::settings::{Settings, checked_catalog, job_exports, show_params};
use crate::{Error, profile, remote, say, spawned};
use mca_params::Export;
use std::env;
use tutti_catalog::{Catalog, LaunchParams, RuntimeParams};
use tutti_launch_protocol::profile::FOLDER_VARIABLE;
use tutti_topology::StandIn;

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
        show_params(&catalog);
        let (request, Map { layout, hosts, are_here, port, offered, .. }) =
            place(&catalog, &mut options)?;
        let (size, is_here) = (layout.size(), !are_here.contains(&false));
        let slots = offered.iter().map(|(_, slots)| slots).sum();

        if let Some(reader) = options.streams.reader.rank().filter(|&reader| reader >= size) {
            return Err(format!("--stdin {reader}: the last rank is {}", size - 1).into());
        }
        let of_ranks = RuntimeParams::read(&catalog);
        let profile = of_ranks.profile_folder().filter(|_| !options.do_not_launch);
        let profile = profile.map(|folder| profile::prepare(&folder)).transpose()?;
        if let Some(folder) = &profile {
            let name =
                folder.to_str().ok_or("the path of the profile's folder is not valid UTF-8")?;
            options.exports.push(Export { name: FOLDER_VARIABLE.into(), value: Some(name.into()) });
        }
        // libfabric's providers opx and psm3 keep jobs apart by these. A spawned job has its parent's.
        let word = tutti_launch_protocol::random_word;
        let key = uuid_of(u128::from(word()) << 64 | u128::from(word()));
        let unset = ["FI_OPX_UUID", "FI_PSM3_UUID"]
            .into_iter()
            .filter(|it| env::var_os(it).is_none() && !spawned::is_so());
        options
            .exports
            .splice(..0, unset.map(|name| Export { name: name.into(), value: Some(key.clone()) }));
        let shared = job_exports(&catalog, &options)?;
        for program in &mut options.programs {
            program.exports.splice(..0, shared.iter().cloned());
            program.inherited = program.inherited.take().or(options.inherited.clone());
        }
        crate::interface::prepare(&mut options.programs, of_ranks.mpi_explain)?;
        let rules = Rules::new(
            &catalog,
            options.timeout.filter(|limit| !limit.is_zero()),
            profile.clone(),
        )?;
        let network = remote::Network::new(&catalog, port)?;
        let orders = Orders {
            programs: options.programs,
            layout,
            policy: request.policy,
            reports_bindings: request.shows_bindings,
            universe: size.max(options.universe.unwrap_or(slots)),
            job: tutti_launch_protocol::random_word() as u32,
            is_line_buffered: LaunchParams::read(&catalog).iof_base_line_buffered,
            settings: Settings::new(&catalog, options.quiet),
            streams: options.streams,
            profile,
        };
        if is_here && options.do_not_launch {
            orders.settings.on_this_host(&prefix)?;
            return Ok(Self::Checked);
        }
        if is_here {
            let plan = Plan { memory: options.memory, ..orders.into_plan(0)? };
            return Ok(Self::Here(Box::new(plan), rules));
        }
        if options.do_not_launch {
            return Ok(Self::Checked);
        }
        let (route, is_tolerant) = (options.route, of_ranks.mpi_ft_enable);
        let plan = remote::Plan { orders, hosts, rules, network, route, is_tolerant };
        Ok(Self::Elsewhere(Box::new(plan)))
    }
}

fn uuid_of(number: u128) -> String {
    let digits = format!("{number:032x}");
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-")
}

/// Whether the user has asked for ssh or the like, where a scheduler would start the job otherwise.
fn is_by_login(catalog: &Catalog, options: &Options) -> bool {
    let LaunchParams { plm_launcher: launcher, plm, .. } = LaunchParams::read(catalog);
    let means = options.route.bootstrap.as_ref().unwrap_or(&plm);
    !launcher.is_empty() && !launcher.ends_with("srun") || !["", "slurm"].contains(&means.as_str())
}

/// Settles the hosts, and prints what the user should know of them.
fn place(catalog: &Catalog, options: &mut Options) -> Result<(Request, Map), String> {
    let mut request = if spawned::is_so() {
        Request::of_spawn(catalog)
    } else {
        Request::read(catalog, options)?
    };
    let machine = Machine::new(&request.policy)?;
    let stand_in = request.policy.stand_in.take().map(|it| it.after_use(&machine.topology));
    if let Some(stand_in) = stand_in.as_ref().filter(|_| !machine.topology.is_real()) {
        let notice = format!("{stand_in} describes another machine, so no rank is really bound");
        request.notices.push(notice);
    }
    if stand_in.is_some() || env::var_os(StandIn::VARIABLE).is_some() {
        let value = Some(StandIn::handover(stand_in.as_ref()));
        options.exports.push(Export { name: StandIn::VARIABLE.into(), value });
    }
    request.policy.stand_in = stand_in;
    let by_login = is_by_login(catalog, options);
    let map = placement::map(options, &request, &machine, by_login)?;
    if !options.quiet {
        [&options.notices, &request.notices, &map.notices]
            .into_iter()
            .flatten()
            .for_each(|it| say(it));
    }
    placement::show(options, &request, &machine, &map);
    if options.do_not_launch {
        placement::preview(&request, &machine, &map)?;
    }
    Ok((request, map))
}
