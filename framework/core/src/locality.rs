//! Which socket, memory node and cache the processes of this host are bound to.
//!
//! At start-up a process only publishes its CPUs. The machine is read when a component first asks.

use crate::error::{Error, Result};
use crate::modex::Modex;
use crate::report::locked;
use std::collections::HashMap;
use std::sync::Mutex;
use tutti_abi::{Locality, Peer};
use tutti_catalog::Catalog;
use tutti_topology::{CPUS_VARIABLE, Level, StandIn, Topology, cpus};

const KEY: &str = "cpus";

#[derive(Default)]
pub struct Localities {
    machine: Mutex<Option<Topology>>,
    known: Mutex<HashMap<Peer, Locality>>,
}

impl Localities {
    /// The CPUs that this process is bound to, and those that it has on a made-up machine.
    pub fn publish(modex: &Modex) {
        let made_up = std::env::var(CPUS_VARIABLE).unwrap_or_default();
        modex.publish(KEY, format!("{} {made_up}", cpus::spell(&cpus::allowed())).as_bytes());
    }

    pub fn of(&self, peer: Peer, modex: &Modex, catalog: &Catalog) -> Result<Locality> {
        let unknown = Locality::on_host(modex.place(peer).host);
        if modex.host_ranks().binary_search(&peer.0).is_err() {
            return Ok(unknown);
        }
        if let Some(&known) = locked(&self.known).get(&peer) {
            return Ok(known);
        }
        let mut machine = locked(&self.machine).take().map_or_else(|| read_machine(catalog), Ok)?;
        let entry = modex.lookup(peer, KEY)?.unwrap_or_default();
        let lists = String::from_utf8_lossy(&entry);
        let list = lists.split(' ').nth(usize::from(!machine.is_real())).unwrap_or_default();
        // A rank that is not bound on a made-up machine has no list.
        machine.set_allowed(cpus::parse(list).unwrap_or_default());
        let number = |part: Option<usize>| part.map_or(Locality::UNKNOWN, |part| part as u32);
        let locality = Locality {
            socket: number(machine.enclosing(Level::Package)),
            memory_node: number(machine.memory_node()),
            cache: number(machine.enclosing(Level::L3Cache)),
            ..unknown
        };
        *locked(&self.machine) = Some(machine);
        locked(&self.known).insert(peer, locality);
        Ok(locality)
    }

    /// The memory node of `peer`, if that is one of this machine's and not of a made-up one.
    pub fn real_node_of(&self, peer: Peer, modex: &Modex, catalog: &Catalog) -> Option<u32> {
        let node = self.of(peer, modex, catalog).ok()?.memory_node;
        let is_real = locked(&self.machine).as_ref().is_some_and(Topology::is_real);
        (is_real && node != Locality::UNKNOWN).then_some(node)
    }
}

fn read_machine(catalog: &Catalog) -> Result<Topology> {
    let value = |name| catalog.value(name).unwrap_or_default();
    let stand_in =
        StandIn::inherited(&value("hwloc_base_topo_file"), &value("hwloc_base_topo_synthetic"));
    Topology::of_host(stand_in.as_ref()).map_err(Error::Reported)
}
