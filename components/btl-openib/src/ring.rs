//! The fast path: packets written straight into a ring in the receiver's memory.
//!
//! Verbs does not say in what order a write's bytes land, so a packet has come only when its
//! checksum fits. The sum is seeded with the packet's place in the stream, so that of an earlier lap
//! never does.

use crate::memory::{Buffer, Devices};
use crate::wire::{self, CHECKSUM, HEAD, PREFIX, Prefix, RingOffer};
use tutti_abi::btl::Header;
use tutti_support::Credit;
use tutti_verbs::{Access, Remote, Result};
pub use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

pub struct RingWriter {
    offer: RingOffer,
    pub credit: Credit,
    last_header: Option<Header>,
}

impl RingWriter {
    pub fn new(offer: RingOffer) -> Self {
        let mut credit = Credit::default();
        credit.grant(offer.slots.into());
        Self { offer, credit, last_header: None }
    }

    pub fn fits(&self, len: usize) -> bool {
        HEAD + wire::padded(len) + CHECKSUM <= self.offer.slot_bytes as usize
    }

    /// Takes the next place in the stream. The flag says that the reader knows the header.
    pub fn claim(&mut self, header: Header) -> (u64, bool) {
        (self.credit.spend(), self.last_header.replace(header) == Some(header))
    }

    pub fn slot(&self, place: u64, remote_port: usize) -> Remote {
        let RingOffer { address, keys, slots, slot_bytes } = self.offer;
        let offset = place % u64::from(slots) * u64::from(slot_bytes);
        Remote { address: address + offset, key: keys[remote_port] }
    }
}

pub struct RingReader {
    slots: Vec<Buffer>,
    slot_bytes: usize,
    /// The slot of the packet at `place`.
    next: usize,
    place: u64,
    told: u64,
    last_header: Header,
}

impl RingReader {
    pub fn new(devices: &Devices, slots: usize, longest: usize) -> Result<Self> {
        let slot_bytes = (HEAD + wire::padded(longest) + CHECKSUM).next_multiple_of(64);
        let slots = Buffer::batch(devices, slots, slot_bytes, Access::Remote)?;
        Ok(Self { slots, slot_bytes, next: 0, place: 0, told: 0, last_header: Header(0, 0) })
    }

    pub fn offer(&self) -> RingOffer {
        let (address, keys) = (self.slots[0].address(), self.slots[0].remote_keys());
        RingOffer {
            address,
            keys,
            slots: self.slots.len() as u32,
            slot_bytes: self.slot_bytes as u32,
        }
    }

    /// Whether a packet has begun to land.
    #[inline]
    pub fn is_stirring(&self) -> bool {
        self.slots[self.next].peek(0) != 0
    }

    /// The next packet, if all of it is here.
    #[inline]
    pub fn front(&self) -> Option<(Prefix, Header, &[u8])> {
        let slot = &self.slots[self.next];
        let prefix: Prefix = bytemuck::cast([slot.peek(0), slot.peek(8)]);
        let start = if prefix.has(Prefix::CACHED) { PREFIX } else { HEAD };
        let end = start + wire::padded(prefix.first_len());
        if !self.is_stirring()
            || end + CHECKSUM > self.slot_bytes
            || slot.peek(end) != checksum(slot.bytes(0..end), self.place)
            // The sum vouches for the prefix as it is now, which may not be as it was read.
            || slot.bytes(0..PREFIX) != bytemuck::bytes_of(&prefix)
        {
            return None;
        }
        let header = if start == HEAD {
            wire::read_header(slot.bytes(PREFIX..HEAD))
        } else {
            self.last_header
        };
        Some((prefix, header, slot.bytes(start..start + prefix.first_len())))
    }

    /// Frees the front slot, whose packet had that header.
    #[inline]
    pub fn pop(&mut self, header: Header) {
        wire::write(self.slots[self.next].bytes_mut(), 0u64);
        self.next = if self.next + 1 == self.slots.len() { 0 } else { self.next + 1 };
        (self.place, self.last_header) = (self.place + 1, header);
    }

    /// Whether half the ring is free without the writer's knowing.
    pub fn is_owing(&self) -> bool {
        2 * (self.place - self.told) >= self.slots.len() as u64
    }

    /// The total of slots granted.
    pub fn tell(&mut self) -> u64 {
        self.told = self.place;
        self.place + self.slots.len() as u64
    }
}
