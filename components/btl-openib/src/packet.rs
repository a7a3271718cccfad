//! Packets on their way out. Each keeps its buffer until it is known to have arrived.

use crate::memory::Buffer;
use crate::wire::{self, CHECKSUM, HEAD, PREFIX, Prefix, RECORD};
use std::ops::Range;
use tutti_abi::Source;
use tutti_abi::btl::Header;

pub struct Packet {
    pub buffer: Buffer,
    pub pool: usize,
    pub number: u32,
    pub header: Header,
    pub is_control: bool,
    /// Whether messages may still be added: not once it may have arrived.
    pub is_open: bool,
    first_len: usize,
    end: usize,
}

impl Packet {
    #[inline]
    pub fn new(
        mut buffer: Buffer,
        pool: usize,
        number: u32,
        header: Header,
        payload: Source<'_>,
    ) -> Self {
        let (first_len, end) = (payload.len(), HEAD + payload.len());
        pack(payload, &mut buffer.bytes_mut()[HEAD..]);
        Self { buffer, pool, number, header, is_control: false, is_open: true, first_len, end }
    }

    /// Bytes after the first header.
    pub fn len(&self) -> usize {
        self.end - HEAD
    }

    pub fn is_one_message(&self) -> bool {
        self.len() == self.first_len
    }

    /// Adds a message, if the packet then stays within `most`.
    pub fn append(&mut self, header: Header, payload: Source<'_>, most: usize) -> bool {
        let start = wire::padded(self.end);
        let end = start + RECORD + payload.len();
        let fits = self.is_open && end - HEAD <= most;
        if fits {
            let room = &mut self.buffer.bytes_mut()[start..end];
            wire::write(room, [payload.len() as u64, header.0, header.1]);
            pack(payload, &mut room[RECORD..]);
            self.end = end;
        }
        fits
    }

    /// Writes what goes in front, and returns the part of the buffer to send.
    #[inline]
    pub fn stamp(&mut self, rail: usize, credits: [u64; 2], cached: bool) -> Range<usize> {
        let flags =
            (u32::from(cached) * Prefix::CACHED) | (u32::from(self.is_control) * Prefix::CONTROL);
        let (bytes, start) = (self.buffer.bytes_mut(), if cached { HEAD - PREFIX } else { 0 });
        wire::write(&mut bytes[PREFIX..], [self.header.0, self.header.1]);
        wire::write(
            &mut bytes[start..],
            Prefix::new(self.number, self.first_len, rail, flags, credits),
        );
        start..self.end
    }

    /// Adds the checksum that a ring needs to what was stamped.
    #[inline]
    pub fn seal(&mut self, stamped: Range<usize>, place: u64) -> Range<usize> {
        let (bytes, end) = (self.buffer.bytes_mut(), wire::padded(stamped.end));
        let sum = crate::ring::checksum(&bytes[stamped.start..end], place);
        wire::write(&mut bytes[end..], sum);
        stamped.start..end + CHECKSUM
    }
}

#[inline]
fn pack(payload: Source<'_>, room: &mut [u8]) {
    // SAFETY: the slice is as long as the payload.
    unsafe { payload.pack_to(room[..payload.len()].as_mut_ptr()) }
}
