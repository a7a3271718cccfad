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
    /// [`Self::ranks_in_a_row`], the two halves of [`Self::name`], and then zeros.
    pub reserved: [u32; 7],
}

impl Job {
    /// Says that rank `r` is on host `r / ranks % hosts`, so that nobody need ask for each.
    pub fn with_ranks_in_a_row(mut self, ranks: Option<u32>) -> Self {
        self.reserved[0] = ranks.unwrap_or(0);
        self
    }

    /// See [`Self::with_ranks_in_a_row`].
    pub fn ranks_in_a_row(&self) -> Option<u32> {
        Some(self.reserved[0]).filter(|&ranks| ranks > 0)
    }

    /// Gives the launcher's name for the job, which no other that runs now has. The ranks of a host
    /// then find one another with no fence.
    pub fn named(mut self, name: &[u8]) -> Self {
        // FNV-1a, which is the same in every build.
        let mix = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        let hash = name.iter().fold(0xcbf2_9ce4_8422_2325, mix).max(1);
        (self.reserved[1], self.reserved[2]) = ((hash >> 32) as u32, hash as u32);
        self
    }

    /// A hash of what [`Self::named`] was given.
    pub fn name(&self) -> Option<u64> {
        Some(u64::from(self.reserved[1]) << 32 | u64::from(self.reserved[2])).filter(|&it| it != 0)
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
