//! What surrounds every call: the lock, the error handler, and a net for panics.

use crate::abi::{Family, facts::Code};
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tutti_engine::{Engine, Result, Subject, constants, errhandler, error_code};

/// Runs `body` as the MPI function `call`, whose errors go to the handler of `subject`.
#[inline(always)]
pub fn enter_inline(
    call: &'static str,
    subject: Subject,
    body: impl FnOnce(&Engine) -> Result<()>,
) -> c_int {
    let attempt = AssertUnwindSafe(
        #[inline(always)]
        || {
            Engine::with(
                #[inline(always)]
                |mpi| match body(mpi) {
                    Ok(()) => constants::SUCCESS,
                    Err(error) => Code::to_c(errhandler::raise(mpi, call, subject, error)),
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
