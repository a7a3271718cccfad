//! The jobs that this process has spawned. Each is an `mpiexec`, which a thread looks after.
//!
//! The failure of one that is still connected ends this job too. Otherwise this process lingers at
//! its exit until they have ended, and has their status, so that any launcher waits for them.

use super::port::Port;
use rustix::process::{Pid, Signal, getppid, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use tutti_abi::Peer;
use tutti_core::lock;
use tutti_launch_protocol::Link;
use tutti_launch_protocol::spawn::{FLAG, Order, Report};

static WATCHERS: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());
/// Of the first job that failed after it had disconnected.
static STATUS: AtomicU8 = AtomicU8::new(0);
/// The process that is to wait for them, as a child that it forks is not.
static AWAITER: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Default)]
pub struct Offspring(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    launcher: Option<Pid>,
    /// Its processes, once the spawn has succeeded.
    peers: Option<Vec<Peer>>,
    /// Its status and the cause, once it has ended.
    ending: Option<(u8, String)>,
}

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Offspring {
    /// `port` is shut when the job ends, so that nobody waits there in vain.
    pub fn start(
        order: &Order,
        memory: Option<BorrowedFd<'_>>,
        port: Arc<Port>,
    ) -> io::Result<Self> {
        let ((link, theirs), job) = (Link::pair()?, Self::default());
        link.send(order, memory)?;
        let (watched, port) = (job.clone(), Arc::downgrade(&port));
        let watcher = tutti_core::spawn_thread(move || {
            let ending = watched.run(&link, theirs);
            let ending = ending.unwrap_or_else(|why| (1, format!("cannot start mpiexec: {why}")));
            let _held = lock::enter();
            locked(&watched.0).ending = Some(ending);
            port.upgrade().inspect(|port| port.shut());
            watched.pass_on_failure();
        });
        let mut watchers = locked(&WATCHERS);
        watchers.retain(|watcher| !watcher.is_finished());
        watchers.push(watcher.map_err(io::Error::other)?);
        Ok(job)
    }

    /// The launcher ends with the thread that started it, and so with this process.
    fn run(&self, link: &Link, theirs: OwnedFd) -> io::Result<(u8, String)> {
        unbind();
        let mpiexec = tutti_core::installation().join("bin/mpiexec");
        let mut launcher = Command::new(mpiexec).arg(FLAG).stdin(theirs).spawn()?;
        locked(&self.0).launcher = Some(Pid::from_child(&launcher));
        let (mut status, mut cause) = (1, None);
        while let Ok((report, _)) = link.receive() {
            match report {
                Report::Cause(text) => _ = cause.get_or_insert(text),
                Report::Status(last) => status = last,
            }
        }
        locked(&self.0).launcher = None;
        // The program may have reaped it already.
        let _ = launcher.wait();
        let plain = if status == 0 { "it ended without calling MPI_Init" } else { "it was killed" };
        let cause = cause.as_deref().unwrap_or(plain).trim();
        Ok((status, cause.strip_prefix("mpiexec: ").unwrap_or(cause).to_owned()))
    }

    pub fn why_ended(&self) -> Option<String> {
        locked(&self.0).ending.as_ref().map(|(_, cause)| format!("the job did not start: {cause}"))
    }

    pub fn adopt(&self, peers: Vec<Peer>) {
        locked(&self.0).peers = Some(peers);
        self.pass_on_failure();
    }

    /// Ends a job that could not be met.
    pub fn disown(&self) {
        locked(&self.0).launcher.map(|launcher| kill_process(launcher, Signal::TERM));
    }

    fn pass_on_failure(&self) {
        let State { peers: Some(peers), ending: Some((status @ 1.., cause)), .. } =
            &*locked(&self.0)
        else {
            return;
        };
        let message = format!("a job that it spawned has failed: {cause}");
        let connected =
            crate::Engine::with(|mpi| mpi.lifetime.latest_runtime().map(|it| it.visitors()))
                .unwrap_or_default();
        if AWAITER.load(SeqCst) == 0 && peers.iter().any(|peer| connected.contains(peer)) {
            tutti_core::abort((*status).into(), &message);
        }
        tutti_core::warn(&message);
        let _ = STATUS.compare_exchange(0, *status, SeqCst, SeqCst);
    }
}

/// Lets this thread, and so the job that it starts, use the cores of this rank's launcher.
fn unbind() {
    if let (Ok(mut all), Ok(launcher)) = (sched_getaffinity(None), sched_getaffinity(getppid())) {
        (0..CpuSet::MAX_CPU).filter(|&cpu| launcher.is_set(cpu)).for_each(|cpu| all.set(cpu));
        let _ = sched_setaffinity(None, &all);
    }
}

/// Not before `MPI_Finalize`: a process that exits sooner takes its offspring with it.
pub fn await_at_exit() {
    extern "C" fn wait() {
        if AWAITER.load(SeqCst) == std::process::id() {
            let watchers = std::mem::take(&mut *locked(&WATCHERS));
            watchers.into_iter().for_each(|watcher| drop(watcher.join()));
            if STATUS.load(SeqCst) != 0 {
                tutti_core::exit(STATUS.load(SeqCst).into());
            }
        }
    }
    if !locked(&WATCHERS).is_empty() || STATUS.load(SeqCst) != 0 {
        AWAITER.store(std::process::id(), SeqCst);
        // SAFETY: the handler lasts as long as this library, whose unloading runs it.
        unsafe { libc::atexit(wait) };
    }
}
