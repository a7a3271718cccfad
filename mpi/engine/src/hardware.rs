//! The parts of a host that a process may be bound to, and communicators split by them.

use crate::constants::*;
use crate::info::{Hints, Info};
use crate::{Comm, Engine, Handle, Result, fail, session};
use tutti_core::Runtime;
use tutti_topology::{Level, StandIn, Topology};

const RESOURCE_KEY: &str = "mpi_hw_resource_type";

/// From the largest to the smallest, under the names that hwloc has made usual.
const RESOURCES: [&str; 6] = ["Machine", "Package", "NUMANode", "L3Cache", "Core", "PU"];
const LEVELS: [Level; RESOURCES.len()] =
    [Level::Machine, Level::Package, Level::Numa, Level::L3Cache, Level::Core, Level::Thread];

/// For each resource, the one that this thread is bound within, or else `MPI_UNDEFINED`.
fn bound_within(runtime: Option<&Runtime>) -> Result<[i32; RESOURCES.len()]> {
    let value = |name| runtime.and_then(|it| it.catalog().value(name)).unwrap_or_default();
    let stand_in =
        StandIn::inherited(&value("hwloc_base_topo_file"), &value("hwloc_base_topo_synthetic"));
    let machine = Topology::of_rank(stand_in.as_ref()).map_err(|why| fail!(ERR_OTHER, "{why}"))?;
    Ok(LEVELS.map(|level| machine.enclosing(level).map_or(UNDEFINED, |cpu| cpu as i32)))
}

fn name_of(resource: &str) -> String {
    format!("tutti://{resource}")
}

pub fn resource_info(mpi: &Engine) -> Result<Handle<Info>> {
    let info = Info::default();
    for (resource, instance) in RESOURCES.into_iter().zip(bound_within(mpi.runtime().ok())?) {
        info.put(&name_of(resource), instance != UNDEFINED);
    }
    Ok(mpi.infos.insert(info))
}

/// What a rank wants to be grouped by: the same pair, or none at all.
type Grouping = Option<[i32; 2]>;

fn place_for(comm: &Comm, split_type: i32, hints: &Hints) -> Result<Grouping> {
    let (runtime, hint) = (comm.runtime, |key| hints.as_ref()?.parsed::<String>(key));
    let host = comm.host_color();
    let resource = hint(RESOURCE_KEY).filter(|_| split_type != COMM_TYPE_SHARED);
    let instances = resource.as_ref().map(|_| bound_within(Some(runtime))).transpose()?;
    let by_resource = |name: String| {
        let bare = name.rsplit("://").next()?;
        let index = RESOURCES.iter().position(|known| known.eq_ignore_ascii_case(bare));
        let instance = if name == "mpi_shared_memory" { 0 } else { instances?[index?] };
        (instance != UNDEFINED).then_some([host, instance])
    };
    let by_set = |name: String| {
        let members = session::set_named(runtime, name.as_bytes()).ok()?;
        Some([members.peer(0).0 as i32, members.len() as i32])
    };
    match split_type {
        COMM_TYPE_SHARED => Ok(Some([host, 0])),
        COMM_TYPE_HW_GUIDED => Ok(resource.and_then(by_resource)),
        COMM_TYPE_RESOURCE_GUIDED => {
            Ok(resource.and_then(by_resource).or_else(|| by_set(hint("mpi_pset_name")?)))
        }
        COMM_TYPE_HW_UNGUIDED | UNDEFINED => Ok(None),
        _ => Err(fail!(ERR_ARG, "split_type is {split_type}, which is no MPI_COMM_TYPE_")),
    }
}

/// A rank's place, then whether it leaves the choice to the library, its host, and its instances.
type Record = [i32; 4 + RESOURCES.len()];

/// The largest resource that leaves no part with all the ranks that ask, and their places by it.
fn unguided(records: &[Record]) -> Option<(usize, Vec<Grouping>)> {
    (0..RESOURCES.len()).find_map(|resource| {
        let place = |&[_, _, asks, host, ref instances @ ..]: &Record| {
            (asks != 0 && instances[resource] != UNDEFINED).then_some([host, instances[resource]])
        };
        let mut askers = records.iter().filter(|record| record[2] != 0).map(place);
        let first = askers.next()?;
        askers.any(|other| other != first).then(|| (resource, records.iter().map(place).collect()))
    })
}

pub fn split_type(
    mpi: &Engine,
    comm: &Comm,
    split_type: i32,
    key: i32,
    hints: Hints,
) -> Result<Handle<Comm>> {
    let asks = split_type == COMM_TYPE_HW_UNGUIDED;
    let [first, second] = place_for(comm, split_type, &hints)?.unwrap_or([UNDEFINED; 2]);
    let mut mine: Record = [UNDEFINED; _];
    mine[..4].copy_from_slice(&[first, second, asks.into(), comm.host_color()]);
    if asks {
        mine[4..].copy_from_slice(&bound_within(Some(comm.runtime))?);
    }
    let all = comm.allgather_both_now(mine)?;
    let records = [all.local, all.remote].concat();
    let mut places: Vec<_> =
        records.iter().map(|it| (it[0] != UNDEFINED).then_some([it[0], it[1]])).collect();
    if asks && let Some((resource, chosen)) = unguided(&records) {
        places = chosen;
        hints.iter().for_each(|hints| hints.put(RESOURCE_KEY, name_of(RESOURCES[resource])));
    }
    // Both groups of an inter-communicator get the same order this way.
    let mine = places[comm.rank as usize];
    places.sort_unstable();
    let color = mine.map_or(UNDEFINED, |_| places.partition_point(|&other| other < mine) as i32);
    comm.split_with_hints(mpi, color, key, hints)
}
