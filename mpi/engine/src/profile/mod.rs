//! `mpiexec --profile`: where this rank's time goes, and who may be holding it up.
//!
//! While [`IS_ON`] is set, the bindings make each call through [`call`]. The recorder has a lock of its
//! own, which is never held while the engine's or Python's is taken.

mod arguments;
mod caller;
mod clock;
mod python;
mod recent;
mod recorder;
mod recording;
mod saving;
mod timeline;
mod trace;

pub use crate::diagnosis::Return;
pub use arguments::{Arguments, End};

use crate::request::Request;
use crate::{Comm, Engine, Handle, Result};
use recorder::Recorder;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use tutti_core::Runtime;
use tutti_core::mutex::{BiasedMutex, Guard};

pub static IS_ON: AtomicBool = AtomicBool::new(false);
/// From the start of the first job to `MPI_Finalize`.
static RECORDER: BiasedMutex<Option<Recorder>> = BiasedMutex::new(None);

pub struct Function {
    pub name: &'static str,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It carries out what its arguments say, or starts that.
    Operation,
    /// It makes a persistent request.
    Preparation,
    Start,
    /// It completes all its requests.
    Wait,
    WaitForSome,
    /// It returns at once, and programs call it in a loop.
    Poll,
    /// It is collective, and frees its object.
    Release,
    Finalize,
}

/// The program's requests: those that a call is given, or the one that it makes.
pub struct Requests<G> {
    pub count: usize,
    pub are_made: bool,
    pub get: G,
}

#[inline(always)]
fn recorder() -> Option<Guard<Recorder>> {
    RECORDER.lock()?.transpose()
}

/// Runs `body`, which is the program's call of `function` and returns its error code. The arguments are
/// made anew for each use, since a copy would stall on the narrow stores that had made them.
///
/// # Safety
/// `from` is of that call, on this thread.
#[inline(always)]
pub unsafe fn call(
    function: &'static Function,
    from: Return,
    (arguments, requests): (
        impl Fn() -> Arguments,
        Requests<impl Fn(usize) -> Handle<Request> + Copy>,
    ),
    body: impl FnOnce() -> i32,
) -> i32 {
    // SAFETY: the caller's promise.
    let found = IS_ON.load(Relaxed).then(|| unsafe { caller::find_site(function, from) });
    let code = match found.flatten() {
        Some((recorder, site)) => {
            recording::record(recorder, (function, site), arguments, requests, body)
        }
        None => body(),
    };
    if function.role == Role::Finalize && code == 0 {
        saving::finish();
    }
    code
}

/// For a process that has just joined its first job.
pub(crate) fn start(runtime: &Runtime) {
    if let Some(folder) = saving::folder(runtime)
        && let Some(mut recorder) = RECORDER.lock()
    {
        *recorder = Some(Recorder::new(runtime, &folder));
        IS_ON.store(true, Relaxed);
        saving::begin();
    }
}

/// Collective, in `MPI_Init`. The time until its end is left out of the profile.
pub(crate) fn align_clocks(world: &Comm) -> Result<()> {
    if IS_ON.load(Relaxed) {
        let offset = clock::offset_from_rank_0(world)?;
        recorder().into_iter().for_each(|mut recorder| recorder.restart_clock(offset));
    }
    Ok(())
}

/// For `MPI_Finalize`, which otherwise is the profile's last call.
pub(crate) fn finish_if_off() {
    if !IS_ON.load(Relaxed) {
        saving::finish();
    }
}

/// `MPI_Pcontrol`. Level 0 turns the profile off, 2 saves it, and any other turns it on.
pub fn control(_: &Engine, level: i32) -> Result<()> {
    match (level, recorder()) {
        (_, None) => {}
        (2, Some(recorder)) => {
            drop(recorder);
            saving::save();
        }
        (_, Some(mut recorder)) => {
            recorder.switch(level != 0);
            IS_ON.store(level != 0, Relaxed);
        }
    }
    Ok(())
}
