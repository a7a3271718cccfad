//! Dynamic processes: spawning jobs, and connecting to others.
//!
//! Every job has a launcher of its own. Two meet through a socket between their leaders, over which
//! [`Comm::meet`] swaps all that the transports need. A spawned job connects to a port of its
//! parents', and shares their host's memory if it runs there.

mod interfaces;
mod name_server;
mod names;
mod offspring;
mod port;
mod spawn;
mod stream;
mod words;

pub use names::{lookup_name, publish_name, unpublish_name};
pub use spawn::{spawn, spawn_multiple};
pub use words::{Word, WordLists, Words};

use crate::comm::SELF;
use crate::info::Hints;
use crate::{Comm, Engine, Handle, Result, Text, fail};
use port::{Port, Scope};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::Duration;
use stream::Stream;
use tutti_abi::raw::Job;
use tutti_catalog::Catalog;
use tutti_launch_protocol::spawn::PARENT_VARIABLE;

pub(crate) struct Dynamic {
    parent: RefCell<Weak<Comm>>,
    ports: RefCell<BTreeMap<Vec<u8>, Arc<Port>>>,
    names: RefCell<BTreeMap<Vec<u8>, names::Published>>,
    name_server: RefCell<Option<name_server::Server>>,
}

impl Dynamic {
    pub const fn new() -> Self {
        Self {
            parent: RefCell::new(Weak::new()),
            ports: RefCell::new(BTreeMap::new()),
            names: RefCell::new(BTreeMap::new()),
            name_server: RefCell::new(None),
        }
    }

    /// At start-up: in rank 0 of a job that spans hosts, starts the name server and gives its address.
    pub fn serve_names(&self, catalog: &Catalog, job: Job) -> Option<Vec<u8>> {
        (job.rank == 0 && job.hosts > 1).then_some(())?;
        let server = interfaces::allowed_addresses(catalog).and_then(name_server::Server::start);
        Some(self.name_server.borrow_mut().insert(server.ok()?).address())
    }

    /// At the end of `MPI_Init`: meets the parents, if the job was spawned.
    pub fn start(&self, mpi: &Engine, world: &Comm) -> Result<()> {
        let Ok(port) = std::env::var(PARENT_VARIABLE) else { return Ok(()) };
        // SAFETY: the C library frees nothing here, so a thread that reads variables is unharmed.
        unsafe { std::env::remove_var(PARENT_VARIABLE) };
        let limit = world.runtime.params().mpi_connect_timeout;
        let handle =
            meet(mpi, world, 0, || Stream::made(mpi, move || port::connect(&port, limit)))?;
        let parent = mpi.object(handle, "parent")?;
        crate::comm::set_name(mpi, &parent, b"MPI_COMM_PARENT")?;
        parent.errhandler.replace(crate::errhandler::initial(mpi));
        self.parent.replace(Rc::downgrade(&parent));
        Ok(())
    }

    /// At `MPI_Finalize`.
    pub fn finish(&self) {
        self.names.take();
        self.name_server.take();
        self.ports.take();
        offspring::await_at_exit();
    }
}

/// The first step of a spawn, an accept or a connect. It depends on every rank, so the root starts
/// nothing that another cannot join. Returns the root's `count`.
fn agree_on_root(comm: &Comm, root: i32, count: i32) -> Result<usize> {
    comm.require_intra()?;
    let all = comm.allgather_both_now([root, count])?.local;
    if let Some((rank, &[root, _])) = all.iter().enumerate().find(|it| !comm.has_peer(it.1[0])) {
        let last = comm.size() - 1;
        return Err(fail!(ERR_ROOT, "root is {root} at rank {rank}; it must be from 0 to {last}"));
    }
    match all.iter().position(|&[other, _]| other != root).map(|rank| (rank, all[rank][0])) {
        Some((rank, other)) => Err(fail!(
            ERR_ROOT,
            "root is {root} here and {other} at rank {rank}; all must give the same"
        )),
        None => Ok(all[root as usize][1] as usize),
    }
}

