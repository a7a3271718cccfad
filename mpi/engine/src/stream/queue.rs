//! The calls that wait for a GPU's stream to reach them, and the thread that then makes them.
//!
//! The driver is called with no lock held, since it may wait for the stream, and so for that thread.

use crate::datatype::Data;
use crate::{Comm, Engine, Error, Result, Subject, device, errhandler, fail};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use tutti_core::lock;
use tutti_device::{Gate, Mirror, ProgramStream, Way};

/// A thread that waits for a stream yields for so long, and then sleeps between looks.
const AWAKE: Duration = Duration::from_millis(2);
const NAP: Duration = Duration::from_micros(50);

type Work = Box<dyn FnOnce(&Engine) -> Result<()>>;
type Worker = (Sender<Arc<Gate>>, JoinHandle<()>);
type Mirrors = Vec<Arc<Mirror>>;

pub(super) struct Queue {
    stream: Arc<ProgramStream>,
    /// Absent once the stream is freed.
    worker: RefCell<Option<Worker>>,
    /// One for each gate that the worker has yet to serve, with the name of its call.
    steps: RefCell<VecDeque<(&'static str, Rc<Comm>, Work)>>,
    /// What the stream may use until it has reached the gate of the next entry.
    kept: RefCell<VecDeque<(Arc<Gate>, Mirrors)>>,
    /// The same for the next gate.
    mirrors: RefCell<Mirrors>,
    /// The first error that a handler has let pass. The next call returns it.
    failure: Cell<Option<Error>>,
}

fn wait_for(gate: &Gate) {
    let start = Instant::now();
    while !gate.is_reached() {
        if start.elapsed() < AWAKE { thread::yield_now() } else { thread::sleep(NAP) }
    }
}

impl Queue {
    /// `handle` is to name its stream.
    pub fn start(handle: i32, stream: ProgramStream) -> Result<Rc<Self>> {
        let (sender, gates) = channel::<Arc<Gate>>();
        let serve = move || {
            for gate in gates {
                wait_for(&gate);
                Engine::with(|mpi| {
                    let queue =
                        mpi.streams.get(handle).ok().flatten().and_then(|it| it.queue.clone());
                    queue.expect("a stream outlives its worker").take_step(mpi);
                });
                gate.open();
            }
        };
        let thread = tutti_quiet_thread::spawn_unlisted("tutti-stream", serve)
            .map_err(|why| fail!(ERR_NO_MEM, "cannot start the stream's thread: {why}"))?;
        let (steps, kept, mirrors, failure) = Default::default();
        let worker = RefCell::new(Some((sender, thread)));
        Ok(Rc::new(Self { stream: stream.into(), worker, steps, kept, mirrors, failure }))
    }

    /// That of a communicator, if it can take more calls.
    pub fn of(comm: &Comm) -> Result<Rc<Self>> {
        let stream = comm.streams.get().and_then(|it| it.own.first()?.as_ref());
        let queue =
            stream.and_then(|it| it.queue.clone()).filter(|it| it.worker.borrow().is_some());
        let queue = queue.ok_or_else(|| {
            fail!(
                ERR_COMM,
                "comm has no GPU stream; make it with MPIX_Stream_comm_create, of a live one"
            )
        })?;
        queue.failure.take().map_or(Ok(queue), Err)
    }

    fn take_step(&self, mpi: &Engine) {
        let (call, comm, work) = self.steps.borrow_mut().pop_front().expect("each gate has a step");
        if let Err(error) = mpi.require_running().and_then(|()| work(mpi)) {
            self.failure.set(self.failure.take().or(Some(error.clone())));
            errhandler::raise(mpi, call, Subject::NONE, error.on(Some(comm)));
        }
    }

    fn with_stream<T>(
        &self,
        call: impl FnOnce(&ProgramStream) -> tutti_device::Result<T> + Send,
    ) -> Result<T> {
        let stream = &*self.stream;
        lock::released(|| call(stream)).map_err(device::failure)
    }

    /// Has the stream copy `data` to pinned memory, if it is on a device. The room of a receive is
    /// copied too, since a short message must leave the rest as it was.
    pub fn mirror(&self, data: &Data) -> Result<Option<Arc<Mirror>>> {
        let Some(staged) = device::staged(&data.buffer) else { return Ok(None) };
        let mirror = Arc::new(self.with_stream(|stream| stream.mirror(staged))?);
        self.mirrors.borrow_mut().push(mirror.clone());
        // SAFETY: the mirror is kept, and the program keeps its buffer.
        self.with_stream(|stream| unsafe { stream.copy(&mirror, Way::Pack) }).map(|()| Some(mirror))
    }

    /// Has the stream copy a mirror back.
    pub fn store(&self, mirror: Option<Arc<Mirror>>) -> Result<()> {
        let Some(mirror) = mirror else { return Ok(()) };
        self.mirrors.borrow_mut().push(mirror.clone());
        // SAFETY: as in `mirror`.
        self.with_stream(|stream| unsafe { stream.copy(&mirror, Way::Unpack) })
    }

    /// Has `work` done once the stream has come so far. If it `holds`, the stream waits for that.
    pub fn push(
        &self,
        (call, comm): (&'static str, &Rc<Comm>),
        holds: bool,
        work: Work,
    ) -> Result<()> {
        let gate = self.gate(holds)?;
        self.steps.borrow_mut().push_back((call, comm.clone(), work));
        self.worker.borrow().as_ref().inspect(|(gates, _)| _ = gates.send(gate));
        Ok(())
    }

    fn gate(&self, holds: bool) -> Result<Arc<Gate>> {
        let gate = Arc::new(self.with_stream(|stream| stream.gate(holds))?);
        let mut kept = self.kept.borrow_mut();
        kept.push_back((gate.clone(), self.mirrors.take()));
        while kept.get(1).is_some_and(|(next, _)| next.is_reached()) {
            kept.pop_front();
        }
        Ok(gate)
    }

    /// Waits for all that has been enqueued, and ends the worker.
    pub fn finish(&self) -> Result<()> {
        let (last, worker) = (self.gate(false), self.worker.take());
        let gate = last.as_deref().ok();
        lock::released(move || {
            gate.inspect(|gate| wait_for(gate));
            worker.map(|(gates, thread)| (drop(gates), thread.join()));
        });
        self.kept.take();
        self.failure.take().map_or(last.map(drop), Err)
    }

    pub fn trim(&self) -> Result<()> {
        self.with_stream(ProgramStream::trim)
    }
}
