//! Puts, gets and atomics that are under way.

use crate::memory::Buffer;
use crate::wire::Keys;
use tutti_abi::btl::{Atomic, Region};
use tutti_verbs::{Operation, Remote, Span};

/// What [`Region::key`] holds.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct RegionKey {
    pub remote: Keys,
    /// Its number in the owner's cache.
    pub entry: u64,
    pub unused: u64,
}

impl RegionKey {
    pub fn of(region: &Region) -> Self {
        bytemuck::cast(region.key)
    }
}

/// A put or a get.
pub struct Job {
    pub is_put: bool,
    pub local: (u64, Keys),
    pub remote: (u64, Keys),
    pub bytes_left: u64,
    pub token: u64,
}

/// A part of a job that one request moves. Doing it twice does no harm.
pub struct Piece {
    pub job: usize,
    pub offset: u64,
    pub len: u64,
}

impl Job {
    pub fn request(
        &self,
        piece: &Piece,
        port: usize,
        remote_port: usize,
    ) -> (Operation<'static>, Span) {
        let at = Remote { address: self.remote.0 + piece.offset, key: self.remote.1[remote_port] };
        let (addr, length) = (self.local.0 + piece.offset, piece.len as u32);
        let operation = if self.is_put { Operation::Write(at) } else { Operation::Read(at) };
        (operation, Span { addr, length, lkey: self.local.1[port] })
    }
}

pub struct AtomicJob {
    pub atomic: Atomic,
    /// Where the device leaves the old value.
    pub cell: Buffer,
}

impl AtomicJob {
    pub fn request(&self, port: usize, remote_port: usize) -> (Operation<'static>, Span) {
        let Atomic { remote, remote_offset, operation, operand, expected, .. } = self.atomic;
        let key = RegionKey::of(&remote).remote[remote_port];
        let at = Remote { address: remote.address + remote_offset, key };
        let operation = match operation {
            Atomic::FETCH_ADD => Operation::FetchAdd { at, add: operand },
            _ => Operation::CompareSwap { at, expected, new: operand },
        };
        (operation, self.cell.span(port, 0..8))
    }
}
