//! Buffered sends.
//!
//! An attached buffer sets how many bytes may be on their way. The copies themselves are on the
//! heap, so the buffer never fragments.

use super::blocking::sent_at_once;
use super::{Throttle, Transfer, outgoing};
use crate::constants::BUFFER_AUTOMATIC;
use crate::datatype::Data;
use crate::request::{self, Operation, Request, State};
use crate::session::Session;
use crate::{Comm, Engine, Handle, Region, Result, Status, fail};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use tutti_abi::raw::Envelope;

const AUTOMATIC_BYTES: usize = 32 << 20;
/// What a message takes besides its bytes, here and in the PML.
const OVERHEAD: usize = 512;

/// The process's buffer, a session's or a communicator's.
pub(crate) struct SendBuffer {
    attached: Cell<Option<(*mut u8, usize)>>,
    used: Cell<usize>,
    parcels: RefCell<VecDeque<Rc<Parcel>>>,
    /// For the bytes in an automatic buffer.
    throttle: Throttle,
}

/// A buffered message. As a request it is complete from the start, unless it is being cancelled.
pub(super) struct Parcel {
    transfer: Transfer,
    bytes: Vec<u8>,
    comm: Rc<Comm>,
    is_regretted: Cell<bool>,
}

impl Operation for Parcel {
    fn state(&self) -> State {
        State::complete_if(!self.is_regretted.get() || self.transfer.is_done())
    }

    fn report(&self) -> (Status, Result<()>) {
        (self.transfer.send_status(), Ok(()))
    }

    fn cancel(&self) -> Result<()> {
        self.is_regretted.set(true);
        // SAFETY: its request keeps it while it is pending.
        unsafe { self.transfer.cancel_send(&self.comm) };
        Ok(())
    }
}

impl SendBuffer {
    pub const fn new() -> Self {
        Self {
            attached: Cell::new(None),
            used: Cell::new(0),
            parcels: RefCell::new(VecDeque::new()),
            throttle: Throttle::new(AUTOMATIC_BYTES),
        }
    }

    fn attach(&self, address: *mut u8, size: i64) -> Result<()> {
        let size = match usize::try_from(size) {
            _ if address.addr() == BUFFER_AUTOMATIC => 0,
            Ok(1..) if address.is_null() => {
                return Err(fail!(ERR_BUFFER, "buffer is a null pointer"));
            }
            Ok(size) => size,
            Err(_) => return Err(fail!(ERR_ARG, "size is {size}; it cannot be negative")),
        };
        if self.attached.get().is_some() {
            return Err(fail!(ERR_BUFFER, "a buffer is attached already; detach it first"));
        }
        self.attached.set(Some((address, size)));
        Ok(())
    }

    /// Waits for the messages in the buffer, and returns it.
    pub fn detach(&self, mpi: &Engine) -> Result<(*mut u8, usize)> {
        self.flush(mpi)?;
        Ok(self.attached.take().unwrap_or((std::ptr::null_mut(), 0)))
    }

    fn flush(&self, mpi: &Engine) -> Result<()> {
        let runtime = mpi.runtime()?;
        if self.parcels.borrow().is_empty() {
            return Ok(());
        }
        request::block_on(runtime, self.flushed())?;
        self.forget_sent()
    }

    /// Ends when the messages that are in the buffer now have left it.
    fn flushed(&self) -> impl Future<Output = Result<()>> + use<> {
        let mut parcels = self.parcels.borrow().clone();
        poll_fn(move |_| {
            while parcels.front().is_some_and(|parcel| parcel.transfer.is_done()) {
                parcels.pop_front();
            }
            if parcels.is_empty() { Poll::Ready(Ok(())) } else { Poll::Pending }
        })
    }

    /// Reports the first of them that failed.
    fn forget_sent(&self) -> Result<()> {
        let mut result = Ok(());
        self.parcels.borrow_mut().retain(|parcel| {
            if parcel.transfer.is_done() {
                result = result.clone().and(self.forget(parcel));
            }
            !parcel.transfer.is_done()
        });
        result
    }

    /// Memory for a copy of `len` bytes: that of the oldest, if it has been sent and is about as long.
    /// Copies that are freed together go back to the kernel, and page faults would then take most of
    /// a send's time.
    fn memory_for(&self, len: usize) -> Result<Vec<u8>> {
        let mut parcels = self.parcels.borrow_mut();
        let is_sent = parcels.front().is_some_and(|oldest| oldest.transfer.is_done());
        let Some(oldest) = is_sent.then(|| parcels.pop_front()).flatten() else {
            return Ok(Vec::new());
        };
        self.forget(&oldest)?;
        let bytes = Rc::into_inner(oldest).map(|parcel| parcel.bytes);
        Ok(bytes.filter(|it| (len..=2 * len).contains(&it.capacity())).unwrap_or_default())
    }

    fn forget(&self, sent: &Parcel) -> Result<()> {
        self.used.set(self.used.get() - sent.bytes.len());
        sent.transfer.result(&sent.comm)
    }

    fn backlog(&self) -> usize {
        self.used.get() + self.parcels.borrow().len() * OVERHEAD
    }

