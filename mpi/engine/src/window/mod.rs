//! One-sided communication.
//!
//! Memory that MPI allocated lies in a [`shared`] segment, where origins of the same host load and
//! store. Every other access is [`remote`]: it goes by the transport's RDMA and atomics ([`direct`]),
//! or over a [`link`] to the target's [`server`]. Updates go so even to a rank's own memory, since
//! one server makes them atomic.

mod access;
mod active;
mod attached;
mod command;
mod create;
mod deferred;
mod direct;
mod gathered;
mod link;
mod lock;
mod lock_all;
mod memory;
mod on_device;
mod passive;
mod place;
mod query;
mod remote;
mod rivals;
mod server;
mod shared;
mod update;

pub use access::*;
pub use active::*;
pub use create::*;
pub(crate) use deferred::Deferral;
pub use deferred::take_deferred_lock;
pub use passive::*;
pub use place::Remote;
pub use query::*;

use crate::Subject;
use crate::attribute::Attributes;
use crate::collective::abstain;
use crate::errhandler::Errhandler;
use crate::handle::{Object, Table, kind};
use crate::info::Info;
use crate::{Comm, Engine, Error, Handle, Result, fail};
use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::rc::Rc;
use tutti_abi::Peer;

pub struct Window {
    /// A duplicate that the program never sees.
    pub(crate) comm: Rc<Comm>,
    /// By rank.
    targets: Vec<Target>,
    /// What MPI has allocated.
    _memory: Option<memory::Memory>,
    /// Whether a fence has opened an epoch to all ranks.
    is_fenced: Cell<bool>,
    epoch: Cell<Epoch>,
    standing: lock_all::Standing,
    /// From `MPI_Win_post` to its end: the receives of the origins' `MPI_Win_complete`.
    exposure: RefCell<Option<Vec<Rc<link::Parcel>>>>,
    attached: RefCell<attached::Attached>,
    addressees: gathered::Addressees,
    /// A failure that the next synchronization reports.
    fault: Cell<Option<Error>>,
    /// Whether its server runs, as it does unless all ranks share the segment.
    is_served: Cell<bool>,
    /// Counts the calls that had no need of progress.
    quiet_calls: Cell<u8>,
    facts: query::Facts,
    hints: Info,
    name: RefCell<Vec<u8>>,
    pub(crate) handle: Handle<Window>,
    pub(crate) attributes: Attributes,
    pub(crate) errhandler: RefCell<Option<Rc<Errhandler>>>,
}

kind!(Window, Window, WIN_NULL + 1, "window", ERR_WIN);

impl Object for Window {
    #[inline(always)]
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.windows
    }
}

/// One rank's part of a window, as an origin sees it.
struct Target {
    /// Where this process can load and store it, or null.
    mapped: *mut u8,
    /// Its locks in the segment, if this rank locks and updates it there and not through its server.
    shared: Option<NonNull<shared::Locks>>,
    /// Whether this rank is counted there among the [`rivals`] that take no lock.
    is_counted: Cell<bool>,
    /// Whether it has a core of its own on this host.
    is_at_hand: bool,
    size: i64,
    unit: i64,
    coverage: Cell<Coverage>,
    link: link::Endpoint,
}

impl Target {
    #[inline(always)]
    fn locks(&self) -> Option<&shared::Locks> {
        // SAFETY: they are atomics in the segment, which is mapped for as long as the window is used.
        self.shared.map(|locks| unsafe { locks.as_ref() })
    }

    /// Whether no other origin can be accessing it.
    fn is_held_alone(&self) -> bool {
        self.coverage.get() == Coverage::Locked { exclusive: true, taken: true }
    }
}

/// The access epoch that this rank has open, other than by a fence.
#[derive(Clone, Copy, PartialEq)]
enum Epoch {
    None,
    Started,
    /// On so many ranks.
    Locked(usize),
    LockedAll,
}

/// How that epoch covers one target.
#[derive(Clone, Copy, PartialEq)]
enum Coverage {
    None,
    Started,
    /// The lock is not taken if the program asserts that nothing conflicts with it, or if
    /// [`lock_all`] has made sure of that.
    Locked {
        exclusive: bool,
        taken: bool,
    },
}

impl Window {
    #[inline(always)]
    fn target(&self, rank: i32, name: &'static str) -> Result<&Target> {
        let last = self.targets.len() - 1;
        self.targets.get(rank as usize).ok_or_else(|| {
            fail!(ERR_RANK, "{name} is {rank}; it must be from 0 to {last}, or MPI_PROC_NULL")
        })
    }

    /// The communicator on which its collective calls begin.
    pub fn comm(&self) -> &Rc<Comm> {
        &self.comm
    }

    fn own(&self) -> &Target {
        &self.targets[self.comm.rank as usize]
    }

    fn peer(&self, rank: i32) -> Peer {
        self.comm.members().peer(rank as usize)
    }

    fn ranks(&self) -> std::ops::Range<i32> {
        0..self.targets.len() as i32
    }

    #[inline(always)]
    fn is_open_to(&self, target: &Target) -> bool {
        target.coverage.get() != Coverage::None || self.is_fenced.get()
    }

    /// A fence that another kind of epoch follows turns out to have opened none.
    fn open_epoch(&self, epoch: Epoch) {
        self.is_fenced.set(false);
        self.epoch.set(epoch);
    }

    fn require_no_access_epoch(&self) -> Result<()> {
        let ending = match self.epoch.get() {
            Epoch::None => return Ok(()),
            Epoch::Started => "MPI_Win_complete",
            Epoch::Locked(_) => "MPI_Win_unlock",
            Epoch::LockedAll => "MPI_Win_unlock_all",
        };
        Err(fail!(ERR_RMA_SYNC, "an access epoch is still open; end it with {ending} first"))
    }

    fn require_no_exposure(&self) -> Result<()> {
        match *self.exposure.borrow() {
            None => Ok(()),
            Some(_) => Err(fail!(ERR_RMA_SYNC, "win is still posted; call MPI_Win_wait first")),
        }
    }

    /// A program may spin on a window while other ranks need its progress, or its core.
    #[inline(always)]
    fn progress_now_and_then(&self) {
        self.quiet_calls.update(|calls| calls.wrapping_add(1));
        if self.quiet_calls.get().is_multiple_of(32) {
            crate::out_of_line(|| self.comm.runtime.poll());
        }
    }

    /// Checks a call that begins with a barrier. The ranks that wait there fail if this one does.
    fn admit_to_barrier(&self, mpi: &Engine, arguments: Result<()>) -> Result<()> {
        let (subject, series) = (Subject::Window(self.handle), abstain::Series::Blocking);
        arguments
            .and_then(|()| self.require_no_access_epoch())
            .and_then(|()| self.require_no_exposure())
            .map_err(|error| abstain::from_plan(mpi, subject, "barrier", series, error))
    }

    fn barrier(&self, mpi: &Engine) -> Result<()> {
        take_deferred_lock(mpi);
        crate::collective::barrier(mpi, &self.comm)?.run(mpi)
    }

    pub(crate) fn name(&self) -> String {
        String::from_utf8_lossy(&self.name.borrow()).into_owned()
    }
}

fn check_assertions(given: i32, allowed: i32) -> Result<()> {
    match given & !allowed {
        0 => Ok(()),
        _ => Err(fail!(
            ERR_ASSERT,
            "assert is {given}, which has a mode that this call does not take"
        )),
    }
}
