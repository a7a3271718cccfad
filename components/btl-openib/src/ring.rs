//! The fast path: packets written straight into a ring in the receiver's memory.
//!
//! Verbs does not say in what order a write's bytes land, so a packet has come only when its
//! checksum fits. The sum is seeded with the packet's place in the stream, so that of an earlier lap
//! never does.

use crate::memory::{Buffer, Devices};
use crate::wire::{self, CHECKSUM, HEAD, PREFIX, Prefix, RingOffer};
use std::cell::RefCell;
use tutti_abi::btl::Header;
use tutti_support::{Credit, FIRST_TOTAL};
use tutti_verbs::{Access, Remote, Result};
pub use xxhash_rust::xxh3::xxh3_64_with_seed as checksum;

/// Both ends' guess at the next header. A PML may count its packets there, so the guess is that the
/// header changes as it last did, which may be not at all.
#[derive(Default)]
struct Forecast {
    last: [u64; 2],
    step: [u64; 2],
}

impl Forecast {
    #[inline]
    fn next(&self) -> Header {
        let [first, second] = [0, 1].map(|word| self.last[word].wrapping_add(self.step[word]));
        Header(first, second)
    }

    #[inline]
    fn note(&mut self, Header(first, second): Header) {
        self.step = [first.wrapping_sub(self.last[0]), second.wrapping_sub(self.last[1])];
        self.last = [first, second];
    }
}

pub struct RingWriter {
    offer: RingOffer,
    pub credit: Credit,
    forecast: Forecast,
}

impl RingWriter {
    pub fn new(offer: RingOffer) -> Self {
        let mut credit = Credit::default();
        credit.grant(FIRST_TOTAL + u64::from(offer.slots));
        Self { offer, credit, forecast: Forecast::default() }
    }

    pub fn fits(&self, len: usize) -> bool {
        HEAD + wire::padded(len) + CHECKSUM <= self.offer.slot_bytes as usize
    }

    /// Takes the next place in the stream. The flag says that the reader knows the header.
    pub fn claim(&mut self, header: Header) -> (u64, bool) {
        let is_known = self.forecast.next() == header;
        self.forecast.note(header);
        (self.credit.spend(), is_known)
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
    forecast: Forecast,
    /// Room for a copy of the front packet, whose sum is checked.
    copy: RefCell<Vec<u64>>,
}

impl RingReader {
    pub fn new(devices: &Devices, slots: usize, longest: usize) -> Result<Self> {
        let slot_bytes = (HEAD + wire::padded(longest) + CHECKSUM).next_multiple_of(64);
        let slots = Buffer::batch(devices, slots, slot_bytes, Access::Remote)?;
        let (place, next) = (FIRST_TOTAL, (FIRST_TOTAL % slots.len() as u64) as usize);
        Ok(Self {
            slots,
            slot_bytes,
            next,
            place,
            told: place,
            forecast: Forecast::default(),
            copy: RefCell::default(),
        })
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
        let words = [slot.peek(0), slot.peek(8)];
        let prefix: Prefix = bytemuck::cast(words);
        let start = if prefix.has(Prefix::CACHED) { PREFIX } else { HEAD };
        let end = start + wire::padded(prefix.first_len());
        if !self.is_stirring() || end + CHECKSUM > self.slot_bytes {
            return None;
        }
        // The adapter may still be writing, so no slice may cover the slot until the sum fits.
        let mut copy = self.copy.borrow_mut();
        copy.clear();
        copy.extend(words.into_iter().chain((PREFIX..end).step_by(8).map(|at| slot.peek(at))));
        if slot.peek(end) != checksum(bytemuck::cast_slice(&copy), self.place) {
            return None;
        }
        // The packet may announce data that the adapter has written elsewhere.
        tutti_abi::acquire_from_adapter();
        let header = if start == HEAD {
            wire::read_header(slot.bytes(PREFIX..HEAD))
        } else {
            self.forecast.next()
        };
        Some((prefix, header, slot.bytes(start..start + prefix.first_len())))
    }

    /// Frees the front slot, whose packet had that header.
    #[inline]
    pub fn pop(&mut self, header: Header) {
        wire::write(self.slots[self.next].bytes_mut(), 0u64);
        self.next = if self.next + 1 == self.slots.len() { 0 } else { self.next + 1 };
        self.place += 1;
        self.forecast.note(header);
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
