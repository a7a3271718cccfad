use super::{Answer, Instance, Outcome, Peer, RawCall, Request, Route, Transport};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RSlice, RStr, RString, RVec};
use std::sync::atomic::AtomicU32;

/// Where a process runs.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Equal for processes that can share memory.
    pub host: u32,
    /// For a process on this host, a small number by which all processes here know it. Otherwise
    /// `u32::MAX`.
    pub seat: u32,
}

/// The parts of a machine that a process was bound to when it joined its job.
///
/// Processes of one host that have the same number for a part share that part. The number is
/// [`Self::UNKNOWN`] for a process that may run on several, and for one of another host or job.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Locality {
    /// As in [`Place`].
    pub host: u32,
    /// The socket.
    pub socket: u32,
    /// The kernel's number for the memory node.
    pub memory_node: u32,
    /// The last level of cache.
    pub cache: u32,
    /// Zero.
    pub reserved: [u32; 4],
}

impl Locality {
    /// Names no part.
    pub const UNKNOWN: u32 = u32::MAX;

    /// For a process of which only the host is known.
    pub const fn on_host(host: u32) -> Self {
        let unknown = Self::UNKNOWN;
        Self { host, socket: unknown, memory_node: unknown, cache: unknown, reserved: [0; 4] }
    }
}

/// What is known of the job at start-up: hints for sizing, never bounds.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Surroundings {
    /// This process.
    pub me: Peer,
    /// Processes that were started together.
    pub ranks: u32,
    /// Those of them on this host.
    pub local_ranks: u32,
    /// Whether this host's processes take turns on its cores. The same on all of them.
    pub crowded: bool,
    /// Whether the job goes on when processes die. The same on all of them. A BCOL whose waits
    /// do not all end with its messages must then step aside.
    pub tolerant: bool,
    /// Whether the job has met processes of another job that share no memory with this one. They
    /// may be on any machine, this one included.
    pub visited: bool,
    /// [`Self::is_named`], and then zeros.
    pub reserved: [u32; 4],
}

impl Surroundings {
    /// Whether the user asked for the calling component by name. If not, it should step aside where
    /// it would do worse than the next.
    pub fn is_named(&self) -> bool {
        self.reserved[0] != 0
    }
}

/// Shared memory, as mapped in this process.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Mapping {
    /// Names the memory to other processes of this host.
    pub key: u64,
    /// Aligned to a page.
    pub base: *mut u8,
    /// In bytes.
    pub len: usize,
}

/// How a counter's value is to be read.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterKind(pub u32);

impl CounterKind {
    /// It only grows.
    pub const TOTAL: Self = Self(0);
    /// How much of something is in use now.
    pub const LEVEL: Self = Self(1);
    /// The highest that a level has been.
    pub const PEAK: Self = Self(2);
}

/// The core's services, and the core's own name for the component that they were given to.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct HostHandle {
    /// The services.
    pub table: HostRef,
    /// The first argument of each.
    pub caller: Instance,
}

/// A condition that [`HostTable::wait`] waits for.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Condition {
    /// The argument of `holds`.
    pub state: Instance,
    /// Called under the caller's channel lock. It may start messages, but must not wait.
    pub holds: unsafe extern "C" fn(state: Instance) -> bool,
}

/// A message of a collective that has long been pending.
#[repr(C)]
#[derive(StableAbi, Clone, Copy)]
pub struct Stalled {
    /// [`super::RawTeam::members`].
    pub members: Instance,
    /// The pending request.
    pub request: *mut Request,
    /// The rank at its other end.
    pub rank: u32,
    /// Whether it is a send.
    pub is_send: bool,
    /// [`Outcome::PENDING`], unless the call has failed and only waits to see its messages out.
    pub call: Outcome,
}

