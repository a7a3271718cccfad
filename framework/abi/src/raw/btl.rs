use super::{Answer, Buffer, HostHandle, Instance, MemoryKind, Outcome, Peer, Sleep};
use abi_stable::StableAbi;

/// Two words that travel with every message. Only the PML gives them meaning.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header(pub u64, pub u64);

/// What a BTL can do on the way to one peer.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities(pub u64);

impl Abilities {
    /// Messages arrive once each, in any order.
    pub const NONE: Self = Self(0);
    /// Messages to the peer arrive in the order sent. Both ends must agree on this.
    pub const ORDERED: Self = Self(1);
    /// [`BtlTable::put`] is worth trying.
    pub const PUT: Self = Self(2);
    /// [`BtlTable::get`] is worth trying.
    pub const GET: Self = Self(4);
    /// The caller's CPU moves the bytes of a put or get, so two ends that both copy, each on a
    /// core of its own, are done sooner.
    pub const CPU_DRIVEN: Self = Self(8);
    /// [`BtlTable::atomic`] works on any aligned word, atomically with what all peers do so.
    pub const ATOMIC: Self = Self(16);
    /// Those operations are also atomic with the instructions of the peer's own CPU.
    pub const CPU_ATOMIC: Self = Self(32);
    /// [`BtlTable::register_device`] is worth trying.
    pub const DEVICE: Self = Self(64);
    /// A contiguous payload of up to [`Limits::LONG_FACTOR`] times `max_payload` is worth offering. It
    /// may be [`Outcome::DECLINED`], and its bytes must then go in shorter ones.
    pub const LONG_PAYLOADS: Self = Self(128);

    /// Whether all of `wanted` are here.
    #[inline]
    pub fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

impl std::ops::BitOr for Abilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The way to one peer.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Limits {
    /// What is possible.
    pub abilities: Abilities,
    /// The longest payload of one send: at least [`Self::LEAST_PAYLOAD`]. Longer messages are cut
    /// into pieces.
    pub max_payload: usize,
    /// The longest message that should be sent before its receive is known to be posted.
    pub eager_limit: usize,
    /// The shortest message for which a put or get beats sending pieces.
    pub direct_min: usize,
    /// A message that is longer than this, and needs fewer pieces of `max_payload` than keep both
    /// ends copying at once, is cut finer, but no finer than this.
    pub least_piece: usize,
    /// Zero.
    pub reserved: [usize; 3],
}

impl Limits {
    /// Room for a PML's own control messages.
    pub const LEAST_PAYLOAD: usize = 128;
    /// See [`Abilities::LONG_PAYLOADS`].
    pub const LONG_FACTOR: usize = 4;

    /// Limits for a BTL that only sends. Set the other fields to offer more.
    pub fn new(abilities: Abilities, max_payload: usize) -> Self {
        let (eager_limit, direct_min, least_piece) = (max_payload, usize::MAX, max_payload);
        Self { abilities, max_payload, eager_limit, direct_min, least_piece, reserved: [0; 3] }
    }
}

/// Memory that is open to puts and gets. The PML sends it to the peer as it stands.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Region {
    /// The first byte, in the owner's address space.
    pub address: u64,
    /// In bytes.
    pub len: u64,
    /// Whatever the BTL needs, at either end, to use the memory and to release it.
    pub key: [u64; 4],
}

/// One put or get.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Transfer {
    /// Registered here.
    pub local: Region,
    /// Registered by the peer.
    pub remote: Region,
    /// Where the bytes start within `local`.
    pub local_offset: u64,
    /// Where the bytes start within `remote`.
    pub remote_offset: u64,
    /// In bytes. The BTL deals with its device's limits on length and alignment.
    pub len: u64,
    /// Handed back by [`RawSink::completed`].
    pub token: u64,
}

/// One atomic operation on a 64-bit word of the peer's.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Atomic {
    /// Registered by the peer.
    pub remote: Region,
    /// Where the word is within `remote`. Its address is a multiple of 8.
    pub remote_offset: u64,
    /// One of the constants below. A BTL declines one that it does not know.
    pub operation: u64,
    /// What is added or stored.
    pub operand: u64,
    /// For [`Self::COMPARE_SWAP`].
    pub expected: u64,
    /// Where the word's former value goes. It need not be registered.
    pub old: *mut u64,
    /// Handed back by [`RawSink::completed`].
    pub token: u64,
}

