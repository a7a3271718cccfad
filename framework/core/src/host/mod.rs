//! What the processes of one host share.

mod board;
mod cores;
mod handover;
mod headroom;
mod memory;
mod segments;

pub use board::{ANNEX_VARIABLE, Board};
pub use headroom::has_address_space;
pub use memory::{HostMemory, User};
pub use tutti_launch_protocol::random_word;

use crate::error::{Error, Result};
use crate::launcher::Launcher;

/// Gets the memory file that this host's ranks have in common, and joins its board.
pub fn join(launcher: &Launcher, host_ranks: &[u32]) -> Result<(HostMemory, Board)> {
    let job = launcher.job();
    let local_rank = host_ranks
        .binary_search(&job.rank)
        .map_err(|_| Error::NotAmongLocalRanks(host_ranks.into()))?;
    let file = match launcher.host_memory() {
        Some(file) => file,
        None => handover::share_memory_file(launcher, host_ranks)?,
    };
    let memory = HostMemory::new(file)?;
    let board = Board::join(&memory, local_rank, host_ranks.len())?;
    Ok((memory, board))
}
