//! Reading ahead and writing behind, through pinned chunks.
//!
//! A component asks for a buffer's bytes in pieces that suit its wire. The device copies whole chunks,
//! and the next one while the component is busy with this one. Reads see all earlier writes.

use crate::chunk::Chunk;
use crate::copies::{Way, plan};
use crate::{Place, Result, strided};
use std::ops::Range;
use tutti_abi::Source;
use tutti_abi::accelerator::Copy2D;
use tutti_abi::raw::Buffer;

/// Most chunks that one buffer holds for reading, and for writing.
const MOST_PIECES: usize = 8;

pub(crate) struct Pipeline {
    pub place: Place,
    /// With the device's addresses.
    pub data: Buffer,
    /// Oldest first.
    reads: Vec<Piece>,
    writes: Vec<Piece>,
    /// How much a read fetches at least. It shrinks when what was fetched goes unused.
    pub ahead: usize,
}

/// Packed bytes in a chunk.
struct Piece {
    chunk: Chunk,
    range: Range<usize>,
    /// Of a read: how many were asked for. Of a write: how many are on their way.
    used: usize,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

impl Pipeline {
    pub fn new(place: Place, data: Buffer) -> Self {
        let ahead = place.device.settings.chunk;
        Self { place, data, reads: Vec::new(), writes: Vec::new(), ahead }
    }

    pub fn plan(&self, range: Range<usize>, packed: *mut u8, way: Way) -> Vec<Copy2D> {
        // SAFETY: listing runs follows no address.
        let part = unsafe { Source::from_raw(self.data) }.slice(range.start, range.len());
        let start = part.raw().offset;
        if self.place.is_whole
            && part.address().is_none()
            && let Some(strides) = part.strides()
            && let Some(copies) = strided::packing(&strides, start..start + part.len(), packed)
        {
            return way.of(copies);
        }
        plan(part.runs().expect("a datatype lists its runs"), packed, way, self.place.is_whole)
    }

    fn start(&self, piece: &mut Piece, way: Way, waits: bool) -> Result<()> {
        let copies = self.plan(piece.range.clone(), piece.chunk.address(), way);
        // SAFETY: the program keeps its buffer until the pipeline has been emptied.
        unsafe { piece.chunk.queue(&copies, self.place.kernels_for(&copies, false), waits) }
    }

    /// Returns the index of the read that has `offset`. If none has, it fetches `len` bytes or so.
    pub fn fetch(&mut self, offset: usize, len: usize, waits: bool) -> Result<usize> {
        if let Some(index) = self.reads.iter().position(|it| it.range.contains(&offset)) {
            return Ok(index);
        }
        let range = offset..self.data.len.min(offset + len.min(self.place.device.settings.chunk));
        self.finish_writes(&range)?;
        if self.reads.len() == MOST_PIECES {
            self.forget_read(0);
        }
        let mut piece = Piece { chunk: Chunk::take(&self.place.device)?, range, used: 0 };
        self.start(&mut piece, Way::Pack, waits)?;
        self.reads.push(piece);
        Ok(self.reads.len() - 1)
    }

    fn forget_read(&mut self, index: usize) {
        let Piece { range, used, .. } = self.reads.remove(index);
        if used < range.len() / 2 {
            self.ahead /= 2;
        }
    }

    pub fn read(&mut self, mut offset: usize, mut room: &mut [u8]) -> Result<()> {
        let chunk = self.place.device.settings.chunk;
        while !room.is_empty() {
            let spares = self.place.device.spare_chunks();
            let ahead = if spares > 0 { self.ahead } else { 0 };
            let index = self.fetch(offset, room.len().max(ahead), true)?;
            let mut piece = self.reads.remove(index);
            let end = piece.range.end;
            if piece.used == 0 && spares > 1 && end < self.data.len && piece.range.len() == chunk {
                let beyond = (offset + room.len()).saturating_sub(end);
                if beyond > 0 || ahead == chunk {
                    self.fetch(end, beyond.max(ahead), false)?;
                }
            }
            piece.chunk.wait()?;
            let part = room.split_off_mut(..room.len().min(end - offset)).expect("it is no longer");
            let from = piece.chunk.address().wrapping_add(offset - piece.range.start);
            // SAFETY: the chunk is idle, and has those bytes.
            unsafe { tutti_abi::copy_bytes(from, part.as_mut_ptr(), part.len()) };
            (offset, piece.used) = (offset + part.len(), piece.used + part.len());
            if offset < end && self.reads.len() < MOST_PIECES {
                self.reads.push(piece);
            }
        }
        self.yield_chunks()
    }

    pub fn write(&mut self, mut offset: usize, mut bytes: &[u8]) -> Result<()> {
        self.vacate(offset..offset + bytes.len())?;
        let chunk = self.place.device.settings.chunk;
        while !bytes.is_empty() {
            let is_open = |it: &Piece| it.used == 0 && it.range.end == offset;
            let mut piece = match self.writes.iter().position(is_open) {
                Some(index) => self.writes.remove(index),
                None => self.begin_write(offset)?,
            };
            let len = bytes.len().min(chunk - piece.range.len());
            let to = piece.chunk.address().wrapping_add(piece.range.len());
            // SAFETY: the chunk is idle, and has room.
            unsafe { tutti_abi::copy_bytes(bytes.as_ptr(), to, len) };
            (offset, bytes) = (offset + len, &bytes[len..]);
            piece.range.end = offset;
            if piece.range.len() == chunk || offset == self.data.len {
                piece.used = piece.range.len();
                self.start(&mut piece, Way::Unpack, false)?;
            }
            self.writes.push(piece);
        }
        self.yield_chunks()
    }

    /// One chunk on its way keeps the device busy while the next fills, so older ones are used again.
    fn begin_write(&mut self, offset: usize) -> Result<Piece> {
        let mut started = (0..self.writes.len()).filter(|&index| self.writes[index].used > 0);
        let oldest = started.next().filter(|_| started.next().is_some());
        let is_cramped = self.writes.len() == MOST_PIECES || self.place.device.spare_chunks() <= 0;
        if let Some(index) = oldest.or((is_cramped && !self.writes.is_empty()).then_some(0)) {
            self.finish_write(index)?;
        }
        Ok(Piece { chunk: Chunk::take(&self.place.device)?, range: offset..offset, used: 0 })
    }

    fn finish_write(&mut self, index: usize) -> Result<()> {
        let mut piece = self.writes.remove(index);
        if piece.used == 0 { self.start(&mut piece, Way::Unpack, true) } else { piece.chunk.wait() }
    }

    /// Returns once the device has all that was written to `range`.
    pub fn finish_writes(&mut self, range: &Range<usize>) -> Result<()> {
        while let Some(index) = self.writes.iter().position(|it| overlap(&it.range, range)) {
            self.finish_write(index)?;
        }
        Ok(())
    }

    /// Leaves no chunk with any of `range`.
    pub fn vacate(&mut self, range: Range<usize>) -> Result<()> {
        while let Some(index) = self.reads.iter().position(|it| overlap(&it.range, &range)) {
            self.forget_read(index);
        }
        self.finish_writes(&range)
    }

    /// Leaves no chunk at all, even after a failure.
    pub fn empty(&mut self) -> Result<()> {
        self.vacate(0..self.data.len).inspect_err(|_| self.writes.clear())
    }

    /// However many messages are under way, they hold a bounded number of chunks between calls.
    pub fn yield_chunks(&mut self) -> Result<()> {
        if self.place.device.spare_chunks() < 0 { self.empty() } else { Ok(()) }
    }
}
