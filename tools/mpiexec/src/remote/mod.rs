//! Jobs that need other hosts.
//!
//! Another launcher starts one copy of this program on each host, as its *agent*, and carries nothing
//! else. The agent calls the supervisor over TCP, and is told the job on that connection.

mod connection;
mod dial;
mod environment;
mod fleet;
mod launcher;
mod listener;
mod outpost;
mod relay;

pub use outpost::run as run_agent;

use crate::job::{self, Outline, Rules};
use crate::orders::Orders;
use crate::{Error, containers, front};
use fleet::Fleet;
use relay::Tree;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;
use tutti_catalog::{Catalog, LaunchParams};

/// The first argument of an agent. The second names the variable that has its host's number.
pub const AGENT_FLAG: &str = "--agent";
/// Holds [`version`], a space, and an [`Invitation`].
const INVITATION_VARIABLE: &str = "TUTTI_SUPERVISOR";
/// Holds the same under Hydra, whose `-genvlist` misses whichever variable is last in its environment.
const SPARE_INVITATION_VARIABLE: &str = "TUTTI_SUPERVISOR_SPARE";

pub struct Plan {
    pub orders: Orders,
    /// The names of the layout's hosts.
    pub hosts: Vec<String>,
    pub rules: Rules,
    pub network: Network,
    pub route: Route,
    /// Whether the job is to outlive a host.
    pub is_tolerant: bool,
}

/// How other hosts are reached, as far as flags say.
#[derive(Debug, Default)]
pub struct Route {
    /// Where Tutti is installed on them.
    pub prefix: Option<PathBuf>,
    /// Hydra's word for the means, such as `ssh`, `slurm` or `fork`.
    pub bootstrap: Option<String>,
}

/// The same, as far as parameters say.
pub struct Network {
    params: LaunchParams,
    /// `None` leaves the choice to the site's other settings.
    ports: Option<RangeInclusive<u16>>,
    connect_timeout: Duration,
    link_timeout: Duration,
}

/// Where the supervisor or a relay listens for agents, and how long they wait for one another.
#[derive(Clone, Serialize, Deserialize)]
struct Doors {
    include: Vec<String>,
    exclude: Vec<String>,
    ports: Option<RangeInclusive<u16>>,
    connect_timeout: Duration,
    link_timeout: Duration,
}

/// All that an agent needs to call the supervisor, or a relay.
#[derive(Serialize, Deserialize)]
struct Invitation {
    addresses: Vec<SocketAddr>,
    /// The agent's, and the one that the supervisor answers with.
    secrets: [Secret; 2],
    connect_timeout: Duration,
    link_timeout: Duration,
    /// Whether the agent leaves the launcher that has started it, once it has called.
    detaches: bool,
}

type Secret = [u8; 16];

/// What an agent is told first. `O` is the orders, or a reference to them.
#[derive(Serialize, Deserialize)]
struct Briefing<O> {
    orders: O,
    variables: Vec<(OsString, OsString)>,
    folder: Option<OsString>,
    prefix: Option<OsString>,
    tree: Tree,
    doors: Doors,
}

impl Network {
    /// `login_port` is the host file's.
    pub fn new(catalog: &Catalog, login_port: Option<u16>) -> Result<Self, String> {
        let mut params = LaunchParams::read(catalog);
        params.plm_rsh_args.extend(login_port.map(|port| format!(" -p {port}")));
        // The limits that a site has set for the ranks' connections hold for these too.
        let number = |name| catalog.param(name).and_then(|param| param.value.parse::<u64>().ok());
        let time = |name| number(name).map_or(Duration::from_secs(60), Duration::from_nanos);
        let of_ranks = number("btl_tcp_port_min_v4").zip(number("btl_tcp_port_range_v4"));
        let of_ranks =
            of_ranks.map(|(least, count)| least as u16..=(least + count - 1).min(65535) as u16);
        let ports = match &*params.oob_tcp_dynamic_ipv4_ports {
            "" => of_ranks.filter(|ports| *ports != (1024..=65534)),
            text => Some(listener::parse_ports(text).ok_or_else(|| {
                format!("oob_tcp_dynamic_ipv4_ports = {text}: give a range, such as 40000-40099")
            })?),
        };
        let (connect_timeout, link_timeout) =
            (time("btl_tcp_connect_timeout"), time("btl_tcp_link_timeout"));
        Ok(Self { params, ports, connect_timeout, link_timeout })
    }

    fn doors(&self) -> Doors {
        Doors {
            include: self.params.oob_tcp_if_include.clone(),
            exclude: self.params.oob_tcp_if_exclude.clone(),
            ports: self.ports.clone().or_else(listener::ports_of_the_site),
            connect_timeout: self.connect_timeout,
            link_timeout: self.link_timeout,
        }
    }
}

fn version() -> String {
    format!("{}/{}", env!("CARGO_PKG_VERSION"), crate::messages::VERSION)
}

/// Returns the job's exit status.
pub fn run(plan: &Plan) -> Result<u8, Error> {
    let (orders, launcher) = (&plan.orders, launcher::find(plan)?);
    // A relay that was lost would take the hosts behind it along.
    let radix = if plan.is_tolerant { plan.hosts.len() } else { plan.network.params.routed_radix };
    let (tree, doors) = (Tree { hosts: plan.hosts.len(), radix }, plan.network.doors());
    let briefing = serde_json::to_vec(&Briefing {
        orders,
        tree,
        doors: doors.clone(),
        variables: env::vars_os().collect(),
        folder: env::current_dir().ok().map(Into::into),
        prefix: plan.route.prefix.clone().map(Into::into),
    })?;
    let readers =
        orders.layout.hosts().enumerate().filter(|it| orders.streams.reader.includes(it.0));
    let outline = Outline {
        size: orders.layout.size(),
        hosts: plan.hosts.len(),
        program: &orders.programs[0].words[0],
        streams: &orders.streams,
        reading_hosts: readers.map(|(_, host)| host).collect::<BTreeSet<_>>().into_iter().collect(),
        if_none_joins: &|| containers::explain_absence(&orders.programs, orders.layout.size()),
    };
    front::run(&plan.rules.forwarded, false, |inbox| {
        let fleet = Fleet::launch(plan, &launcher, (tree, &doors), briefing)?;
        job::supervise(fleet, outline, &plan.rules, inbox)
    })
}
