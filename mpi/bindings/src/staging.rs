//! The entries that are not MPI's. Tutti's Fortran library uses them for array sections.

use crate::abi::facts;
use crate::enter::enter;
use crate::output::InOut;
use std::ffi::c_int;
use std::slice;
use tutti_engine::device::Run;
use tutti_engine::{Subject, device, request};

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

#[unsafe(no_mangle)]
extern "C" fn tutti_is_on_device(address: *mut u8) -> bool {
    let mut is_on_device = false;
    enter("a call with an array section", Subject::NONE, &mut |mpi| {
        device::is_on_device(mpi, address).map(|found| is_on_device = found)
    });
    is_on_device
}

/// As [`device::copy_runs`].
#[unsafe(no_mangle)]
unsafe extern "C" fn tutti_copy_runs(
    runs: *const Run,
    count: usize,
    packed: *mut u8,
    stores: bool,
) {
    enter("a call with an array section", Subject::NONE, &mut |mpi| {
        // SAFETY: the caller passes that many runs, and as many bytes as they have.
        unsafe {
            let runs = slice::from_raw_parts(runs, count);
            let packed = slice::from_raw_parts_mut(packed, runs.iter().map(|run| run.len).sum());
            device::copy_runs(mpi, runs, packed, stores);
        }
        Ok(())
    });
}
