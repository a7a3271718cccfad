use super::{Answer, Buffer, Envelope, HostHandle, Instance, Messenger, Outcome, Reduction};
use abi_stable::StableAbi;

/// Which collective. Each says which blocks of a [`RawCall`] it uses: *one* is block 0, and *each*
/// is a block per rank. The blocks of a collective without `V` have one length on all ranks.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective(pub u32);

impl Collective {
    /// No blocks.
    pub const BARRIER: Self = Self(0);
    /// Receive one; at the root, that block is the source and is not written.
    pub const BCAST: Self = Self(1);
    /// Send one; the root receives each.
    pub const GATHER: Self = Self(2);
    /// Send one; the root receives each, and alone knows all lengths.
    pub const GATHERV: Self = Self(3);
    /// The root sends each; receive one.
    pub const SCATTER: Self = Self(4);
    /// The root sends each, and alone knows all lengths; receive one.
    pub const SCATTERV: Self = Self(5);
    /// Send one, receive each.
    pub const ALLGATHER: Self = Self(6);
    /// Send one, receive each.
    pub const ALLGATHERV: Self = Self(7);
    /// Send each, receive each. The two never overlap.
    pub const ALLTOALL: Self = Self(8);
    /// As [`Self::ALLTOALL`], but a rank knows only its own lengths. Also `MPI_Alltoallw`.
    pub const ALLTOALLV: Self = Self(9);
    /// Send one; the root receives one.
    pub const REDUCE: Self = Self(10);
    /// Send one, receive one. All ranks get the same bits.
    pub const ALLREDUCE: Self = Self(11);
    /// Send each, of any lengths and lying side by side; receive one. The two never overlap.
    pub const REDUCE_SCATTER: Self = Self(12);
    /// Send one, receive one.
    pub const SCAN: Self = Self(13);
    /// Send one, receive one; rank 0 receives nothing.
    pub const EXSCAN: Self = Self(14);

    /// Every collective's name, by number.
    pub const NAMES: [&str; 15] = [
        "barrier",
        "bcast",
        "gather",
        "gatherv",
        "scatter",
        "scatterv",
        "allgather",
        "allgatherv",
        "alltoall",
        "alltoallv",
        "reduce",
        "allreduce",
        "reduce_scatter",
        "scan",
        "exscan",
    ];
}

/// A set of collectives, a bit for each.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collectives(pub u64);

impl Collectives {
    /// The empty set.
    pub const NONE: Self = Self(0);
    /// All that this version of the interface knows.
    pub const ALL: Self = Self((1 << Collective::NAMES.len()) - 1);

    /// The set of `members`.
    pub fn of(members: &[Collective]) -> Self {
        Self(members.iter().fold(0, |bits, member| bits | 1 << member.0))
    }

    /// Whether `collective` is a member.
    #[inline]
    pub fn contains(self, collective: Collective) -> bool {
        self.0 >> collective.0 & 1 != 0
    }
}

/// What all ranks of a team agree on, and so all that a choice of BCOL may depend on.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Shape {
    /// Ranks.
    pub size: u32,
    /// Hosts that they are on.
    pub hosts: u32,
    /// Zero.
    pub reserved: [u32; 6],
}

/// What a BCOL would do for a team.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Offer {
    /// Through [`BcolTable::run`].
    pub blocking: Collectives,
    /// Through [`BcolTable::start`].
    pub nonblocking: Collectives,
}

/// Ranks that make collectives together, and their private way to exchange messages.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct RawTeam {
    /// The same on all ranks.
    pub shape: Shape,
    /// This process.
    pub rank: u32,
    /// The context in which this process receives.
    pub context: u32,
    /// The job's PML.
    pub messenger: Messenger,
    /// The first argument of `address`.
    pub members: Instance,
    /// The envelope of a message from this process to `rank`, with a tag of zero.
    pub address: unsafe extern "C" fn(members: Instance, rank: u32) -> Envelope,
    /// Zero.
    pub reserved: [usize; 4],
}

/// One side's buffers in a collective.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Blocks {
    /// Block 0, unless there is a `list`.
    pub first: Buffer,
    /// What to add to a block's `base` to get the next one's.
    pub stride: isize,
    /// If not null, all the blocks.
    pub list: *const Buffer,
    /// How many blocks there are.
    pub count: usize,
}

impl Blocks {
    /// For a side that this rank does not have.
    pub const NONE: Self = Self::strided(Buffer::EMPTY, 0, 0);

