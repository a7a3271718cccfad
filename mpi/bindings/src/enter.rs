//! What surrounds every call: the lock, the error handler, and a net for panics.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tutti_engine::{Comm, Engine, Handle, Result, constants, errhandler, error_code, fail};

/// Runs `body` as the MPI function `call`, whose errors go to the handler of `subject`.
#[inline(always)]
pub fn enter_inline(
    call: &'static str,
    subject: Handle<Comm>,
    body: impl FnOnce(&Engine) -> Result<()>,
) -> c_int {
    let attempt = AssertUnwindSafe(
        #[inline(always)]
        || {
            Engine::with(
                #[inline(always)]
                |mpi| match body(mpi) {
                    Ok(()) => constants::SUCCESS,
                    Err(error) => errhandler::raise(mpi, call, subject, error),
                },
            )
        },
    );
    catch_unwind(attempt).unwrap_or_else(|_| errhandler::panicked(call))
}

/// [`enter_inline`], shared by all the calls whose speed does not matter.
#[inline(never)]
pub fn enter(
    call: &'static str,
    subject: Handle<Comm>,
    body: &mut dyn FnMut(&Engine) -> Result<()>,
) -> c_int {
    enter_inline(call, subject, body)
}

/// The body of a function that has no implementation.
#[inline(never)]
pub fn unsupported(call: &'static str, subject: Handle<Comm>) -> c_int {
    const WHY: &str = "this function is not implemented yet";
    if call.starts_with("MPI_T_") {
        // The tool interface never calls an error handler.
        let error = fail!(T_ERR_NOT_SUPPORTED, "{WHY}");
        return Engine::with(|mpi| error_code::remember(mpi, call, &error));
    }
    enter(call, subject, &mut |_| Err(fail!(ERR_UNSUPPORTED_OPERATION, "{WHY}")))
}
