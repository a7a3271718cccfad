//! `tutti status`: what the ranks of a running job are doing. They take no part in it, so a job that
//! nobody asks pays nothing.

mod door;
mod stacks;
mod summary;
mod survey;
mod tracee;

pub use door::Door;
pub use survey::{Subject, Survey};

use serde::{Deserialize, Serialize};

/// What an agent has seen of one of its ranks.
#[derive(Debug, Serialize, Deserialize)]
pub struct RankView {
    rank: u32,
    process: i32,
    /// `None` before `MPI_Init`, and where the system does not let one process read another.
    share_in_mpi: Option<f64>,
    /// The innermost frame first, or why there is none.
    stack: Option<Result<Vec<StackFrame>, String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct StackFrame {
    function: String,
    /// Its line, or else its file. An MPI function has neither.
    place: Option<String>,
}
