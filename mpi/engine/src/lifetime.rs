//! When MPI runs: from the first of `MPI_Init` and `MPI_Session_init` to the last of their ends.
//!
//! A process can join its job only once. So one that has had a session, and may begin another,
//! stays in the job until it exits. Any other leaves in `MPI_Finalize`.

use crate::comm::Predefined;
use crate::diagnosis::Diagnosis;
use crate::{Engine, Result, fail};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use tutti_core::Runtime;

pub(crate) struct Lifetime {
    /// The sessions, and the world model, that have begun and not ended.
    users: Cell<usize>,
    /// Present while the process is in the job.
    comms: RefCell<Option<Rc<Predefined>>>,
    /// The process that will leave at its exit, which a forked child must not do in its stead.
    leaves_at_exit: Cell<Option<u32>>,
}

impl Lifetime {
    pub const fn new() -> Self {
        Self { users: Cell::new(0), comms: RefCell::new(None), leaves_at_exit: Cell::new(None) }
    }

    /// Whether there has been a session.
    pub fn has_sessions(&self) -> bool {
        self.leaves_at_exit.get().is_some()
    }

    /// Only while MPI runs.
    pub fn comms(&self) -> Rc<Predefined> {
        self.comms.borrow().clone().expect("the process is in its job")
    }
}

/// Joins the job, unless the process is in it already.
pub(crate) fn begin(mpi: &Engine) -> Result<()> {
    let Lifetime { users, comms, .. } = &mpi.lifetime;
    let runtime = match Runtime::get() {
        Some(runtime) if comms.borrow().is_some() => runtime,
        Some(_) => {
            return Err(fail!(
                ERR_OTHER,
                "MPI_Finalize has taken this process out of its job. To have sessions after it, \
                 begin one before it"
            ));
        }
        None => {
            let runtime = mpi.tools.start_runtime();
            Diagnosis::start(runtime);
            mpi.checks.start(runtime);
            comms.replace(Some(Rc::new(Predefined::new(mpi, runtime)?)));
            if runtime.tolerates_faults() {
                crate::fault::Faults::start(runtime);
            }
            mpi.requests.open();
            mpi.max_tag.set(runtime.bounds().max_tag);
            runtime
        }
    };
    users.set(users.get() + 1);
    mpi.runtime.set(Some(runtime));
    // One that was made earlier knows nothing of the job.
    mpi.infos.replace(crate::info::ENV, None);
    mpi.dynamic.start(mpi, &mpi.lifetime.comms().world)
}

pub(crate) fn begin_session(mpi: &Engine) -> Result<()> {
    begin(mpi)?;
    if mpi.lifetime.leaves_at_exit.replace(Some(std::process::id())).is_none() {
        // SAFETY: the C library runs the handler at the latest when this library is unloaded.
        unsafe { libc::atexit(at_exit) };
    }
    Ok(())
}

/// Ends a session, or the world model.
pub(crate) fn end(mpi: &Engine) -> Result<()> {
    let users = &mpi.lifetime.users;
    let flushed = if users.get() == 1 { mpi.send_buffer.detach(mpi).map(|_| ()) } else { Ok(()) };
    users.set(users.get() - 1);
    if users.get() == 0 {
        // Communicators give their teams back, which needs the components still open.
        mpi.comms.clear();
        mpi.files.clear();
        // Slower ranks may still use a window that the program has not freed.
        mpi.windows.leak();
        mpi.runtime.set(None);
        if !mpi.lifetime.has_sessions() {
            leave(mpi);
        }
    }
    flushed
}

fn leave(mpi: &Engine) {
    if let Some(runtime) = mpi.lifetime.comms.take().and_then(|_| Runtime::get()) {
        mpi.requests.close();
        runtime.finish();
        mpi.dynamic.finish();
        Diagnosis::finish();
    }
}

/// If MPI still runs, a later exit handler may end it. Failing that, the launcher reports the rank.
extern "C" fn at_exit() {
    Engine::with(|mpi| {
        let Lifetime { users, leaves_at_exit, .. } = &mpi.lifetime;
        if leaves_at_exit.take() == Some(std::process::id()) && users.get() == 0 {
            leave(mpi);
        }
    });
}
