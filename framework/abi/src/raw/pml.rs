use super::{Access, OneSided, Registered};
use super::{Answer, Buffer, HostHandle, Instance, Outcome, Peer, Sleep};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RSlice, RVec};

/// Where a message goes, and what it is matched by.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    /// The other process: [`Peer::ANY`] exactly when `source` is [`Self::ANY`].
    pub peer: Peer,
    /// A number that the *receiver* chose for the communicator, so the ranks of one communicator
    /// may each use another. Nothing announces a context to the PML.
    pub context: u32,
    /// The sender's rank in the communicator.
    pub source: i32,
    /// Not negative, but for [`Self::ANY`].
    pub tag: i32,
}

impl Envelope {
    /// In a receive or probe: any source, or any tag.
    pub const ANY: i32 = -1;
}

/// A send or a receive. Its owner fills it in, and then neither moves nor changes it while its
/// outcome is [`Outcome::PENDING`].
#[repr(C)]
#[derive(StableAbi, Debug)]
pub struct Request {
    /// A receive that matches has the message's source and tag written here. A peer of
    /// [`Peer::ANY`] may stay so.
    pub envelope: Envelope,
    /// The data, or the room for it.
    pub buffer: Buffer,
    /// Written last by the PML, which then forgets the request.
    pub outcome: Outcome,
    /// [`Self::SYNCHRONOUS`], [`Self::AWAITED`] and [`Self::EXCHANGING`]. A PML ignores other bits.
    pub flags: u32,
    /// Set by a receive: the length of the message as sent, even if it was truncated.
    pub message_len: usize,
    /// For the PML's own use. A send that is done leaves its receipt in the first word.
    pub private: [usize; 2],
}

impl Request {
    /// The send is done only once a receive has matched it.
    pub const SYNCHRONOUS: u32 = 1;
    /// Its owner is in a blocking call. If it is a receive, it waits for nothing else, so progress
    /// should return as soon as it is done.
    pub const AWAITED: u32 = 2;
    /// The call that waits for this send also receives.
    pub const EXCHANGING: u32 = 4;

    /// A request that is ready to be handed to the PML.
    #[inline(always)]
    pub const fn new(envelope: Envelope, buffer: Buffer, flags: u32) -> Self {
        Self { envelope, buffer, outcome: Outcome::PENDING, flags, message_len: 0, private: [0; 2] }
    }
}

/// A message that has come and that no receive has matched.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Probed {
    /// As sent, but `peer` is the sender, or may be [`Peer::ANY`] if the probe's was.
    pub envelope: Envelope,
    /// In bytes.
    pub len: usize,
    /// For a claimed message, the PML's name for it.
    pub message: u64,
}

/// What a [`Backlog`]'s entry is. One of a kind that is not known counts as in flight.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryKind(pub u32);

impl EntryKind {
    /// A receive that nothing has matched.
    pub const RECEIVE: Self = Self(0);
    /// A send that waits to be matched.
    pub const SEND: Self = Self(1);
    /// A message that waits for its receive. Its peer may be [`Peer::ANY`], if only its source is known.
    pub const UNEXPECTED: Self = Self(2);
    /// Something that may still be on its way to or from the envelope's peer.
    pub const IN_FLIGHT: Self = Self(3);
    /// `len` is how many packets have ever been sent to the envelope's peer, which is of another job.
    pub const SENT: Self = Self(4);
    /// The same for those that have come from it. Nothing is in flight once both ends count alike.
    pub const ARRIVED: Self = Self(5);
}

/// One thing that a PML has not finished with.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Entry {
    pub kind: EntryKind,
    pub envelope: Envelope,
    pub len: usize,
}

/// All that a PML has not finished with.
#[repr(C)]
#[derive(StableAbi, Clone, Debug, Default)]
pub struct Backlog {
    /// Of very many unexpected messages, some may be left out.
    pub entries: RVec<Entry>,
    /// How many unexpected messages there are.
    pub unexpected: usize,
    /// Changes whenever anything has been sent for the program.
    pub sent: usize,
}

