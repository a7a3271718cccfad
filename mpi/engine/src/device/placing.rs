//! Finding out whose memory a buffer is, and giving it the layout for that.

use super::failure;
use crate::datatype::Data;
use crate::{Engine, Result, Subject, fail};
use std::sync::Arc;
use tutti_abi::Source;
use tutti_abi::raw::{Buffer, Strides};
use tutti_datatype::Datatype;
use tutti_device::{Place, Staged, is_readable};

/// So many equal steps are no accident of the allocator's.
const STEPS_OF_AN_ARRAY: usize = 64;

/// `None` for the host's memory. `name` is the argument's, and `subject` is what the call is made on.
pub(crate) fn place_of(
    mpi: &Engine,
    address: *mut u8,
    name: &'static str,
    subject: Subject,
) -> Result<Option<Place>> {
    let drivers = mpi.devices.drivers(mpi)?;
    if drivers.is_empty() || is_asserted_to_be_on_host(mpi, subject) {
        return Ok(None);
    }
    let mut obstacle = None;
    for driver in drivers {
        match driver.accelerator.as_ref().map(|it| it.locate(address)) {
            Ok(Ok(None)) => {}
            Ok(Ok(place)) => return Ok(place),
            Ok(Err(why)) => obstacle = Some(failure(why)),
            Err(why) if !is_readable(address) => {
                let text = "is not memory that the CPU can read. If it is a GPU's:";
                obstacle = Some(fail!(ERR_BUFFER, "{name} {text} {why}"))
            }
            Err(_) => {}
        }
    }
    // A program whose kernel has crashed must still be able to tell the other ranks.
    obstacle.filter(|_| !is_readable(address)).map_or(Ok(None), Err)
}

fn is_asserted_to_be_on_host(mpi: &Engine, subject: Subject) -> bool {
    let asserted = match subject {
        Subject::Comm(comm) => mpi.comms.peek(comm, |it| it.hints.memory.is_host_only()),
        Subject::Window(window) => {
            mpi.windows.peek(window, |it| it.comm.hints.memory.is_host_only())
        }
        Subject::File(file) => mpi.files.peek(file, |it| it.comm.hints.memory.is_host_only()),
        _ => None,
    };
    asserted == Some(true)
}

/// Two arrays of one shape look like a loop too, whose step is the longest.
fn is_an_array(strides: Strides) -> bool {
    let widest = strides.loops[..strides.depth].iter().max_by_key(|it| it.step.unsigned_abs());
    widest.is_some_and(|it| it.count > STEPS_OF_AN_ARRAY)
}

impl Data {
    /// [`place_of`] its first byte. With `MPI_BOTTOM`, each of its parts may be anywhere.
    pub(crate) fn place(
        &self,
        mpi: &Engine,
        (is_from_bottom, name): (bool, &'static str),
        subject: Subject,
    ) -> Result<Option<Place>> {
        if self.buffer.len == 0 || mpi.devices.drivers(mpi)?.is_empty() {
            return Ok(None);
        }
        let source: Source<'_> = self.source();
        let runs = |bytes| source.slice(0, bytes).runs().into_iter().flatten();
        let is_whole = !is_from_bottom
            || source.address().is_some()
            || source.strides().is_some_and(is_an_array);
        let mut last_page = None;
        for run in runs(if is_whole { 1 } else { source.len() }) {
            let page = Some(run.address.addr() >> 12);
            if std::mem::replace(&mut last_page, page) != page
                && let Some(mut place) = place_of(mpi, run.address, name, subject)?
            {
                place.is_whole = is_whole;
                return Ok(Some(place));
            }
        }
        Ok(None)
    }
}

/// The data of `buffer`, which is made of `datatype` and lies at `place`.
///
/// # Safety
/// The memory can be used for as long as the result is.
pub(crate) unsafe fn stage(place: Place, buffer: Buffer, datatype: &Arc<Datatype>) -> Data {
    // SAFETY: the caller's promise, and the buffer's layout lives in the type that keeps the result.
    let staged = unsafe { Staged::new(place, buffer) };
    Data { buffer: staged.buffer(), stride: 0, datatype: Some(Datatype::keeping(datatype, staged)) }
}

/// [`stage`] for the blocks of one argument. Those that follow one another share a layout, so that the
/// device copies them together.
///
/// # Safety
/// As for that. Each block has its datatype, unless it is empty.
pub(crate) unsafe fn stage_blocks(place: &Place, blocks: &mut [Data]) {
    let follows = |before: &&mut Data, next: &&mut Data| {
        let (Buffer { base, len, layout, .. }, next) = (before.buffer, next.buffer);
        let step = if layout.is_null() { len as isize } else { before.stride };
        (next.layout, next.base) == (layout, base.wrapping_offset(step))
    };
    let mut blocks = Vec::from_iter(blocks.iter_mut().filter(|it| it.buffer.len > 0));
    for row in blocks.chunk_by_mut(follows) {
        let all = Buffer { len: row.iter().map(|it| it.buffer.len).sum(), ..row[0].buffer };
        // SAFETY: the caller's promise.
        let all =
            unsafe { stage(place.clone(), all, row[0].datatype.as_ref().expect("it has one")) };
        row.iter_mut().fold(0, |offset, block| {
            block.buffer = all.buffer.part(offset, block.buffer.len);
            block.datatype.clone_from(&all.datatype);
            offset + block.buffer.len
        });
    }
}
