use super::{Answer, Buffer, Envelope, HostHandle, Instance, Messenger, Outcome, Reduction};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RString};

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
    /// Send each, of any lengths and contiguous with one another; receive one. The two never overlap.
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
    /// [`Self::kind`], [`Self::phases`], [`Self::first_group_size`], [`Self::ranks_in_a_row`], and
    /// then zeros.
    pub reserved: [u32; 6],
}

impl Shape {
    /// Each argument is as its field or accessor describes.
    pub const fn new(size: u32, hosts: u32, kind: TeamKind, phases: u32, first_group: u32) -> Self {
        Self { size, hosts, reserved: [kind.0, phases, first_group, 0, 0, 0] }
    }

    /// What the team's collectives mean.
    pub const fn kind(&self) -> TeamKind {
        TeamKind(self.reserved[0])
    }

    /// How many phases a call can be split into: see [`crate::bcol::Step`]. Zero for a team that
    /// cannot have sub-teams, such as a sub-team.
    pub const fn phases(&self) -> u32 {
        self.reserved[1]
    }

    /// Ranks in the first group of a [`TeamKind::INTER`] team.
    pub const fn first_group_size(&self) -> u32 {
        self.reserved[2]
    }

    /// If it is known, ranks `r` and `s` share a host when `r / ranks % hosts == s / ranks % hosts`.
    /// Ranks may differ in whether they know it.
    pub fn ranks_in_a_row(&self) -> Option<u32> {
        Some(self.reserved[3]).filter(|&ranks| ranks > 0)
    }

    /// Sets [`Self::ranks_in_a_row`].
    pub fn with_ranks_in_a_row(mut self, ranks: Option<u32>) -> Self {
        self.reserved[3] = ranks.unwrap_or(0);
        self
    }
}

/// What a team's collectives mean. A BCOL meets only the kinds that its manifest `serves`.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct TeamKind(pub u32);

impl TeamKind {
    /// All ranks take part alike, as [`Collective`] describes.
    pub const INTRA: Self = Self(0);
    /// Two groups, the second numbered after the first, and data goes only from one to the other.
    ///
    /// *Each* is a block per rank of the other group, and a reduction's result comes from the other
    /// group's operands. A root has no block of its own. The rest of its group has no blocks, and
    /// gets [`RawCall::NO_ROOT`]. There is no scan and no reduce-scatter. A message may be shorter
    /// than its block, except in a reduction.
    pub const INTER: Self = Self(1);
    /// Blocks go along the edges of each rank's [`Neighborhood`]. They may have any lengths, and a
    /// message may be shorter than its block. [`Collective::ALLGATHER`] sends one block to all
    /// destinations, and [`Collective::ALLTOALL`] a block to each. There is no other collective.
    pub const NEIGHBORS: Self = Self(2);
    /// Only some ranks take part, to make a communicator. The sources of the [`Neighborhood`] list
    /// them, in one order on all. They make one [`Collective::ALLGATHER`], whose messages may use
    /// no tag but the call's own.
    ///
    /// Nothing tells a rank that another has failed, so one whose message fails goes on to the end,
    /// and passes on what its receive blocks held before.
    pub const GROUP: Self = Self(3);
}

/// One edge of a [`Neighborhood`].
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Neighbor {
    /// The rank at the other end, which may be this one.
    pub rank: u32,
    /// The block of a call that goes along this edge.
    pub block: u32,
}

/// A rank's edges. Several between the same two ranks match in the order in which they are listed.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Neighborhood {
    /// The edges along which this rank receives.
    pub sources: *const Neighbor,
    /// How many those are.
    pub indegree: usize,
    /// The edges along which it sends.
    pub destinations: *const Neighbor,
    /// How many those are.
    pub outdegree: usize,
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
    /// [`Self::neighborhood`], and then zeros.
    pub reserved: [usize; 4],
}

impl RawTeam {
    /// Null unless the team's kind has one. It lasts as long as `members`.
    pub fn neighborhood(&self) -> *const Neighborhood {
        std::ptr::with_exposed_provenance(self.reserved[0])
    }

    /// Sets [`Self::neighborhood`].
    pub fn set_neighborhood(&mut self, neighborhood: *const Neighborhood) {
        self.reserved[0] = neighborhood.expose_provenance();
    }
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
    /// [`Self::PERSISTENT`], [`Self::EXACT`], [`Self::BRACKETED`] and [`Self::OVERLAPPED`].
    pub flags: u32,
    /// What this rank gives.
    pub send: Blocks,
    /// What it gets.
    pub receive: Blocks,
    /// Null unless the collective reduces.
    pub reduction: *const Reduction,
    /// [`Self::ordinal`], and then zero.
    pub reserved: [usize; 2],
}

impl RawCall {
    /// Ranks may start this call in different orders among the team's others, and a later call
    /// may have the same tag: it is a persistent collective, an agreement, or an unordered step
    /// of a non-blocking one. All other calls start in one order on all ranks.
    pub const PERSISTENT: u32 = 1;
    /// A message that is shorter than its block is an [`Outcome::TRUNCATED`], even in a `v` form.
    /// The call is a step of another, which would pass the whole block on.
    pub const EXACT: u32 = 2;
    /// The reduction must be applied in the order of [`crate::bcol::Brackets`], however long it is.
    pub const BRACKETED: u32 = 4;
    /// For `start_step` in a blocking call: the step also advances while its caller is in others.
    pub const OVERLAPPED: u32 = 8;
    /// The root, on a rank that does not know it: see [`TeamKind::INTER`].
    pub const NO_ROOT: u32 = u32::MAX;
    /// How many algorithms a call can keep apart, each under a tag of its own.
    pub const ALGORITHMS: i32 = 3;

    /// A call with no root, tag or reduction.
    #[inline(always)]
    pub const fn new(collective: Collective, send: Blocks, receive: Blocks) -> Self {
        let reduction = std::ptr::null();
        Self { collective, root: 0, tag: 0, flags: 0, send, receive, reduction, reserved: [0; 2] }
    }

    /// For a non-blocking collective of the program's: a number that is the same on all ranks, and
    /// rises from each such call to the next. A rank whose arguments are wrong passes it over.
    #[inline(always)]
    pub fn ordinal(&self) -> Option<u64> {
        (self.reserved[0] as u64).checked_sub(1)
    }

    /// Sets [`Self::ordinal`].
    #[inline(always)]
    pub fn with_ordinal(mut self, ordinal: Option<u64>) -> Self {
        self.reserved[0] = ordinal.map_or(0, |number| number as usize + 1);
        self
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
    /// The operations that the core may advance on its progress thread.
    pub background: unsafe extern "C" fn(bcol: Instance, shape: Shape) -> Collectives,
    /// Lines for `--explain`. `team.members` outlives the call.
    pub explain: unsafe extern "C" fn(bcol: Instance, team: *const RawTeam) -> RString,
    /// Prepares a persistent collective, without communicating. What `call` points to, but not
    /// `call` itself, outlives the result. With no result, each start goes through `start`.
    pub init: unsafe extern "C" fn(module: Instance, call: *const RawCall) -> ROption<Instance>,
    /// As `start`, for a result of `init` that has no operation in flight.
    pub start_persistent: unsafe extern "C" fn(persistent: Instance) -> Instance,
    /// Ends a result of `init` that has no operation in flight, before its module is detached.
    pub free_persistent: unsafe extern "C" fn(persistent: Instance),
    /// For explaining a hang: see [`crate::bcol::Bcol::activity`].
    pub activity: unsafe extern "C" fn(bcol: Instance) -> ROption<u64>,
}

super::root_of_framework!(BcolRef, "bcol");