/// Makes the inter-communicator to the group at the other end of what `open` gives the root. It
/// succeeds at all ranks of `comm` or at none.
fn meet(
    mpi: &Engine,
    comm: &Comm,
    root: i32,
    open: impl FnOnce() -> Result<Stream>,
) -> Result<Handle<Comm>> {
    let stream = (comm.rank == root).then(open);
    let mut swap = |ours| stream.clone().expect("only the root swaps")?.swap(mpi, ours);
    let mut handle = comm.meet(mpi, root, &mut swap)?;
    let greeted = mpi.object(handle, "newcomm")?.greet();
    if let Err(error) = comm.follow(0, || greeted) {
        return crate::comm::free(mpi, &mut handle).and(Err(error));
    }
    Ok(handle)
}

fn hint(hints: &Hints, key: &str) -> Option<String> {
    hints.as_ref()?.get(key.as_bytes()).map(|value| String::from_utf8_lossy(&value).into_owned())
}

fn timeout(hints: &Hints) -> Result<Option<Duration>> {
    let seconds = |text: String| {
        let limit = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
        limit.ok_or_else(|| fail!(ERR_INFO_VALUE, "timeout is \"{text}\"; it must be seconds"))
    };
    hint(hints, "timeout").map(seconds).transpose()
}

pub fn get_parent(mpi: &Engine) -> Result<Handle<Comm>> {
    let parent = mpi.dynamic.parent.borrow().upgrade();
    let is_live = |it: &Rc<Comm>| mpi.comms.get(it.handle).is_some_and(|own| Rc::ptr_eq(&own, it));
    Ok(parent.filter(is_live).map_or(Handle::NULL, |parent| parent.handle))
}

pub fn open_port(mpi: &Engine, hints: Hints, name: Text) -> Result<()> {
    let unfit = |key| fail!(ERR_PORT, "cannot open a port: the hint {key} is not valid");
    let number = hint(&hints, "ip_port").map_or(Ok(0), |it| it.parse());
    let address = hint(&hints, "ip_address").map(|it| it.parse()).transpose();
    let (number, address) =
        (number.map_err(|_| unfit("ip_port"))?, address.map_err(|_| unfit("ip_address"))?);
    let catalog = mpi.runtime()?.catalog();
    let port = address
        .map_or_else(|| interfaces::allowed_addresses(catalog), |given| Ok(vec![given]))
        .and_then(|addresses| Port::open(Scope::Network { addresses, port: number }))
        .map_err(|why| fail!(ERR_PORT, "cannot open a port: {why}"))?;
    name.write(&port.name)?;
    mpi.dynamic.ports.borrow_mut().insert(port.name.clone().into(), Arc::new(port));
    Ok(())
}

fn not_open(name: &[u8]) -> crate::Error {
    let name = name.escape_ascii();
    fail!(ERR_PORT, "this process has no open port \"{name}\"; get one from MPI_Open_port")
}

pub fn close_port(mpi: &Engine, name: &[u8]) -> Result<()> {
    let port = mpi.dynamic.ports.borrow_mut().remove(name);
    port.map(|port| port.shut()).ok_or_else(|| not_open(name))
}

pub fn accept(
    mpi: &Engine,
    name: Word,
    hints: Hints,
    root: i32,
    comm: &Comm,
) -> Result<Handle<Comm>> {
    agree_on_root(comm, root, 0)?;
    meet(mpi, comm, root, || {
        let (name, limit) = (name.read("port_name")?, timeout(&hints)?);
        let port = mpi.dynamic.ports.borrow().get(&name).cloned().ok_or_else(|| not_open(&name))?;
        Stream::made(mpi, move || port.accept(limit))
    })
}

pub fn connect(
    mpi: &Engine,
    name: Word,
    hints: Hints,
    root: i32,
    comm: &Comm,
) -> Result<Handle<Comm>> {
    agree_on_root(comm, root, 0)?;
    meet(mpi, comm, root, || {
        let name = String::from_utf8_lossy(&name.read("port_name")?).into_owned();
        let limit = timeout(&hints)?.unwrap_or(comm.runtime.params().mpi_connect_timeout);
        Stream::made(mpi, move || port::connect(&name, limit))
    })
}

pub fn join(mpi: &Engine, descriptor: i32) -> Result<Handle<Comm>> {
    meet(mpi, &*mpi.object(SELF, "comm")?, 0, || Stream::over(descriptor))
}
