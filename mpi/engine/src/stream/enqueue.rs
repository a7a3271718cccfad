//! Calls that are made in the order of a GPU's stream.

use super::queue::Queue;
use crate::collective::{allreduce_checked, check_allreduce};
use crate::datatype::Data;
use crate::p2p::{Transfer, incoming, outgoing};
use crate::request::{Direction, Operation, Request, Requests, State};
use crate::{Comm, Engine, Handle, Operands, Region, Result, Status, Statuses, fail};
use std::any::Any;
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use tutti_abi::raw::{Buffer, Envelope};
use tutti_device::Mirror;

/// A region of a call, and the copy that stands for it if it is on a device.
struct Operand {
    data: Data,
    mirror: Option<Arc<Mirror>>,
}

impl Operand {
    fn new(queue: &Queue, data: Data) -> Result<Self> {
        Ok(Self { mirror: queue.mirror(&data)?, data })
    }

    fn buffer(&self) -> Buffer {
        self.mirror.as_ref().map_or(self.data.buffer, |mirror| mirror.buffer())
    }
}

/// A send or a receive that starts when its stream has reached it.
struct Message {
    comm: Rc<Comm>,
    direction: Direction,
    operand: Operand,
    transfer: Transfer,
    has_started: Cell<bool>,
    /// Whether what it receives is yet to be copied to the device.
    is_unstored: Cell<bool>,
}

impl Message {
    fn new(
        queue: &Queue,
        comm: &Rc<Comm>,
        way: (Direction, Option<Envelope>),
        data: Data,
    ) -> Result<Rc<Self>> {
        let ((direction, envelope), operand) = (way, Operand::new(queue, data)?);
        let is_unstored = (direction == Direction::Receive && operand.mirror.is_some()).into();
        let (transfer, has_started) = (Transfer::with(envelope, operand.buffer(), 0), false.into());
        Ok(Rc::new(Self {
            comm: comm.clone(),
            direction,
            operand,
            transfer,
            has_started,
            is_unstored,
        }))
    }

    fn post(&self) {
        self.has_started.set(true);
        // SAFETY: it is started once, and a request or a step keeps it until it is done.
        unsafe {
            match self.direction {
                Direction::Send => self.transfer.send(&self.comm),
                Direction::Receive => self.transfer.receive(&self.comm),
            }
        }
    }

    /// Holds the stream until it is complete, and then has that store what it has received.
    fn enqueue_wait(
        self: Rc<Self>,
        (queue, call): (&Queue, &'static str),
        report: impl FnOnce(Status) + 'static,
    ) -> Result<()> {
        let (comm, unstored) =
            (self.comm.clone(), self.operand.mirror.clone().filter(|_| self.is_unstored.take()));
        let work = move |_: &Engine| {
            if !self.has_started.get() {
                self.post();
            }
            self.transfer.wait(&self.comm);
            let (status, result) = self.report();
            report(status);
            result
        };
        queue.push((call, &comm), true, Box::new(work))?;
        queue.store(unstored)
    }

    /// For one that the program completes with a call that knows no stream.
    fn store_now(&self) -> Result<()> {
        let Operand { data, mirror } = &self.operand;
        if let Some(mirror) = mirror.as_ref().filter(|_| self.is_unstored.take()) {
            data.target()
                .copy_from(Data { buffer: mirror.buffer(), stride: 0, datatype: None }.source());
        }
        data.settle()
    }
}

impl Operation for Message {
    fn state(&self) -> State {
        State::complete_if(self.has_started.get() && self.transfer.is_done())
    }

    fn report(&self) -> (Status, Result<()>) {
        let status = match self.direction {
            Direction::Send => self.transfer.send_status(),
            Direction::Receive => self.transfer.receive_status(),
        };
        (status, self.transfer.result(&self.comm).and(self.store_now()))
    }

    fn is_send(&self) -> bool {
        self.direction == Direction::Send
    }