    /// A single block.
    #[inline(always)]
    pub const fn one(buffer: Buffer) -> Self {
        Self::strided(buffer, 0, 1)
    }

    /// `count` blocks like `first`, `stride` bytes apart.
    #[inline(always)]
    pub const fn strided(first: Buffer, stride: isize, count: usize) -> Self {
        Self { first, stride, list: std::ptr::null(), count }
    }

    /// Block `index`. It panics if there are not that many.
    ///
    /// # Safety
    /// The list, if there is one, is valid.
    #[inline(always)]
    pub unsafe fn get(&self, index: usize) -> Buffer {
        assert!(index < self.count, "this rank has no block {index} on that side");
        if self.list.is_null() {
            let base = self.first.base.wrapping_offset(self.stride * index as isize);
            Buffer { base, ..self.first }
        } else {
            // SAFETY: the list has `count` entries.
            unsafe { *self.list.add(index) }
        }
    }

    /// The blocks of `list`, which must outlive the collective.
    pub const fn listed(list: &[Buffer]) -> Self {
        Self { first: Buffer::EMPTY, stride: 0, list: list.as_ptr(), count: list.len() }
    }
}

/// One collective on one rank.
///
/// A send block either overlaps no receive block or, for `MPI_IN_PLACE`, is exactly this rank's own
/// receive block. The blocks of a reduction have no layout.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct RawCall {
    /// Which.
    pub collective: Collective,
    /// Zero if the collective has none.
    pub root: u32,
    /// The tag of this call's messages: the same on all ranks, and no other call in flight has it.
    /// Nor has any the next [`Self::ALGORITHMS`] tags: see [`crate::bcol::Call::choose_algorithm`].
    pub tag: i32,
    /// [`Self::PERSISTENT`] and [`Self::EXACT`].
    pub flags: u32,
    /// What this rank gives.
    pub send: Blocks,
    /// What it gets.
    pub receive: Blocks,
    /// Null unless the collective reduces.
    pub reduction: *const Reduction,
    /// Zero.
    pub reserved: [usize; 2],
}

impl RawCall {
    /// Ranks may start this call in different orders among the team's others, and a later call
    /// may have the same tag: it is a persistent collective, or a step within the host of a
    /// non-blocking one. All other calls start in one order on all ranks.
    pub const PERSISTENT: u32 = 1;
    /// A block that is shorter than its room is an [`Outcome::TRUNCATED`], even in a `v` form. The
    /// call is a step of another, which would pass the whole room on.
    pub const EXACT: u32 = 2;
    /// How many algorithms a call can keep apart, each under a tag of its own.
    pub const ALGORITHMS: i32 = 3;

    /// A call with no root, tag or reduction.
    #[inline(always)]
    pub const fn new(collective: Collective, send: Blocks, receive: Blocks) -> Self {
        let reduction = std::ptr::null();
        Self { collective, root: 0, tag: 0, flags: 0, send, receive, reduction, reserved: [0; 2] }
    }
}

/// Collectives. [`crate::bcol::Bcol`] states each entry's contract.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = BcolRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct BcolTable {
    pub open: unsafe extern "C" fn(host: HostHandle) -> Answer<Instance>,
    pub offer: unsafe extern "C" fn(bcol: Instance, shape: Shape) -> Offer,
    /// Makes a module: the BCOL's state for one team. `team.members` outlives it.
    pub attach: unsafe extern "C" fn(bcol: Instance, team: *const RawTeam) -> Instance,
    /// Waits, through the core, until the call has ended. Other threads may enter meanwhile.
    pub run: unsafe extern "C" fn(module: Instance, call: *const RawCall) -> Outcome,
    /// Makes an operation. What `call` points to, but not `call` itself, outlives it.
    pub start: unsafe extern "C" fn(module: Instance, call: *const RawCall) -> Instance,
    /// Called right after `start`, and then until it is no longer [`Outcome::PENDING`], when the
    /// operation is gone.
    pub advance: unsafe extern "C" fn(operation: Instance) -> Outcome,
    /// Ends a module that has no operation left.
    pub detach: unsafe extern "C" fn(module: Instance),
    /// Ends the instance. Modules that were never detached are not used again.
    #[sabi(last_prefix_field)]
    pub close: unsafe extern "C" fn(bcol: Instance),
    /// In place of `run`, for a call that has no blocks, root or reduction. It may wait.
    pub abstain:
        unsafe extern "C" fn(module: Instance, call: *const RawCall, cause: Outcome) -> Outcome,
}

super::root_of_framework!(BcolRef, "bcol");
