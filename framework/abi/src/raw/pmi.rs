use super::{Answer, HostHandle, Instance};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RSlice, RStr, RVec};

/// What the launcher started.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default)]
pub struct Job {
    /// This process.
    pub rank: u32,
    /// Processes in the job.
    pub size: u32,
    /// Hosts that they are on.
    pub hosts: u32,
    /// Which of the launch's programs this is.
    pub program: u32,
    /// How many processes could usefully run.
    pub universe: u32,
    /// Zero, but for what [`Self::joined_only_once`] sets.
    pub reserved: [u32; 7],
}

impl Job {
    /// Says that the launcher's fence cannot be trusted after a process has left and come back. Where
    /// its transports allow, a process then pauses at `MPI_Finalize`, and closes only at its exit.
    pub fn joined_only_once(mut self) -> Self {
        self.reserved[0] = 1;
        self
    }

    /// See [`Self::joined_only_once`].
    pub fn is_joined_only_once(&self) -> bool {
        self.reserved[0] != 0
    }
}

/// A launcher's client. [`crate::pmi::Pmi`] states each entry's contract.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = PmiRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct PmiTable {
    pub open: unsafe extern "C" fn(host: HostHandle) -> Answer<Instance>,
    pub job: unsafe extern "C" fn(pmi: Instance) -> Job,
    pub host_of: unsafe extern "C" fn(pmi: Instance, rank: u32) -> u32,
    pub local_ranks: unsafe extern "C" fn(pmi: Instance) -> RVec<u32>,
    /// The descriptor becomes the caller's.
    pub host_memory: unsafe extern "C" fn(pmi: Instance) -> ROption<i32>,
    pub put:
        unsafe extern "C" fn(pmi: Instance, key: RStr<'_>, value: RSlice<'_, u8>) -> Answer<()>,
    pub fence: unsafe extern "C" fn(pmi: Instance) -> Answer<()>,
    pub get: unsafe extern "C" fn(pmi: Instance, rank: u32, key: RStr<'_>) -> Answer<RVec<u8>>,
    pub abort: unsafe extern "C" fn(pmi: Instance, status: i32, message: RStr<'_>),
    /// The instance is gone afterwards.
    #[sabi(last_prefix_field)]
    pub close: unsafe extern "C" fn(pmi: Instance) -> Answer<()>,
    /// The descriptor becomes the caller's.
    pub deaths: unsafe extern "C" fn(pmi: Instance) -> Answer<i32>,
    pub pause: unsafe extern "C" fn(pmi: Instance, paused: bool) -> Answer<()>,
}

super::root_of_framework!(PmiRef, "pmi");
