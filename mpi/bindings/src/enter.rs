//! What surrounds every call: the lock, the error handler, and a net for panics.

use crate::abi::{Family, RequestArray, facts, facts::Code};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tutti_engine::channel::{self, Scope};
use tutti_engine::{Engine, Result, Subject, constants, errhandler, error_code};

/// Runs `body` as the MPI function `call`, whose errors go to the handler of `subject`.
#[inline(always)]
pub fn enter_inline(
    call: &'static str,
    subject: Subject,
    body: impl FnOnce(&Engine) -> Result<()>,
) -> c_int {
    catching(
        call,
        #[inline(always)]
        || {
            Engine::with(
                #[inline(always)]
                |mpi| conclude(mpi, call, subject, body(mpi)),
            )
        },
    )
}

/// [`enter_inline`] for a call that holds only the channel that is `needed`.
///
/// # Safety
/// As for [`Engine::with_channel`].
#[inline(always)]
pub unsafe fn enter_channel_inline(
    call: &'static str,
    subject: Subject,
    needed: impl Fn(&Engine, usize) -> Scope,
    body: impl FnOnce(&Engine) -> Result<()>,
) -> c_int {
    catching(
        call,
        // SAFETY: the caller's promise, and raising an error takes all channels.
        #[inline(always)]
        || unsafe {
            Engine::with_channel(
                needed,
                #[inline(always)]
                |mpi| conclude(mpi, call, subject, body(mpi)),
            )
        },
    )
}

/// [`enter_channel_inline`], shared by the calls whose speed matters less.
///
/// # Safety
/// As for that.
#[inline(never)]
pub unsafe fn enter_channel(
    call: &'static str,
    subject: Subject,
    needed: &dyn Fn(&Engine, usize) -> Scope,
    body: &mut dyn FnMut(&Engine) -> Result<()>,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { enter_channel_inline(call, subject, needed, body) }
}

/// # Safety
/// As for [`RequestArray::new`].
pub unsafe fn channel_of_requests(
    mpi: &Engine,
    held: usize,
    count: c_int,
    first: *mut facts::Request,
) -> Scope {
    let count = count.max(0) as usize;
    // SAFETY: the caller's promise.
    let requests = unsafe { RequestArray::new(first, count, "") };
    requests.map_or(Scope::All, |requests| channel::of_requests(mpi, held, count, requests))
}

#[inline(always)]
pub fn catching(call: &'static str, attempt: impl FnOnce() -> c_int) -> c_int {
    catch_unwind(AssertUnwindSafe(attempt)).unwrap_or_else(|_| errhandler::panicked(call))
}

#[inline(always)]
fn conclude(mpi: &Engine, call: &'static str, subject: Subject, result: Result<()>) -> c_int {
    match result {
        Ok(()) => constants::SUCCESS,
        Err(error) => Code::to_c(errhandler::raise(mpi, call, subject, error)),
    }
}

/// [`enter_inline`], shared by all the calls whose speed does not matter.
#[inline(never)]
pub fn enter(
    call: &'static str,
    subject: Subject,
    body: &mut dyn FnMut(&Engine) -> Result<()>,
) -> c_int {
    enter_inline(call, subject, body)
}

/// [`enter`] for the tool interface, which returns its errors, of classes of its own.
#[inline(never)]
pub fn enter_tool(
    call: &'static str,
    subject: Subject,
    body: &mut dyn FnMut(&Engine) -> Result<()>,
) -> c_int {
    let mut code = constants::SUCCESS;
    enter(call, subject, &mut |mpi| {
        code = body(mpi).map_or_else(|error| error_code::remember(mpi, call, &error), |()| code);
        Ok(())
    });
    let is_of_mpi = (1..constants::T_ERR_CANNOT_INIT).contains(&code);
    Code::to_c(if is_of_mpi { constants::T_ERR_INVALID } else { code })
}
