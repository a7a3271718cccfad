//! Partitioned messages.
//!
//! A receive takes a context for itself alone, and offers it to its peer under the program's tag.
//! Sends take the offers in order, which is all the matching there is. From then on, each run of
//! partitions that becomes ready goes at once, as a [`Header`] and then its data.

mod offer;
mod receive;
mod send;

pub(crate) use offer::Unmatched;
pub use receive::{arrived, receive_init};
pub use send::{ready, ready_list, ready_range, send_init};

use crate::constants::PROC_NULL;
use crate::datatype::Data;
use crate::request::{self, Recipe, Request, State};
use crate::{Comm, Engine, Handle, Region, Result, fail};
use std::cell::Cell;
use std::rc::Rc;
use tutti_abi::raw::Buffer;

const HEADER_TAG: i32 = 0;
const DATA_TAG: i32 = 1;

/// In the sender's partitions, which need not be the receiver's.
#[derive(Clone, Copy, Default)]
struct Header {
    first: usize,
    count: usize,
    /// How many the whole message has.
    of: usize,
    bytes_each: usize,
}

/// The arguments that describe the message, not yet checked.
#[derive(Clone, Copy)]
pub struct Partitions {
    partitions: i32,
    each: Region,
}

impl Partitions {
    /// # Safety
    /// As for [`Region::new`].
    pub unsafe fn new(
        address: *mut u8,
        partitions: i32,
        count: i64,
        datatype: Handle<crate::datatype::Type>,
        _: &[&str; 4],
        subject: crate::Subject,
    ) -> Self {
        let names = &["buf", "count", "datatype"];
        // SAFETY: the caller's promise.
        let each = unsafe { Region::new(address, count, datatype, names, subject) };
        Self { partitions, each }
    }

    fn check(self, mpi: &Engine) -> Result<Message> {
        let Self { partitions, each } = self;
        let negative = |_| fail!(ERR_ARG, "partitions is {partitions}; it cannot be negative");
        let count = usize::try_from(partitions).map_err(negative)?;
        let total =
            if each.count < 0 { each.count } else { each.count.saturating_mul(count as i64) };
        let data = Region { count: total, ..each }.check(mpi)?;
        Ok(Message { count, bytes_each: data.buffer.len.checked_div(count).unwrap_or(0), data })
    }
}

struct Message {
    data: Data,
    /// Partitions.
    count: usize,
    bytes_each: usize,
}

impl Message {
    fn index(&self, partition: i64) -> Result<usize> {
        let count = self.count;
        let index = usize::try_from(partition).ok().filter(|&index| index < count);
        index.ok_or_else(|| fail!(ERR_ARG, "partition is {partition}, but there are {count}"))
    }
}

/// Whether there is a peer: `rank` is not `MPI_PROC_NULL`.
fn is_somebody(comm: &Comm, rank: i32, name: &'static str) -> Result<bool> {
    let last = comm.peer_count() - 1;
    match comm.has_peer(rank) || rank == PROC_NULL {
        true => Ok(rank != PROC_NULL),
        false => {
            Err(fail!(ERR_RANK, "{name} is {rank}; it must be from 0 to {last}, or MPI_PROC_NULL"))
        }
    }
}

fn buffer_of<T>(value: &Cell<T>) -> Buffer {
    Buffer::contiguous(value.as_ptr().cast(), size_of::<T>())
}

/// What `handle` stands for, which must have come from the function `maker`, and its state.
fn operation<T: Recipe>(
    mpi: &Engine,
    handle: Handle<Request>,
    maker: &'static str,
) -> Result<(Rc<T>, State)> {
    let found = request::recipe_of(mpi.requests.find(mpi, handle)?);
    found.ok_or_else(|| fail!(ERR_REQUEST, "request did not come from {maker}"))
}
