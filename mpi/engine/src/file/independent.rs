//! Transfers that one rank makes by itself.
//!
//! No write touches the gaps between its runs, since that could undo another's write. Close runs of a
//! local file go through a [mapping](super::mapped), and all others cost a system call each. A read is
//! sieved: runs that lie close together are read at once, gaps and all.

use super::filesystem::FileSystem;
use super::mapped::{self, PART_BYTES};
use super::pages::Pages;
use super::resize_copy;
use super::storage::Storage;
use super::view::{Run, Runs};
use crate::Result;
use std::slice;
use tutti_abi::{Source, Target};

/// Skipping a longer gap saves more than the next system call costs.
pub(super) const LONGEST_GAP: i64 = 32 << 10;
/// So much of a local file is sieved at once, which then stays in the processor's cache.
const LOCAL_SIEVE_BYTES: i64 = 256 << 10;

/// Bounds the list of the runs that one read serves.
const MOST_RUNS: usize = 1 << 16;

/// Mapping a page costs as much as a system call, so it pays for runs that start at most so far apart,
/// and for at least so many.
const WIDEST_SPACING: i64 = 2 << 10;
const FEWEST_MAPPED: usize = 16;

/// `most` bounds the working copy.
pub(super) fn write(
    storage: &Storage,
    mut runs: Runs<'_>,
    data: Source<'_>,
    most: usize,
) -> Result<()> {
    let (mut done, mut copy, mut batch) = (0, Vec::new(), Vec::new());
    while let Some(first) = runs.next() {
        batch.clear();
        batch.push(first);
        if storage.can_be_mapped() {
            add_close_runs(&mut batch, &mut runs, most);
        }
        let all = data.slice(done, batch.iter().map(|run| run.len).sum());
        if batch.len() >= FEWEST_MAPPED && storage.write_runs(&batch, packed(all, &mut copy)?)? {
            done += all.len();
            continue;
        }
        for run in &batch {
            let whole = data.slice(done, run.len);
            let most = if whole.address().is_some() { run.len } else { most };
            for start in (0..run.len).step_by(most) {
                let piece = whole.slice(start, most.min(run.len - start));
                storage.write(packed(piece, &mut copy)?, run.offset + start as i64)?;
            }
            done += run.len;
        }
    }
    Ok(())
}

/// Adds to a batch of one run those that can be written through the same mapping, within `most` bytes.
fn add_close_runs(batch: &mut Vec<Run>, runs: &mut Runs<'_>, most: usize) {
    let mut last = batch[0];
    let to_end_of_part = PART_BYTES - last.offset % PART_BYTES;
    let limit = last.offset.saturating_add(to_end_of_part.min(most as i64));
    let is_close =
        |last: Run, next: i64| next >= last.end() && next - last.offset <= WIDEST_SPACING;
    while batch.len() < mapped::MOST_RUNS && runs.offset().is_some_and(|next| is_close(last, next))
    {
        if !runs.add_evenly_spaced(batch, mapped::MOST_RUNS, WIDEST_SPACING, limit) {
            let Some(run) = runs.next_before(limit) else { break };
            batch.push(run);
        }
        last = batch[batch.len() - 1];
    }
}

/// The bytes of `data` side by side, in `copy` unless they are so already.
fn packed<'a>(data: Source<'a>, copy: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    if let Some(address) = data.address() {
        // SAFETY: a source that has an address is that many readable bytes.
        return Ok(unsafe { slice::from_raw_parts(address, data.len()) });
    }
    resize_copy(copy, data.len())?;
    Target::from(copy.as_mut_slice()).copy_from(data);
    Ok(copy)
}

/// Returns how much of `room` was filled before the file ended. `most` bounds the working copy.
pub(super) fn read(
    storage: &Storage,
    mut runs: Runs<'_>,
    room: Target<'_>,
    most: usize,
) -> Result<usize> {
    let (mut done, mut sieve, mut batch) = (0, Pages::default(), Vec::<Run>::new());
    let is_local = storage.system == FileSystem::Local;
    while let Some(origin) = runs.offset() {
        let (limit, mut end) = (origin.saturating_add(most as i64), origin);
        let enough = if is_local { origin.saturating_add(LOCAL_SIEVE_BYTES) } else { i64::MAX };
        batch.clear();
        while batch.len() < MOST_RUNS
            && runs.offset().is_some_and(|next| next >= origin && next - end <= LONGEST_GAP)
            && end < enough
        {
            if !runs.add_evenly_spaced(&mut batch, MOST_RUNS, LONGEST_GAP, enough.min(limit)) {
                let Some(run) = runs.next_before(limit) else { break };
                batch.push(run);
            }
            end = end.max(batch[batch.len() - 1].end());
        }
        if let [run] = batch[..]
            && let Some(address) = room.slice(done, run.len).address()
        {
            // SAFETY: a target that has an address is that many writable bytes.
            let room = unsafe { slice::from_raw_parts_mut(address, run.len) };
            let read = storage.read(room, origin)?;
            done += read;
            if read < run.len {
                break;
            }
            continue;
        }
        let sieve = sieve.room_for(origin..end)?;
        let read = storage.read(sieve, origin)?;
        for run in &batch {
            let wanted = run.within(origin);
            let found = &sieve[wanted.start.min(read)..wanted.end.min(read)];
            room.slice(done, found.len()).write(found);
            done += found.len();
            if found.len() < run.len {
                return Ok(done);
            }
        }
    }
    Ok(done)
}
