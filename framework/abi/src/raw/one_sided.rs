use abi_stable::StableAbi;
use abi_stable::std_types::RVec;

/// What a PML offers for reaching a peer's memory without that peer's program taking part.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OneSided {
    /// Whether it has registration, put, get and flush.
    pub transfers: bool,
    /// Whether the atomic kinds of [`AccessKind`] are worth trying, on 4 and 8 bytes. All that it
    /// does not decline are atomic with one another.
    pub atomics: bool,
    /// Whether those are atomic with the target CPU's own, and not only with one another.
    pub atomic_with_cpu: bool,
    /// Zero.
    pub reserved: [u8; 13],
}

/// Memory of this process that a peer may reach.
#[repr(C)]
#[derive(StableAbi, Debug)]
pub struct Registered {
    /// The PML's name for it.
    pub handle: u64,
    /// What a peer needs to attach it.
    pub key: RVec<u8>,
}

/// What is done to a peer's memory. The atomic kinds fetch the value that was there before.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccessKind(pub u32);

#[allow(missing_docs)]
impl AccessKind {
    pub const PUT: Self = Self(0);
    pub const GET: Self = Self(1);
    pub const ADD: Self = Self(2);
    pub const AND: Self = Self(3);
    pub const OR: Self = Self(4);
    pub const XOR: Self = Self(5);
    pub const SWAP: Self = Self(6);
    pub const COMPARE_AND_SWAP: Self = Self(7);
}

/// One access to a peer's memory. Its length is that of the request's buffer.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Access {
    /// What to do.
    pub kind: AccessKind,
    /// What `attach` returned for the memory.
    pub attached: u64,
    /// In the peer's address space, within that memory. For an atomic, a multiple of its length.
    pub address: u64,
    /// For an atomic: the value to combine or to swap in.
    pub operand: u64,
    /// For [`AccessKind::COMPARE_AND_SWAP`]: the value that must be there.
    pub expected: u64,
    /// Zero.
    pub reserved: [u64; 2],
}