/// What the core does for components. [`crate::Host`] describes each entry.
///
/// A `pmi` component is opened before there are peers, and may use only the first four.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = HostRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct HostTable {
    pub verbosity: unsafe extern "C" fn(caller: Instance) -> i32,
    /// Prints one line. `verbosity` is the least at which the user wants it.
    pub log: unsafe extern "C" fn(caller: Instance, verbosity: i32, line: RStr<'_>),
    /// A parameter's value in canonical form: see [`crate::params`].
    pub param: unsafe extern "C" fn(caller: Instance, name: RStr<'_>) -> ROption<RString>,
    /// Never returns.
    pub fatal: unsafe extern "C" fn(caller: Instance, message: RStr<'_>),

    /// The result lives as long as the process, and is used under its channel's lock.
    pub counter: unsafe extern "C" fn(
        caller: Instance,
        name: RStr<'_>,
        kind: CounterKind,
        help: RStr<'_>,
    ) -> *mut u64,

    pub surroundings: unsafe extern "C" fn(caller: Instance) -> Surroundings,
    pub place: unsafe extern "C" fn(caller: Instance, peer: Peer) -> Place,
    pub peer_in_seat: unsafe extern "C" fn(caller: Instance, seat: u32) -> Peer,
    pub identity: unsafe extern "C" fn(caller: Instance, peer: Peer) -> u64,
    pub peer_with_identity: unsafe extern "C" fn(caller: Instance, identity: u64) -> ROption<Peer>,
    pub describe: unsafe extern "C" fn(caller: Instance, peer: Peer) -> RString,
    pub publish: unsafe extern "C" fn(caller: Instance, address: RSlice<'_, u8>),
    pub lookup: unsafe extern "C" fn(caller: Instance, peer: Peer) -> ROption<RVec<u8>>,
    pub peer_failed: unsafe extern "C" fn(caller: Instance, peer: Peer, reason: RStr<'_>),

    pub create_segment: unsafe extern "C" fn(caller: Instance, len: usize) -> Answer<Mapping>,
    pub attach_segment:
        unsafe extern "C" fn(caller: Instance, key: u64, len: usize) -> Answer<Mapping>,
    /// Unmaps. With `discard`, the memory goes back to the system once no process has it mapped.
    pub detach_segment: unsafe extern "C" fn(caller: Instance, mapping: Mapping, discard: bool),

    /// A word that is zero while a process of this host is awake. It lives as long as this process.
    pub doorbell: unsafe extern "C" fn(caller: Instance, peer: Peer) -> *const AtomicU32,
    pub wake: unsafe extern "C" fn(caller: Instance, doorbell: *const AtomicU32),
    pub watch: unsafe extern "C" fn(caller: Instance, descriptor: i32),
    pub poll_soon: unsafe extern "C" fn(caller: Instance),
    pub poll_now_and_then: unsafe extern "C" fn(caller: Instance),
    pub wait: unsafe extern "C" fn(caller: Instance, condition: Condition),

    /// For a PML that `uses btl`: the open BTLs are numbered from zero. More may be opened later.
    pub transport: unsafe extern "C" fn(caller: Instance, index: u32) -> ROption<Transport>,
    /// For a PML that `uses btl`: the BTL of the highest priority that reaches `peer`.
    #[sabi(last_prefix_field)]
    pub route: unsafe extern "C" fn(caller: Instance, peer: Peer) -> ROption<Route>,

    pub is_away: unsafe extern "C" fn(caller: Instance) -> bool,
    /// A count that rises a few times a second while the process waits. It lives as long as the
    /// process, and is read under its channel's lock.
    pub stall_clock: unsafe extern "C" fn(caller: Instance) -> *const u32,
    /// For a BCOL, each time that the stall clock rises while a message has long been pending. The
    /// core asks the other rank whether it has left the collective, and if so ends the request: a
    /// receive as [`Outcome::CANCELLED`].
    pub stalled: unsafe extern "C" fn(caller: Instance, message: Stalled),

    pub locality: unsafe extern "C" fn(caller: Instance, peer: Peer) -> Locality,
    /// For a BCOL, whose team has [`super::Shape::phases`]: a team of some of its ranks, this one
    /// among them, that the other BCOLs serve. `members` is [`super::RawTeam::members`].
    pub create_subteam: unsafe extern "C" fn(
        caller: Instance,
        members: Instance,
        ranks: RSlice<'_, u32>,
    ) -> Instance,
    /// Ends a sub-team that has no step in flight.
    pub free_subteam: unsafe extern "C" fn(caller: Instance, subteam: Instance),
    /// Lines that say which BCOLs serve a sub-team.
    pub explain_subteam: unsafe extern "C" fn(caller: Instance, subteam: Instance) -> RString,
    /// As [`super::BcolTable::run`], on a sub-team. `step` has the tag of the call that it is part of.
    pub run_step: unsafe extern "C" fn(
        caller: Instance,
        subteam: Instance,
        step: *const RawCall,
        phase: u32,
    ) -> Outcome,
    /// As [`super::BcolTable::start`], with the arguments of `run_step`.
    pub start_step: unsafe extern "C" fn(
        caller: Instance,
        subteam: Instance,
        step: *const RawCall,
        phase: u32,
    ) -> Instance,
    /// As [`super::BcolTable::advance`].
    pub advance_step: unsafe extern "C" fn(caller: Instance, operation: Instance) -> Outcome,
    /// As [`super::BcolTable::abstain`], with the arguments of `run_step`.
    pub abstain_from_step: unsafe extern "C" fn(
        caller: Instance,
        subteam: Instance,
        step: *const RawCall,
        phase: u32,
        cause: Outcome,
    ),
    /// Notes that the call with `tag` will send nothing more. Returns the cause of its failure.
    pub fail_call: unsafe extern "C" fn(
        caller: Instance,
        members: Instance,
        tag: i32,
        outcome: Outcome,
    ) -> Outcome,
    /// Has the team's BCOLs of lower priority carry out a blocking call, and waits for it.
    pub delegate:
        unsafe extern "C" fn(caller: Instance, members: Instance, call: *const RawCall) -> Outcome,
    /// While `is_busy` was last true, the caller's channel is polled even if the program is away.
    pub keep_polling: unsafe extern "C" fn(caller: Instance, is_busy: bool),
    /// Takes `bytes` from the caller's part of the host's budget, or gives them back if negative.
    /// Returns what is left, which may be negative.
    pub charge: unsafe extern "C" fn(caller: Instance, bytes: isize) -> isize,
    /// Has the pages of `mapping` that are not yet touched lie on the memory node of `peer`.
    pub place_segment: unsafe extern "C" fn(caller: Instance, mapping: Mapping, peer: Peer),
    // New entries go here.
}
