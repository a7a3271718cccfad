//! Dynamic processes: spawning jobs, and connecting to others.
//!
//! Every job has a launcher of its own. Two meet through a socket between their leaders, over which
//! [`Comm::meet`] swaps all that the transports need. A spawned job connects to a port of its
//! parents', and shares their host's memory if it runs there.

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
use tutti_launch_protocol::spawn::PARENT_VARIABLE;

pub(crate) struct Dynamic {
    parent: RefCell<Weak<Comm>>,
    ports: RefCell<BTreeMap<Vec<u8>, Arc<Port>>>,
    names: RefCell<BTreeMap<Vec<u8>, names::Published>>,
}

impl Dynamic {
    pub const fn new() -> Self {
        Self {
            parent: RefCell::new(Weak::new()),
            ports: RefCell::new(BTreeMap::new()),
            names: RefCell::new(BTreeMap::new()),
        }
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
        self.parent.replace(Rc::downgrade(&parent));
        Ok(())
    }

    /// At `MPI_Finalize`.
    pub fn finish(&self) {
        self.names.take();
        self.ports.take();
        offspring::await_at_exit();
    }
}

/// Makes the inter-communicator to the group at the other end of what `open` gives the root.
fn meet(
    mpi: &Engine,
    comm: &Comm,
    root: i32,
    open: impl FnOnce() -> Result<Stream>,
) -> Result<Handle<Comm>> {
    comm.require_intra()?;
    if !comm.has_peer(root) {
        let last = comm.size() - 1;
        return Err(fail!(ERR_ROOT, "root is {root}; it must be from 0 to {last}"));
    }
    let stream = (comm.rank == root).then(open);
    let mut swap = |ours| stream.clone().expect("only the root swaps")?.swap(mpi, ours);
    let mut handle = comm.meet(mpi, root, &mut swap)?;
    if let Err(error) = mpi.object(handle, "newcomm")?.greet() {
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
    let scope =
        Scope::Network { address: hint(&hints, "ip_address"), port: hint(&hints, "ip_port") };
    let port = Port::open(scope).map_err(|why| fail!(ERR_PORT, "cannot open a port: {why}"))?;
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
    meet(mpi, comm, root, || {
        let name = String::from_utf8_lossy(&name.read("port_name")?).into_owned();
        let limit = timeout(&hints)?.unwrap_or(comm.runtime.params().mpi_connect_timeout);
        Stream::made(mpi, move || port::connect(&name, limit))
    })
}

pub fn join(mpi: &Engine, descriptor: i32) -> Result<Handle<Comm>> {
    meet(mpi, &*mpi.object(SELF, "comm")?, 0, || Stream::over(descriptor))
}
