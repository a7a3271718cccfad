//! When MPI runs: from the first of `MPI_Init` and `MPI_Session_init` to the last of their ends.
//!
//! `MPI_Finalize` takes all ranks out of the job, unless one of them has had a session, and a session
//! after that has all of them join again. From the first session on, a process stays in the job until
//! it exits, and is paused while MPI does not run.

use crate::comm::Predefined;
use crate::diagnosis::Diagnosis;
use crate::{Engine, Result, fail};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use tutti_core::{Runtime, Wishes, lock};

/// The process's id while it is in the job and MPI does not run, and else zero. The exit handler reads
/// it without the lock, which a forked child or a thread that exits amid others' calls may not get.
static LEAVES_AT_EXIT: AtomicU32 = AtomicU32::new(0);
static HAS_EXIT_HANDLER: AtomicBool = AtomicBool::new(false);

pub(crate) struct Lifetime {
    /// The sessions, and the world model, that have begun and not ended.
    users: Cell<usize>,
    /// Present while the process is in the job.
    comms: RefCell<Option<Rc<Predefined>>>,
    has_sessions: Cell<bool>,
    latest: Cell<Option<&'static Runtime>>,
}

impl Lifetime {
    pub const fn new() -> Self {
        Self {
            users: Cell::new(0),
            comms: RefCell::new(None),
            has_sessions: Cell::new(false),
            latest: Cell::new(None),
        }
    }

    /// Whether there has been a session.
    pub fn has_sessions(&self) -> bool {
        self.has_sessions.get()
    }

    /// That of the job which the process last joined, even if it has left.
    pub fn latest_runtime(&self) -> Option<&'static Runtime> {
        self.latest.get()
    }

    /// Only while MPI runs.
    pub fn comms(&self) -> Rc<Predefined> {
        self.comms.borrow().clone().expect("the process is in its job")
    }
}

/// Joins the job, unless the process is in it already. A session does not wait for the other ranks.
pub(crate) fn begin(mpi: &Engine, user: User, has_threads: bool) -> Result<()> {
    let Lifetime { users, comms, latest, .. } = &mpi.lifetime;
    let runtime = match latest.get() {
        Some(runtime) if comms.borrow().is_some() => runtime,
        Some(before) if before.tolerates_faults() => {
            return Err(fail!(
                ERR_OTHER,
                "with --with-ft, MPI_Finalize takes a process out of its job for good. To have \
                 sessions after it, begin one before it"
            ));
        }
        _ => {
            mpi.contexts.reset();
            let note = |catalog: &_, job| mpi.dynamic.serve_names(catalog, job);
            let (catalog, goes_ahead) = (mpi.tools.take_catalog(), user == User::Session);
            let wishes = Wishes { catalog, has_threads, goes_ahead, note: &note };
            // SAFETY: it is kept in the engine, which only a holder of the locks can reach.
            let runtime = unsafe { Runtime::start(wishes, &lock::enter()) };
            latest.set(Some(runtime));
            Diagnosis::start(runtime);
            mpi.checks.start(runtime);
            crate::profile::start(runtime);
            comms.replace(Some(Rc::new(Predefined::new(mpi, runtime)?)));
            if runtime.tolerates_faults() {
                crate::fault::Faults::start(runtime);
            }
            mpi.requests.open();
            mpi.max_tag.set(runtime.bounds().max_tag);
            runtime
        }
    };
    LEAVES_AT_EXIT.store(0, SeqCst);
    runtime.resume();
    users.set(users.get() + 1);
    mpi.runtime.set(Some(runtime));
    mpi.lifetime.has_sessions.update(|before| before || user == User::Session);
    if user == User::World {
        runtime.await_peers();
    }
    // One that was made earlier knows nothing of the job.
    mpi.infos.replace(crate::info::ENV, None);
    mpi.dynamic.start(mpi, &mpi.lifetime.comms().world)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum User {
    World,
    Session,
}

pub(crate) fn end(mpi: &Engine, user: User) -> Result<()> {
    let runtime = mpi.runtime()?;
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
    }
    let stays = user == User::Session || runtime.meet(mpi.lifetime.has_sessions());
    match users.get() {
        0 if stays => pause(mpi, runtime, user),
        // SAFETY: no call is pending any more, and every handle has been ended.
        0 => leave(mpi, || unsafe { runtime.close() }),
        _ => {}
    }
    flushed
}

fn pause(mpi: &Engine, runtime: &Runtime, last: User) {
    // No meeting of all ranks has seen these sends through.
    runtime.wait_until(|| last == User::World || !mpi.requests.any_abandoned_send());
    runtime.pause();
    // Another thread may have begun a session during those waits.
    if mpi.lifetime.users.get() > 0 {
        return runtime.resume();
    }
    LEAVES_AT_EXIT.store(std::process::id(), SeqCst);
    if !HAS_EXIT_HANDLER.swap(true, SeqCst) {
        // SAFETY: this library is never unloaded. If the process is exiting already, the C library
        // still runs the handler.
        unsafe { libc::atexit(at_exit) };
    }
}

fn leave(mpi: &Engine, close: impl FnOnce()) {
    mpi.lifetime.comms.take();
    mpi.requests.close();
    mpi.lifetime.latest.get().inspect(|runtime| mpi.diagnosis.note_leaving(runtime));
    close();
    mpi.dynamic.finish();
    Diagnosis::finish();
}

/// If MPI still runs, a later exit handler may end it. Failing that, the launcher reports the rank.
extern "C" fn at_exit() {
    HAS_EXIT_HANDLER.store(false, SeqCst);
    if LEAVES_AT_EXIT.swap(0, SeqCst) == std::process::id() {
        Engine::with(|mpi| {
            // SAFETY: MPI does not run, so nothing uses the components.
            mpi.lifetime.latest.get().inspect(|it| leave(mpi, || unsafe { it.finish_alone() }));
        });
    }
}
