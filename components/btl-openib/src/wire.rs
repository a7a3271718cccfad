//! What crosses the network. Every host of a job has the same byte order.
//!
//! A packet is a [`Prefix`], the header of its first message unless that is cached, and its payload.
//! Coalesced messages follow as [`Record`]s, each at a multiple of 8 bytes.

use bytemuck::{Pod, Zeroable};
use tutti_abi::btl::Header;

pub const MOST_PORTS: usize = 4;
pub const MOST_QUEUES: usize = 6;
pub const LONGEST_PAYLOAD: usize = 8 << 20;

pub const PREFIX: usize = size_of::<Prefix>();
/// The prefix and the header.
pub const HEAD: usize = PREFIX + 16;
pub const RECORD: usize = size_of::<Record>();
/// In a ring, it follows the padded payload.
pub const CHECKSUM: usize = 8;

/// By port.
pub type Keys = [u32; MOST_PORTS];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Prefix {
    /// The first payload's length in the low 24 bits, then the rail in 2, then flags. Never zero.
    shape: u32,
    /// Counts the packets of a link, on all its rails and its ring.
    pub number: u32,
    /// Totals granted: for the packet's own queue pair, and for the ring.
    pub credit: u32,
    pub ring_credit: u32,
}

impl Prefix {
    const PRESENT: u32 = 1 << 31;
    pub const CACHED: u32 = 1 << 30;
    pub const CONTROL: u32 = 1 << 29;
    /// The sender has made a ring, so `ring_credit` counts. Its total is then never zero.
    pub const HAS_RING: u32 = 1 << 28;

    pub fn new(number: u32, len: usize, rail: usize, flags: u32, credits: [u64; 2]) -> Self {
        let flags = flags | (u32::from(credits[1] != 0) * Self::HAS_RING);
        let shape = Self::PRESENT | flags | (rail as u32) << 24 | len as u32;
        Self { shape, number, credit: credits[0] as u32, ring_credit: credits[1] as u32 }
    }

    pub fn first_len(&self) -> usize {
        self.shape as usize & 0xff_ffff
    }

    pub fn rail(&self) -> usize {
        (self.shape >> 24) as usize % MOST_PORTS
    }

    pub fn has(&self, flag: u32) -> bool {
        self.shape & flag != 0
    }
}

/// The length and header of a coalesced message.
pub type Record = [u64; 3];

pub fn padded(len: usize) -> usize {
    len.next_multiple_of(8)
}

pub fn read<T: Pod>(bytes: &[u8]) -> T {
    bytemuck::pod_read_unaligned(&bytes[..size_of::<T>()])
}

pub fn write<T: Pod>(bytes: &mut [u8], value: T) {
    bytes[..size_of::<T>()].copy_from_slice(bytemuck::bytes_of(&value));
}

pub fn read_header(bytes: &[u8]) -> Header {
    let [first, second] = read(bytes);
    Header(first, second)
}

/// The first word of a control packet's header.
pub mod control {
    /// The payload is a [`super::RingOffer`].
    pub const OFFER_RING: u64 = 0;
    pub const REFUSE_RING: u64 = 1;
    /// All that the sender sent has arrived, and it will send no more.
    pub const CLOSE: u64 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RingOffer {
    pub address: u64,
    pub keys: Keys,
    pub slots: u32,
    pub slot_bytes: u32,
}

/// The datagram that connects a rail. It is repeated until it is answered.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Hello {
    /// From the receiver's card: it tells this job's datagrams from strays.
    pub secret: u64,
    pub sender: u64,
    /// How often the two have parted before: it tells a datagram of an earlier link.
    pub generation: u64,
    pub credit_table_address: u64,
    pub credit_table_key: u32,
    pub rail: u16,
    /// The sender's [`crate::rail::State`].
    pub state: u16,
    pub queue_pairs: [u32; MOST_QUEUES],
    pub credits: [u32; MOST_QUEUES],
}
