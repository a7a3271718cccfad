//! Buffers in a GPU's memory. Such a buffer gets a [`Staged`] layout, and goes the way of a scattered one.
//! The call that completes its operation must [`settle`] it.

mod drivers;
mod kinds;
mod placing;

pub(crate) use drivers::Devices;
pub use kinds::is_supported;
pub(crate) use kinds::{Asserted, report_kinds};
pub(crate) use placing::{place_of, stage, stage_blocks};

use crate::{Engine, Error, Result, Subject, fail};
use tutti_abi::raw::Buffer;
pub use tutti_abi::raw::Run;
use tutti_device::{Staged, Way};

pub(crate) fn failure(why: String) -> Error {
    fail!(ERR_OTHER, "{why}")
}

/// The layout of a checked region that is on a device. Whoever has such a buffer keeps its datatype.
#[inline(always)]
pub(crate) fn staged(buffer: &Buffer) -> Option<&Staged> {
    // SAFETY: only `stage` gives a buffer a kind of memory.
    unsafe { Staged::of(buffer) }
}

/// Returns once the device has what was written to the buffer, or with the failure of any copy.
#[inline]
pub(crate) fn settle(buffer: &Buffer) -> Result<()> {
    staged(buffer).map_or(Ok(()), |staged| staged.settle().map_err(failure))
}

/// Comes before a component is given the buffer to send.
#[inline]
pub(crate) fn begin_send(buffer: &Buffer) -> Result<()> {
    let Some(staged) = staged(buffer) else { return Ok(()) };
    staged.prime(buffer).map(|()| staged.read_for_peers()).map_err(failure)
}

/// For the Fortran library, which copies array sections itself.
pub fn is_on_device(mpi: &Engine, address: *mut u8) -> Result<bool> {
    // Before MPI_Init, the call itself will say what is wrong.
    let is_worth_asking = mpi.devices.are_possible() && mpi.require_running().is_ok();
    Ok(is_worth_asking && place_of(mpi, address, "the array section", Subject::NONE)?.is_some())
}

/// Copies between runs of one array, which [is on a device](is_on_device), and their packed form. A
/// failure ends the job, since the call is past returning it.
///
/// # Safety
/// The runs can be read, and written if it `stores`.
pub unsafe fn copy_runs(mpi: &Engine, runs: &[Run], packed: &mut [u8], stores: bool) {
    let Some(first) = runs.first() else { return };
    let copied =
        place_of(mpi, first.address, "the array section", Subject::NONE).and_then(|place| {
            let place = place.ok_or_else(|| fail!(ERR_BUFFER, "its memory has been freed"))?;
            // SAFETY: the caller's promise.
            unsafe { place.copy(runs, packed, if stores { Way::Unpack } else { Way::Pack }) }
                .map_err(failure)
        });
    if let Err(error) = copied {
        tutti_core::abort(
            error.code(),
            &format!("cannot copy an array section: {}", error.message()),
        );
    }
}
