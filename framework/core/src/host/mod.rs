//! What the processes of one host share.

mod board;
mod cores;
mod handover;
mod headroom;
mod memory;
mod segments;

pub use board::{ANNEX_VARIABLE, Board};
pub use headroom::has_address_space;
pub use memory::{HostMemory, Need};
pub use tutti_launch_protocol::random_word;

use crate::launcher::Launcher;

/// Gets the memory file that this host's ranks have in common, and takes a seat on its board.
pub fn join(launcher: &Launcher, local_ranks: &[u32]) -> Result<(HostMemory, Board), String> {
    let job = launcher.job();
    let seat = local_ranks.binary_search(&job.rank).map_err(|_| {
        format!(
            "the launcher lists ranks {local_ranks:?} on this host, and this is not one of them"
        )
    })?;
    let file = match launcher.host_memory() {
        Some(file) => file,
        None => handover::share_memory_file(launcher, local_ranks)?,
    };
    let memory = HostMemory::new(file)?;
    let board = Board::join(&memory, seat, local_ranks.len())?;
    Ok((memory, board))
}
