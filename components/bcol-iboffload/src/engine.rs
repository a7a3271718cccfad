//! What runs chains of tasks. [`crate::software`] does it on the CPU; an adapter could instead.

use crate::chain::Step;
use bytemuck::{Pod, Zeroable};
use std::os::fd::BorrowedFd;
use tutti_abi::Target;
use tutti_abi::bcol::Reducer;

/// A team's management queue: it runs chains strictly in the order posted.
pub trait Engine {
    /// Takes a whole chain, which is not empty. Sequence numbers rise by one from zero.
    fn post(&mut self, sequence: u64, chain: &[Task]);

    /// Does what it can without waiting, and returns whether that was anything. After an error it
    /// is only dropped, and a dropped engine touches no task's memory.
    fn advance(&mut self, events: &mut Vec<(u64, Event)>) -> Result<bool, Failure>;

    /// Whether it has sent anything that has not arrived.
    fn is_sending(&self) -> bool;

    /// Makes the descriptor readable at the next completion. Advance once more before
    /// sleeping on it.
    fn arm(&self) -> Result<(), Failure>;

    /// The descriptor that [`Self::arm`] speaks of.
    fn descriptor(&self) -> BorrowedFd<'_>;
}

#[derive(Clone, Copy)]
pub struct Task {
    pub step: Step<Target<'static>>,
    pub extent: Extent,
    pub reducer: Option<Reducer<'static>>,
}

/// The size of a collective's blocks. It heads every message, to show if ranks disagree.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Extent {
    pub len: u64,
    pub pieces: u64,
}

/// What has become of a chain.
#[derive(Clone, Copy)]
pub enum Event {
    /// It took a message of another length than its own.
    Mismatched,
    /// Its last task has run: it is complete for MPI.
    Ran,
    /// It has run and its sends have arrived: it is complete on the network.
    Delivered,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error(
        "a transfer on {port} ended with {status}. Check the link, or choose another with bcol_iboffload_if_include"
    )]
    Connection { rank: usize, port: String, status: String },
    #[error(
        "a collective has blocks of {own} bytes here, and of {theirs} on rank {rank} of its team. All ranks must give the same length"
    )]
    Lengths { rank: usize, own: u64, theirs: u64 },
    #[error("{0}")]
    Device(String),
    #[error("no port is active and allowed by bcol_iboffload_if_include and if_exclude")]
    NoPort,
    #[error("bcol_iboffload_{name} asks for {wanted}, and the limit of {port} is {most}")]
    BeyondLimit { name: &'static str, wanted: usize, port: String, most: usize },
}

impl From<tutti_verbs::Error> for Failure {
    fn from(error: tutti_verbs::Error) -> Self {
        Self::Device(error.to_string())
    }
}
