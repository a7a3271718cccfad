//! What one connection has yet to write.

use crate::frame::Frame;
use crate::sockets;
use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::net::TcpStream;
use tutti_abi::Source;

const PARTS_PER_WRITE: usize = 16;

enum Chunk {
    Copied(Vec<u8>),
    /// The program's own memory, and the put that it is part of if writing it ends that part.
    Lent {
        start: *const u8,
        len: usize,
        ends: Option<usize>,
    },
}

impl Chunk {
    fn bytes(&self) -> &[u8] {
        match *self {
            Self::Copied(ref bytes) => bytes,
            // SAFETY: the promise made to `Outgoing::lend`.
            Self::Lent { start, len, .. } => unsafe { std::slice::from_raw_parts(start, len) },
        }
    }
}

#[derive(Default)]
pub struct Outgoing {
    chunks: VecDeque<Chunk>,
    /// How many bytes of the first chunk have gone.
    written: usize,
    /// Copied bytes that are not yet written.
    backlog: usize,
    spare: Vec<u8>,
}

impl Outgoing {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    #[inline]
    pub fn backlog(&self) -> usize {
        self.backlog
    }

    #[inline]
    pub fn push(&mut self, frame: Frame, body: Source<'_>) {
        self.copy(frame.head().as_slice().into());
        if !frame.padding().is_empty() {
            self.copy(frame.padding().into());
        }
        self.copy(body);
    }

    #[inline]
    pub fn copy(&mut self, bytes: Source<'_>) {
        // A chunk that is being written is not added to, or it might grow for ever.
        let in_flight = self.chunks.len() == 1 && self.written > 0;
        if in_flight || !matches!(self.chunks.back(), Some(Chunk::Copied(_))) {
            self.chunks.push_back(Chunk::Copied(std::mem::take(&mut self.spare)));
        }
        if let Some(Chunk::Copied(last)) = self.chunks.back_mut() {
            bytes.append_to(last);
        }
        self.backlog += bytes.len();
    }

    /// # Safety
    /// The bytes stay valid and unchanged until they are written, or `self` is dropped.
    pub unsafe fn lend(&mut self, start: *const u8, len: usize, ends: Option<usize>) {
        self.chunks.push_back(Chunk::Lent { start, len, ends });
    }

    /// Makes one write, and returns how many bytes it took. `part_ended` hears of lent chunks.
    #[inline]
    pub fn write(
        &mut self,
        stream: &TcpStream,
        mut part_ended: impl FnMut(usize),
    ) -> io::Result<usize> {
        let mut parts = [IoSlice::new(&[]); PARTS_PER_WRITE];
        for (index, (part, chunk)) in parts.iter_mut().zip(&self.chunks).enumerate() {
            *part = IoSlice::new(&chunk.bytes()[if index == 0 { self.written } else { 0 }..]);
        }
        let taken = sockets::write(stream, &parts[..self.chunks.len().min(PARTS_PER_WRITE)])?;
        let mut left = taken;
        while let Some(first) = self.chunks.front() {
            let step = left.min(first.bytes().len() - self.written);
            (left, self.written) = (left - step, self.written + step);
            self.backlog -= if matches!(first, Chunk::Copied(_)) { step } else { 0 };
            if self.written < first.bytes().len() {
                break;
            }
            self.written = 0;
            match self.chunks.pop_front() {
                Some(Chunk::Copied(mut bytes)) if bytes.capacity() > self.spare.capacity() => {
                    bytes.clear();
                    self.spare = bytes;
                }
                Some(Chunk::Lent { ends: Some(put), .. }) => part_ended(put),
                _ => {}
            }
        }
        Ok(taken)
    }
}