/// The highest values that a PML's envelopes can carry.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Bounds {
    pub max_context: u32,
    pub max_rank: i32,
    /// At least 32767.
    pub max_tag: i32,
    /// Whether [`PmlTable::abandon`] and [`PmlTable::revoke`] work.
    pub tolerant: bool,
    /// Zero.
    pub reserved: [u32; 4],
}

impl Bounds {
    /// Whatever the fields can hold.
    pub const WIDEST: Self = Self {
        max_context: u32::MAX,
        max_rank: i32::MAX,
        max_tag: i32::MAX,
        tolerant: false,
        reserved: [0; 4],
    };
}

/// The result of [`PmlTable::errand`], which is never called. Both only keep the table's layout.
#[repr(C)]
#[derive(StableAbi, Debug)]
#[allow(missing_docs)]
pub struct Errand {
    pub state: Instance,
    pub run: unsafe extern "C" fn(state: Instance) -> bool,
}

/// A messaging layer. [`crate::pml::Pml`] states each entry's contract.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PmlRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct PmlTable {
    pub open: unsafe extern "C" fn(host: HostHandle) -> Answer<Instance>,
    pub bounds: unsafe extern "C" fn(pml: Instance) -> Bounds,
    /// The message's receipt, or zero if it was not sent.
    pub send_now:
        unsafe extern "C" fn(pml: Instance, to: Envelope, data: *const u8, len: usize) -> usize,
    pub send: unsafe extern "C" fn(pml: Instance, request: *mut Request),
    pub receive: unsafe extern "C" fn(pml: Instance, request: *mut Request),
    /// [`Outcome::DONE`] if `found` was filled in, [`Outcome::PENDING`] if nothing matches yet.
    pub probe: unsafe extern "C" fn(
        pml: Instance,
        wanted: Envelope,
        claim: bool,
        found: *mut Probed,
    ) -> Outcome,
    pub receive_claimed: unsafe extern "C" fn(pml: Instance, message: u64, request: *mut Request),
    pub cancel: unsafe extern "C" fn(pml: Instance, request: *mut Request),
    pub progress: unsafe extern "C" fn(pml: Instance) -> bool,
    pub arm: unsafe extern "C" fn(pml: Instance) -> Sleep,
    /// Once this is [`Outcome::DONE`], the instance is gone.
    #[sabi(last_prefix_field)]
    pub close: unsafe extern "C" fn(pml: Instance) -> Outcome,
    pub recall: unsafe extern "C" fn(pml: Instance, request: *mut Request),
    /// [`Outcome::PENDING`] until it is done.
    pub part: unsafe extern "C" fn(pml: Instance, peer: Peer) -> Outcome,
    pub abandon: unsafe extern "C" fn(pml: Instance, peer: Peer),
    pub revoke: unsafe extern "C" fn(pml: Instance, context: u32, outcome: Outcome),
    pub backlog: unsafe extern "C" fn(pml: Instance) -> ROption<Backlog>,
    pub one_sided: unsafe extern "C" fn(pml: Instance) -> OneSided,
    pub register: unsafe extern "C" fn(
        pml: Instance,
        peer: Peer,
        base: *mut u8,
        len: usize,
    ) -> Answer<Registered>,
    pub deregister: unsafe extern "C" fn(pml: Instance, handle: u64),
    pub attach: unsafe extern "C" fn(pml: Instance, peer: Peer, key: RSlice<'_, u8>) -> Answer<u64>,
    pub detach: unsafe extern "C" fn(pml: Instance, attached: u64),
    pub access: unsafe extern "C" fn(pml: Instance, access: Access, request: *mut Request),
    pub flush: unsafe extern "C" fn(pml: Instance, request: *mut Request),
    pub errand: unsafe extern "C" fn(pml: Instance) -> ROption<Errand>,
}

super::root_of_framework!(PmlRef, "pml");

/// The open PML.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Messenger {
    /// Its entries.
    pub table: PmlRef,
    /// Their first argument.
    pub instance: Instance,
}
