//! What the processes of one host share.

mod board;
mod budget;
mod cores;
mod handover;
mod headroom;
mod memory;
mod nodes;
mod segments;

pub use board::{ANNEX_VARIABLE, Board, Core};
pub use budget::Budget;
pub use cores::move_thread_to;
pub use headroom::has_address_space;
pub use memory::{HostMemory, User};
pub use nodes::{has_several_nodes, prefer_node};
pub use tutti_launch_protocol::random_word;

use crate::error::{Error, Result};
use crate::launcher::Launcher;

/// Gets the memory file that this host's ranks have in common, and joins its board.
pub fn join(launcher: &Launcher, host_ranks: &[u32]) -> Result<(HostMemory, Board)> {
    let job = launcher.job();
    let local_rank = host_ranks
        .binary_search(&job.rank)
        .map_err(|_| Error::NotAmongLocalRanks(host_ranks.into()))?;
    let given = launcher.host_memory();
    let is_given = given.is_some();
    let file = given.map_or_else(|| handover::share_memory_file(launcher, host_ranks), Ok)?;
    let memory = HostMemory::new(file)?;
    let mut board = Board::join(&memory, local_rank, host_ranks.len())?;
    board.may_be_split = !is_given && host_ranks.len() > 1 && job.name().is_some();
    Ok((memory, board))
}
