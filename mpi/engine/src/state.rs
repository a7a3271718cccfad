//! The state of MPI in this process.

use crate::handle::Table;
use crate::{Comm, Result, fail};
use crate::{attribute, comm, datatype, environment, errhandler, error_code};
use crate::{group, info, op, p2p, request};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use tutti_core::Runtime;
use tutti_core::lock::{self, Locked, Scope};

static ENGINE: Locked<Engine> = Locked::new(Engine {
    runtime: Cell::new(None),
    max_tag: Cell::new(0),
    comms: Table::new(),
    windows: Table::new(),
    deferral: crate::window::Deferral::new(),
    files: Table::new(),
    file_errhandler: errhandler::Slot::new(None),
    early_errhandlers: RefCell::new(BTreeMap::new()),
    representations: RefCell::new(Vec::new()),
    sessions: Table::new(),
    requests: request::Pool::new(),
    types: Table::new(),
    ops: Table::new(),
    groups: Table::new(),
    infos: Table::new(),
    errhandlers: Table::new(),
    messages: Table::new(),
    keyvals: Table::new(),
    contexts: comm::ContextPool::new(),
    send_buffer: p2p::SendBuffer::new(),
    fortran_kinds: datatype::FortranKinds::new(),
    error_codes: error_code::Codes::new(),
    environment: environment::Environment::new(),
    dynamic: crate::dynamic::Dynamic::new(),
    checks: crate::check::Checks::new(),
    devices: crate::device::Devices::new(),
    streams: crate::stream::Streams::new(),
    diagnosis: crate::diagnosis::Diagnosis::new(),
    faults: crate::fault::Faults::new(),
    lifetime: crate::lifetime::Lifetime::new(),
    tools: crate::tool::Tools::new(),
});

/// All that MPI knows. A reference to it proves that a channel is held.
pub struct Engine {
    /// Present while the world model or a session is in use.
    pub(crate) runtime: Cell<Option<&'static Runtime>>,
    pub(crate) max_tag: Cell<i32>,
    pub(crate) comms: Table<Comm>,
    pub(crate) windows: Table<crate::window::Window>,
    pub(crate) deferral: crate::window::Deferral,
    pub(crate) files: Table<crate::file::File>,
    pub(crate) file_errhandler: errhandler::Slot,
    /// Those of duplicates that are not complete yet, by their handles' numbers.
    pub(crate) early_errhandlers: RefCell<BTreeMap<u32, errhandler::Slot>>,
    pub(crate) representations: RefCell<Vec<Rc<crate::file::representation::Registered>>>,
    pub(crate) sessions: Table<crate::session::Session>,
    pub(crate) requests: request::Pool,
    pub(crate) types: Table<datatype::Type>,
    pub(crate) ops: Table<op::Op>,
    pub(crate) groups: Table<group::Group>,
    pub(crate) infos: Table<info::Info>,
    pub(crate) errhandlers: Table<errhandler::Errhandler>,
    pub(crate) messages: Table<p2p::Message>,
    pub(crate) keyvals: Table<attribute::Keyval>,
    pub(crate) contexts: comm::ContextPool,
    pub(crate) send_buffer: p2p::SendBuffer,
    pub(crate) fortran_kinds: datatype::FortranKinds,
    pub(crate) error_codes: error_code::Codes,
    pub(crate) environment: environment::Environment,
    pub(crate) dynamic: crate::dynamic::Dynamic,
    pub(crate) checks: crate::check::Checks,
    pub(crate) devices: crate::device::Devices,
    pub(crate) streams: crate::stream::Streams,
    pub(crate) diagnosis: crate::diagnosis::Diagnosis,
    pub(crate) faults: crate::fault::Faults,
    pub(crate) lifetime: crate::lifetime::Lifetime,
    pub(crate) tools: crate::tool::Tools,
}

impl Engine {
    /// Runs `body` with all channels held. This thread may hold some already.
    #[inline(always)]
    pub fn with<T>(body: impl FnOnce(&Self) -> T) -> T {
        let held = lock::enter();
        body(ENGINE.get(&held))
    }

    /// Runs `body` with at least what `needed` says, which is told what channel is held meanwhile.
    ///
    /// # Safety
    /// `needed` only reads, and `body` keeps to the rules in [`crate::channel`].
    #[inline(always)]
    pub unsafe fn with_channel<T>(
        needed: impl Fn(&Self, usize) -> Scope,
        body: impl FnOnce(&Self) -> T,
    ) -> T {
        // SAFETY: the caller's promise.
        let held =
            lock::enter_channel(move |held, on| needed(unsafe { ENGINE.get_on_channel(held) }, on));
        // SAFETY: likewise.
        body(unsafe { ENGINE.get_on_channel(&held) })
    }

    #[inline(always)]
    pub fn max_tag(&self) -> i32 {
        self.max_tag.get()
    }

    #[inline]
    pub fn require_running(&self) -> Result<()> {
        self.runtime().map(|_| ())
    }

    #[inline(always)]
    pub(crate) fn runtime(&self) -> Result<&'static Runtime> {
        self.runtime.get().ok_or_else(|| self.not_running())
    }

    #[cold]
    fn not_running(&self) -> crate::Error {
        match self.environment.has_started() {
            _ if self.lifetime.has_sessions() => {
                fail!(ERR_OTHER, "called with neither a session nor MPI_Init in effect")
            }
            true => fail!(ERR_OTHER, "called after MPI_Finalize"),
            false => fail!(ERR_OTHER, "called before MPI_Init"),
        }
    }
}