impl Atomic {
    /// Adds the operand, wrapping.
    pub const FETCH_ADD: u64 = 0;
    /// Stores the operand if the word is as expected.
    pub const COMPARE_SWAP: u64 = 1;
}

/// Where one [`BtlTable::poll`] reports what has happened. No entry calls back into a BTL.
#[repr(C)]
#[derive(StableAbi)]
pub struct RawSink {
    /// The first argument of each entry.
    pub state: Instance,
    /// A message has come. The payload is lent for the call. A result of `false` asks the BTL to
    /// deliver no more in this poll, if it can hold them.
    pub deliver: unsafe extern "C" fn(
        state: Instance,
        from: Peer,
        header: Header,
        payload: *const u8,
        len: usize,
    ) -> bool,
    /// A put, get or atomic that was [`Outcome::PENDING`] has ended.
    pub completed: unsafe extern "C" fn(state: Instance, token: u64, outcome: Outcome),
    /// Where the payload of the next message from this peer belongs, or null. A BTL need not ask.
    /// If it is given a place, it may write the payload there, over any number of polls, and then
    /// `deliver`s it at that address before any other message from the peer. That saves a copy.
    pub landing:
        unsafe extern "C" fn(state: Instance, from: Peer, header: Header, len: usize) -> *mut u8,
    /// Zero.
    pub reserved: [usize; 4],
}

/// A transport. [`crate::btl::Btl`] states each entry's contract.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = BtlRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct BtlTable {
    pub open: unsafe extern "C" fn(host: HostHandle) -> Answer<Instance>,
    pub reach: unsafe extern "C" fn(btl: Instance, peer: Peer) -> Answer<Limits>,
    /// `send_buffer` for bytes that lie side by side, with every argument in a register.
    pub send: unsafe extern "C" fn(
        btl: Instance,
        to: Peer,
        header: Header,
        payload: *const u8,
        len: usize,
    ) -> Outcome,
    pub send_buffer: unsafe extern "C" fn(
        btl: Instance,
        to: Peer,
        header: Header,
        payload: *const Buffer,
    ) -> Outcome,
    pub poll: unsafe extern "C" fn(btl: Instance, sink: *const RawSink) -> bool,
    pub arm: unsafe extern "C" fn(btl: Instance) -> Sleep,
    /// Once this is [`Outcome::DONE`], the instance is gone.
    #[sabi(last_prefix_field)]
    pub close: unsafe extern "C" fn(btl: Instance) -> Outcome,

    // The rest are optional: a table may end before any of them, which then declines.
    /// Fills in the key of a region whose address and length are set.
    pub register: unsafe extern "C" fn(btl: Instance, peer: Peer, region: *mut Region) -> Outcome,
    pub deregister: unsafe extern "C" fn(btl: Instance, region: *const Region),
    pub put: unsafe extern "C" fn(btl: Instance, to: Peer, transfer: *const Transfer) -> Outcome,
    pub get: unsafe extern "C" fn(btl: Instance, from: Peer, transfer: *const Transfer) -> Outcome,
    pub part: unsafe extern "C" fn(btl: Instance, peer: Peer, failed: bool) -> Outcome,
    pub atomic: unsafe extern "C" fn(btl: Instance, at: Peer, atomic: *const Atomic) -> Outcome,
    pub pause: unsafe extern "C" fn(btl: Instance) -> Outcome,
    /// `register`, for memory of that kind on that device.
    pub register_device: unsafe extern "C" fn(
        btl: Instance,
        peer: Peer,
        region: *mut Region,
        kind: MemoryKind,
        device: u32,
    ) -> Outcome,
}

super::root_of_framework!(BtlRef, "btl");

/// An open BTL.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Transport {
    /// Its entries.
    pub table: BtlRef,
    /// Their first argument.
    pub instance: Instance,
}

/// The core's choice of BTL for a peer.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Route {
    /// The BTL's number, for [`super::HostTable::transport`].
    pub transport: u32,
    /// Its answer to `reach`.
    pub limits: Limits,
}
