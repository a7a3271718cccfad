//! Transfers that one rank makes by itself.
//!
//! A write costs a system call for each run, since writing the gaps back could undo another rank's
//! write. A read is sieved: runs that lie close together are read at once, gaps and all.

use super::resize_copy;
use super::storage::Storage;
use super::view::{Run, Runs};
use crate::Result;
use std::slice;
use tutti_abi::{Source, Target};

/// Skipping a longer gap saves more than the next system call costs.
pub(super) const LONGEST_GAP: i64 = 32 << 10;

/// Bounds the list of the runs that one read serves.
const MOST_RUNS: usize = 1 << 16;

/// `most` bounds the working copy.
pub(super) fn write(
    storage: &Storage,
    runs: Runs<'_>,
    data: Source<'_>,
    most: usize,
) -> Result<()> {
    let (mut done, mut copy) = (0, Vec::new());
    for run in runs {
        let data = data.slice(done, run.len);
        done += run.len;
        if let Some(address) = data.address() {
            // SAFETY: a source that has an address is that many readable bytes.
            storage.write(unsafe { slice::from_raw_parts(address, run.len) }, run.offset)?;
            continue;
        }
        for start in (0..run.len).step_by(most) {
            let piece = data.slice(start, most.min(run.len - start));
            resize_copy(&mut copy, piece.len())?;
            Target::from(copy.as_mut_slice()).copy_from(piece);
            storage.write(&copy, run.offset + start as i64)?;
        }
    }
    Ok(())
}

/// Returns how much of `room` was filled before the file ended. `most` bounds the working copy.
pub(super) fn read(
    storage: &Storage,
    mut runs: Runs<'_>,
    room: Target<'_>,
    most: usize,
) -> Result<usize> {
    let (mut done, mut sieve, mut batch) = (0, Vec::new(), Vec::<Run>::new());
    while let Some(origin) = runs.offset() {
        let (limit, mut end) = (origin.saturating_add(most as i64), origin);
        batch.clear();
        while batch.len() < MOST_RUNS
            && runs.offset().is_some_and(|next| next >= origin && next - end <= LONGEST_GAP)
            && let Some(run) = runs.next_before(limit)
        {
            end = end.max(run.end());
            batch.push(run);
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
        resize_copy(&mut sieve, (end - origin) as usize)?;
        let read = storage.read(&mut sieve, origin)?;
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