    fn make_room(&self, comm: &Comm, len: usize) -> Result<()> {
        let (address, size) = self.attached.get().ok_or_else(|| {
            fail!(ERR_BUFFER, "no buffer is attached; call MPI_Buffer_attach first")
        })?;
        if address.addr() == BUFFER_AUTOMATIC && self.throttle.is_exceeded_by(self.backlog()) {
            let index = Throttle::marker(self.parcels.borrow().len());
            let (marker, mut swept) = (self.parcels.borrow()[index].clone(), Ok(()));
            let sweep = || {
                swept = self.forget_sent();
                self.backlog()
            };
            self.throttle.hold(comm.runtime, || marker.transfer.is_done(), sweep);
            swept?;
        }
        let fits = || address.addr() == BUFFER_AUTOMATIC || self.used.get() + len <= size;
        // Sweeping only when the list would have to grow keeps the cost per message constant.
        let list_is_full = self.parcels.borrow().len() == self.parcels.borrow().capacity();
        if !fits() || list_is_full {
            comm.runtime.poll();
            self.forget_sent()?;
            let mut parcels = self.parcels.borrow_mut();
            let left = parcels.len();
            parcels.reserve(left + 1);
        }
        let used = self.used.get();
        match fits() {
            true => Ok(()),
            false => Err(fail!(
                ERR_BUFFER,
                "the message has {len} bytes, and {used} of the attached buffer's {size} are in \
                 use; attach a larger one, or MPI_BUFFER_AUTOMATIC"
            )),
        }
    }
}

pub(super) fn send_copy(
    mpi: &Engine,
    comm: &Rc<Comm>,
    to: Option<Envelope>,
    data: &Data,
) -> Result<Rc<Parcel>> {
    let parcel = |transfer, bytes| {
        Rc::new(Parcel { transfer, bytes, comm: comm.clone(), is_regretted: false.into() })
    };
    let Some(envelope) = to else { return Ok(parcel(Transfer::with_nobody(), Vec::new())) };
    let nearer = [Some(&comm.send_buffer), comm.session.as_ref().map(|it| &it.send_buffer)];
    let attached = nearer.into_iter().flatten().find(|buffer| buffer.attached.get().is_some());
    let buffer = attached.unwrap_or(&mpi.send_buffer);
    buffer.make_room(comm, data.buffer.len)?;
    if let Some(sent) = sent_at_once(comm, envelope, data.source()) {
        return Ok(parcel(sent, Vec::new()));
    }
    let mut bytes = data.copy_in(mpi, buffer.memory_for(data.buffer.len)?)?;
    let transfer = Transfer::new(envelope, Data::of(&mut bytes).buffer, 0);
    let parcel = parcel(transfer, bytes);
    // SAFETY: the buffer keeps the parcel until it is done.
    unsafe { parcel.transfer.send(comm) };
    if parcel.transfer.is_done() {
        return parcel.transfer.result(comm).map(|()| parcel);
    }
    buffer.used.set(buffer.used.get() + parcel.bytes.len());
    buffer.parcels.borrow_mut().push_back(parcel.clone());
    Ok(parcel)
}

pub fn bsend(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Result<()> {
    let (data, to) = (from.check(mpi)?, outgoing(comm, dest, tag)?);
    send_copy(mpi, comm, to, &data).map(drop)
}

pub fn ibsend(
    mpi: &Engine,
    from: Region,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (data, to) = (from.check(mpi)?, outgoing(comm, dest, tag)?);
    Ok(mpi.requests.for_operation(Some(comm), send_copy(mpi, comm, to, &data)?))
}

pub fn buffer_attach(mpi: &Engine, address: *mut u8, size: i64) -> Result<()> {
    mpi.send_buffer.attach(address, size)
}

pub fn buffer_detach(mpi: &Engine) -> Result<(*mut u8, usize)> {
    mpi.send_buffer.detach(mpi)
}

pub fn buffer_flush(mpi: &Engine) -> Result<()> {
    mpi.send_buffer.flush(mpi)
}

pub fn buffer_iflush(mpi: &Engine) -> Result<Handle<Request>> {
    request::spawn(mpi, None, mpi.send_buffer.flushed())
}

pub fn comm_attach_buffer(_: &Engine, comm: &Comm, address: *mut u8, size: i64) -> Result<()> {
    comm.send_buffer.attach(address, size)
}

pub fn comm_detach_buffer(mpi: &Engine, comm: &Comm) -> Result<(*mut u8, usize)> {
    comm.send_buffer.detach(mpi)
}

pub fn comm_flush_buffer(mpi: &Engine, comm: &Comm) -> Result<()> {
    comm.send_buffer.flush(mpi)
}

pub fn comm_iflush_buffer(mpi: &Engine, comm: &Rc<Comm>) -> Result<Handle<Request>> {
    request::spawn(mpi, Some(comm), comm.send_buffer.flushed())
}

pub fn session_attach_buffer(
    _: &Engine,
    session: &Session,
    address: *mut u8,
    size: i64,
) -> Result<()> {
    session.send_buffer.attach(address, size)
}

pub fn session_detach_buffer(mpi: &Engine, session: &Session) -> Result<(*mut u8, usize)> {
    session.send_buffer.detach(mpi)
}

pub fn session_flush_buffer(mpi: &Engine, session: &Session) -> Result<()> {
    session.send_buffer.flush(mpi)
}

pub fn session_iflush_buffer(mpi: &Engine, session: &Session) -> Result<Handle<Request>> {
    request::spawn(mpi, None, session.send_buffer.flushed())
}
