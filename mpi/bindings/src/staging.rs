//! The one entry that is not MPI's. Tutti's Fortran library uses it for array sections.

use crate::abi::facts;
use crate::enter::enter;
use crate::output::InOut;
use std::ffi::c_int;
use tutti_engine::{Subject, request};

/// Replaces `request` by one that calls `hook` with `state` and the number of each
/// [`request::Step`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tutti_stage_request(
    request: *mut facts::Request,
    hook: extern "C" fn(*mut u8, c_int),
    state: *mut u8,
) -> c_int {
    enter("a call with an array section", Subject::NONE, &mut |mpi| {
        // SAFETY: the caller passes a place that has a request.
        let mut handle = unsafe { InOut::new(request, "request") }?;
        request::stage(mpi, &mut handle.value, Box::new(move |step| hook(state, step as c_int)))
    })
}