    fn abandon(&self) {
        if self.is_unstored.get() {
            let cure = "complete it with MPIX_Wait_enqueue";
            tutti_core::abort(
                1,
                &format!("an enqueued receive into a GPU's memory cannot be freed; {cure}"),
            );
        }
    }
}

fn enqueue_start(
    mpi: &Engine,
    (queue, call): (&Queue, &'static str),
    message: Rc<Message>,
) -> Result<Handle<Request>> {
    let (comm, own) = (message.comm.clone(), message.clone());
    let work = move |_: &Engine| {
        own.post();
        // A wait for one with MPI_PROC_NULL has seen nothing else happen.
        tutti_core::lock::wake_sleepers();
        Ok(())
    };
    queue.push((call, &comm), false, Box::new(work))?;
    Ok(mpi.requests.for_operation(Some(&comm), message))
}

fn sending(
    mpi: &Engine,
    from: Region,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<(Rc<Queue>, Rc<Message>)> {
    let (queue, way) = (Queue::of(comm)?, (Direction::Send, outgoing(comm, dest, tag)?));
    Message::new(&queue, comm, way, from.check(mpi)?).map(|message| (queue, message))
}

fn receiving(
    mpi: &Engine,
    into: Region,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<(Rc<Queue>, Rc<Message>)> {
    let (queue, way) = (Queue::of(comm)?, (Direction::Receive, incoming(comm, source, tag)?));
    Message::new(&queue, comm, way, into.check(mpi)?).map(|message| (queue, message))
}

pub fn send(mpi: &Engine, from: Region, dest: i32, tag: i32, comm: &Rc<Comm>) -> Result<()> {
    let (queue, message) = sending(mpi, from, dest, tag, comm)?;
    message.enqueue_wait((&queue, "MPIX_Send_enqueue"), drop)
}

pub fn recv(
    mpi: &Engine,
    into: Region,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
    status: impl Statuses + 'static,
) -> Result<()> {
    let (queue, message) = receiving(mpi, into, source, tag, comm)?;
    message.enqueue_wait((&queue, "MPIX_Recv_enqueue"), move |found| status.set(0, || found))
}

pub fn isend(
    mpi: &Engine,
    from: Region,
    dest: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (queue, message) = sending(mpi, from, dest, tag, comm)?;
    enqueue_start(mpi, (&queue, "MPIX_Isend_enqueue"), message)
}

pub fn irecv(
    mpi: &Engine,
    into: Region,
    source: i32,
    tag: i32,
    comm: &Rc<Comm>,
) -> Result<Handle<Request>> {
    let (queue, message) = receiving(mpi, into, source, tag, comm)?;
    enqueue_start(mpi, (&queue, "MPIX_Irecv_enqueue"), message)
}

/// The request is gone once this succeeds.
fn wait_at(
    mpi: &Engine,
    (call, handle): (&'static str, Handle<Request>),
    statuses: impl Statuses + 'static,
    index: usize,
) -> Result<()> {
    if handle == Handle::NULL {
        statuses.set_empty(index);
        return Ok(());
    }
    let request = mpi.requests.find(mpi, handle)?;
    let message = request.operation().and_then(|it| (it as Rc<dyn Any>).downcast::<Message>().ok());
    let message = message.ok_or_else(|| {
        fail!(ERR_REQUEST, "request must come from MPIX_Isend_enqueue or MPIX_Irecv_enqueue")
    })?;
    let comm = message.comm.clone();
    let report = move |status| statuses.set(index, || status);
    let enqueued = Queue::of(&comm).and_then(|queue| message.enqueue_wait((&queue, call), report));
    enqueued.map(|()| mpi.requests.release(request)).map_err(|error| error.on(Some(comm)))
}

pub fn wait(
    mpi: &Engine,
    handle: &mut Handle<Request>,
    status: impl Statuses + 'static,
) -> Result<()> {
    wait_at(mpi, ("MPIX_Wait_enqueue", *handle), status, 0).map(|()| *handle = Handle::NULL)
}

pub fn waitall(
    mpi: &Engine,
    count: usize,
    requests: impl Requests,
    statuses: impl Statuses + 'static,
) -> Result<()> {
    (0..count).try_for_each(|index| {
        let request = ("MPIX_Waitall_enqueue", requests.get(index));
        wait_at(mpi, request, statuses, index).map(|()| requests.clear(index))
    })
}

pub fn allreduce(mpi: &Engine, operands: Operands<i64>, comm: &Rc<Comm>) -> Result<()> {
    let (queue, (input, output, reducer)) =
        (Queue::of(comm)?, check_allreduce(mpi, operands, comm)?);
    let input = input.map(|data| Operand::new(&queue, data)).transpose()?;
    let (output, own) = (Operand::new(&queue, output)?, comm.clone());
    let unstored = output.mirror.clone();
    let work = move |mpi: &Engine| {
        let buffers = (input.as_ref().unwrap_or(&output).buffer(), output.buffer());
        allreduce_checked(buffers, &reducer, &own)?.run(mpi)
    };
    queue.push(("MPIX_Allreduce_enqueue", comm), true, Box::new(work))?;
    queue.store(unstored)
}
