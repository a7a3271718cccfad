//! What an aggregator reads or writes in one round: all ranks' runs, joined into long stretches.

use super::Direction;
use super::independent::LONGEST_GAP;
use super::pages::Pages;
use super::storage::Storage;
use super::view::Run;
use crate::{Result, fail};
use std::ops::Range;

pub(super) struct Stretches {
    /// In order.
    stretches: Vec<Run>,
    pub pages: Pages,
}

impl Stretches {
    pub fn new(pages: Pages) -> Self {
        Self { stretches: Vec::new(), pages }
    }

    /// Each rank's copy has the bytes of its `wanted` runs.
    pub fn assemble(&mut self, wanted: &[Vec<Run>], copies: &[Vec<u8>]) -> Result<()> {
        let span = self.join(wanted, 0);
        let room = self.pages.room_for(span.clone())?;
        for (runs, copy) in wanted.iter().zip(copies) {
            let mut rest = copy.as_slice();
            for run in runs {
                let piece = rest.split_off(..run.len).expect("the copy has all its runs");
                room[run.within(span.start)].copy_from_slice(piece);
            }
        }
        Ok(())
    }

    /// Writes what was last assembled.
    pub fn write(&mut self, storage: &Storage) -> Result<()> {
        let span = self.span();
        let room = self.pages.room_for(span.clone())?;
        let write = |run: &Run| storage.write(&room[run.within(span.start)], run.offset);
        let write_all = || self.stretches.iter().try_for_each(write);
        storage.coherently(|| span.clone(), Direction::Write, write_all)
    }

    /// Reads the runs that are `wanted`.
    pub fn read(&mut self, storage: &Storage, wanted: &[Vec<Run>]) -> Result<()> {
        let span = self.join(wanted, LONGEST_GAP);
        let room = self.pages.room_for(span.clone())?;
        let read = |run: &Run| match storage.read(&mut room[run.within(span.start)], run.offset)? {
            read if read == run.len => Ok(()),
            read => {
                let end = run.offset + read as i64;
                Err(fail!(ERR_IO, "the file shrank to {end} bytes while it was being read"))
            }
        };
        let read_all = || self.stretches.iter().try_for_each(read);
        storage.coherently(|| span.clone(), Direction::Read, read_all)
    }

    /// Fills each rank's copy with the bytes of its `wanted` runs, which were last read.
    pub fn copy_out(&mut self, wanted: &[Vec<Run>], copies: &mut [Vec<u8>]) -> Result<()> {
        let span = self.span();
        let room = self.pages.room_for(span.clone())?;
        for (runs, copy) in wanted.iter().zip(copies) {
            copy.clear();
            runs.iter().for_each(|run| copy.extend_from_slice(&room[run.within(span.start)]));
        }
        Ok(())
    }

    /// Joins runs across gaps of up to `gap` bytes, and returns their span.
    fn join(&mut self, wanted: &[Vec<Run>], gap: i64) -> Range<i64> {
        self.stretches.clear();
        self.stretches.extend(wanted.iter().flatten());
        self.stretches.sort_by_key(|run| run.offset);
        self.stretches.dedup_by(|next, last| {
            let joins = next.offset - last.end() <= gap;
            if joins {
                last.len = last.len.max((next.end() - last.offset) as usize);
            }
            joins
        });
        self.span()
    }

    fn span(&self) -> Range<i64> {
        let ends = self.stretches.first().zip(self.stretches.last());
        ends.map_or(0..0, |(first, last)| first.offset..last.end())
    }
}
