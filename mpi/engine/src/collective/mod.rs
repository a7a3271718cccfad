//! Collectives. Each function checks its arguments and returns a [`Plan`], which the blocking,
//! non-blocking and persistent forms then carry out in their own ways.

pub mod abstain;

mod extras;
mod movement;
mod neighbor;
mod plan;
mod reduction;
mod scratch;

pub use movement::*;
pub use neighbor::*;
pub use plan::Plan;
pub use reduction::*;

use crate::constants::{PROC_NULL, ROOT};
use crate::{Comm, Error, Result, fail};

/// This rank's role in a collective that has a root.
#[derive(Clone, Copy)]
struct Role {
    is_root: bool,
    /// Whether it has a block of its own, which an inter-communicator's root group has not.
    is_member: bool,
    root: u32,
}

impl Role {
    /// In a collective that gives every rank what a root would get.
    const EVERYONE: Self = Self { is_root: true, is_member: true, root: 0 };

    #[inline(always)]
    fn new(comm: &Comm, root: i32) -> Result<Self> {
        let (is_root, is_member) = match root {
            _ if comm.has_peer(root) => (root == comm.rank && !comm.is_inter, true),
            ROOT | PROC_NULL if comm.is_inter => (root == ROOT, false),
            _ => return Err(bad_root(comm, root)),
        };
        let root = if comm.is_inter { comm.root_in_both_groups(root) } else { root as u32 };
        Ok(Self { is_root, is_member, root })
    }
}

#[cold]
fn bad_root(comm: &Comm, root: i32) -> Error {
    let others = if comm.is_inter { ", or MPI_ROOT or MPI_PROC_NULL" } else { "" };
    fail!(ERR_ROOT, "root is {root}; it must be from 0 to {}{others}", comm.peer_count() - 1)
}

#[cold]
fn aliased(send: &'static str, receive: &'static str) -> Error {
    fail!(ERR_BUFFER, "{send} and {receive} are the same memory; use MPI_IN_PLACE, or two buffers")
}
