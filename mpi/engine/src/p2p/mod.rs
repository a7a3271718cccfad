//! Point-to-point messages.

mod blocking;
mod buffered;
mod exchange;
mod nonblocking;
mod persistent;
mod probe;
mod throttle;
mod transfer;

pub use blocking::*;
pub use buffered::*;
pub(crate) use exchange::{Exchange, Occasion};
pub use nonblocking::*;
pub use persistent::*;
pub use probe::*;
pub(crate) use throttle::Throttle;
pub(crate) use transfer::Transfer;

use crate::comm::Assertion;
use crate::constants::{ANY_SOURCE, PROC_NULL};
use crate::{Comm, Error, Result, fail};
use tutti_abi::Peer;
use tutti_abi::raw::Envelope;

/// The wildcard tag, as the functions here take it.
pub const ANY_TAG: i32 = Envelope::ANY;

/// Where a send goes, or `None` for `MPI_PROC_NULL`.
#[inline(always)]
pub(crate) fn outgoing(comm: &Comm, dest: i32, tag: i32) -> Result<Option<Envelope>> {
    match dest {
        _ if comm.is_open_to(dest) => Ok(Some(comm.envelope_to(dest, in_register(tag)))),
        PROC_NULL => Ok(None),
        _ => Err(bad_rank(comm, "dest", dest, "MPI_PROC_NULL")),
    }
}

/// The compiler may spill a tag as 32 bits and load it as 64. That load waits for all earlier stores, and
/// so for the last message's cache line to come from its reader.
#[inline(always)]
fn in_register(tag: i32) -> i32 {
    let mut word = tag as u32 as usize;
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) word, options(nomem, nostack, preserves_flags))
    };
    word as i32
}

/// What a receive matches, or `None` for `MPI_PROC_NULL`.
#[inline(always)]
pub(crate) fn incoming(comm: &Comm, source: i32, tag: i32) -> Result<Option<Envelope>> {
    if tag == ANY_TAG && comm.hints.has(Assertion::NoAnyTag) {
        return Err(Assertion::NoAnyTag.broken());
    }
    match source {
        _ if comm.is_open_to(source) => Ok(Some(comm.envelope_from(source, tag))),
        ANY_SOURCE if comm.hints.has(Assertion::NoAnySource) => {
            Err(Assertion::NoAnySource.broken())
        }
        ANY_SOURCE => Ok(Some(Envelope {
            peer: Peer::ANY,
            context: comm.context(),
            source: Envelope::ANY,
            tag,
        })),
        PROC_NULL => Ok(None),
        _ => Err(bad_rank(comm, "source", source, "MPI_ANY_SOURCE or MPI_PROC_NULL")),
    }
}

#[cold]
#[inline(never)]
fn bad_rank(comm: &Comm, name: &str, rank: i32, others: &str) -> Error {
    let last = comm.peer_count() - 1;
    let no_such = || fail!(ERR_RANK, "{name} is {rank}; it must be from 0 to {last}, or {others}");
    comm.require_unrevoked().err().unwrap_or_else(no_such)
}
