//! MPICH's `MPIX_Stream`: a GPU's stream in whose order messages are made, or just a name for one of the
//! program's threads.

mod enqueue;
mod multiplex;
mod queue;

pub use enqueue::*;
pub use multiplex::*;

use crate::info::Hints;
use crate::{Array, Comm, Engine, Handle, Result, comm, device, fail};
use queue::Queue;
use std::cell::RefCell;
use std::rc::Rc;
use tutti_core::lock;

/// As MPICH has it. The handles follow.
const NULL: i32 = 0x3c00_0000;

pub(crate) struct Stream {
    handle: i32,
    /// Only if it is a GPU's.
    queue: Option<Rc<Queue>>,
}

pub(crate) struct Streams(RefCell<Vec<Option<Rc<Stream>>>>);

/// The streams of a communicator that was made with some.
pub(crate) struct Attached {
    own: Vec<Option<Rc<Stream>>>,
    lanes: Option<multiplex::Lanes>,
}

impl Streams {
    pub const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    /// Whether threads of Tutti's may make messages for the program.
    pub fn has_workers(&self) -> bool {
        self.0.borrow().iter().flatten().any(|stream| stream.queue.is_some())
    }

    /// `None` for `MPIX_STREAM_NULL`.
    fn get(&self, handle: i32) -> Result<Option<Rc<Stream>>> {
        let found = self.0.borrow().get(slot(handle)).cloned().flatten();
        let unknown = || fail!(ERR_ARG, "stream is {handle:#x}, which is no live stream");
        (handle != NULL).then(|| found.ok_or_else(unknown)).transpose()
    }
}

fn slot(handle: i32) -> usize {
    handle.wrapping_sub(NULL + 1) as usize
}

pub fn create(mpi: &Engine, hints: Hints) -> Result<i32> {
    let text = |key| hints.as_ref().and_then(|hints| hints.parsed::<String>(key));
    let adopted = text("type").map(|name| adopt(mpi, &name, text("value"))).transpose()?;
    let mut all = mpi.streams.0.borrow_mut();
    let index = all.iter().position(Option::is_none).unwrap_or(all.len());
    let handle = NULL + 1 + index as i32;
    let queue = adopted.map(|stream| Queue::start(handle, stream)).transpose()?;
    let len = all.len().max(index + 1);
    all.resize(len, None);
    all[index] = Some(Rc::new(Stream { handle, queue }));
    Ok(handle)
}

fn adopt(mpi: &Engine, name: &str, value: Option<String>) -> Result<tutti_device::ProgramStream> {
    // The digits are those of its bytes in memory.
    let value = value.filter(|it| it.len() == 2 * size_of::<usize>());
    let value = value.and_then(|it| usize::from_str_radix(&it, 16).ok()).map(usize::from_be);
    let stream = value.map(tutti_abi::accelerator::Stream).ok_or_else(|| {
        fail!(
            ERR_INFO_VALUE,
            "info has a type, but its value is no handle; set it with MPIX_Info_set_hex"
        )
    })?;
    for accelerator in mpi.devices.drivers(mpi)?.iter().flat_map(|it| &it.accelerator) {
        // SAFETY: the program's word.
        let adopted = lock::released(|| unsafe { accelerator.adopt(name, stream) });
        if let Some(adopted) = adopted.map_err(device::failure)? {
            return Ok(adopted);
        }
    }
    Err(fail!(
        ERR_INFO_VALUE,
        "info's type is {name}, which is the stream of no accelerator that is in use; give \
         cudaStream_t or hipStream_t, and see that `accelerator` allows that driver"
    ))
}

/// Waits for what has been enqueued. Its communicators then take no more.
pub fn free(mpi: &Engine, handle: &mut i64) -> Result<()> {
    let stream = mpi.streams.get(*handle as i32)?;
    let stream = stream.ok_or_else(|| fail!(ERR_ARG, "stream is MPIX_STREAM_NULL"))?;
    let drained = stream.queue.as_ref().map_or(Ok(()), |queue| queue.finish());
    mpi.streams.0.borrow_mut()[slot(stream.handle)] = None;
    *handle = NULL.into();
    // Freeing pinned memory waits for the other streams, which may wait for this thread.
    let last = stream.queue.as_ref().filter(|_| !mpi.streams.has_workers());
    drained.and(last.map_or(Ok(()), |queue| queue.trim()))
}

fn attach(mpi: &Engine, parent: &Rc<Comm>, attached: Attached) -> Result<Handle<Comm>> {
    let handle = comm::dup(mpi, parent)?;
    mpi.object(handle, "newcomm")?.streams.get_or_init(|| Box::new(attached));
    Ok(handle)
}

pub fn comm_create(mpi: &Engine, parent: &Rc<Comm>, stream: i32) -> Result<Handle<Comm>> {
    attach(mpi, parent, Attached { own: vec![mpi.streams.get(stream)?], lanes: None })
}

pub fn comm_create_multiplex(
    mpi: &Engine,
    parent: &Rc<Comm>,
    count: usize,
    streams: Array,
) -> Result<Handle<Comm>> {
    let own =
        streams.ints(count)?.into_iter().map(|it| mpi.streams.get(it)).collect::<Result<_>>()?;
    let lanes = Some(multiplex::Lanes::new(mpi, parent, count)?);
    attach(mpi, parent, Attached { own, lanes })
}

pub fn of_comm(_: &Engine, comm: &Comm, index: i32) -> Result<i32> {
    let stream = comm.streams.get().and_then(|it| it.own.get(index as usize)?.as_ref());
    Ok(stream.map_or(NULL, |it| it.handle))
}

pub fn progress(mpi: &Engine, stream: i32) -> Result<()> {
    mpi.streams.get(stream).and_then(|_| crate::request::progress(mpi))
}
