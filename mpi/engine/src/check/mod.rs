//! `mpiexec --check`: finding mistakes that a program may get away with.
//!
//! Without it the hot calls do not branch for it. With it, every region takes the slow check, which
//! notes its datatype, and communicators send through a PML that is wrapped around the real one.

mod collectives;
mod messages;

pub(crate) use collectives::compare;
pub(crate) use messages::LABEL_BYTES;

use crate::comm::Traffic;
use crate::diagnosis::Stack;
use crate::op::Op;
use crate::{Engine, Handle, Result};
use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use tutti_abi::raw::{Buffer, EntryKind, Messenger};
use tutti_core::{Channel, Runtime};
use tutti_datatype::Datatype;
use tutti_launch_protocol::diagnosis::StatusReport;

/// So many elements of any predefined type still fit in an `isize`.
const SAFE_COUNT: u64 = 1 << 56;

type Region = (Buffer, Arc<Datatype>);

pub(crate) struct Checks {
    /// A region of a predefined type that has fewer elements needs no further check.
    pub plain_counts: Cell<u64>,
    messenger: Cell<Option<Messenger>>,
    /// The last two regions that were checked, newest last: no call has more for its messages.
    notes: RefCell<[Option<Region>; 2]>,
    /// The addresses of pending requests that the program has freed.
    freed: RefCell<BTreeSet<usize>>,
    /// That of the latest reduction.
    pub op: Cell<Handle<Op>>,
    /// The kind and the stack of each mistake that has been reported.
    reported: RefCell<BTreeSet<(&'static str, Vec<usize>)>>,
}

impl Checks {
    pub const fn new() -> Self {
        Self {
            plain_counts: Cell::new(SAFE_COUNT),
            messenger: Cell::new(None),
            notes: RefCell::new([None, None]),
            freed: RefCell::new(BTreeSet::new()),
            op: Cell::new(Handle::NULL),
            reported: RefCell::new(BTreeSet::new()),
        }
    }

    pub fn start(&self, runtime: &'static Runtime) {
        if runtime.params().mpi_check {
            self.plain_counts.set(0);
            self.messenger.set(Some(messages::wrap(runtime)));
        }
    }

    #[inline(always)]
    pub fn are_on(&self) -> bool {
        self.plain_counts.get() == 0
    }

    /// The PML for a communicator of the program's.
    pub fn messenger(&self, channel: &Channel) -> Messenger {
        self.messenger.get().unwrap_or(*channel.messenger())
    }

    pub fn note(&self, buffer: Buffer, datatype: &Arc<Datatype>) {
        if self.are_on() {
            let mut notes = self.notes.borrow_mut();
            *notes = [notes[1].take(), Some((buffer, datatype.clone()))];
        }
    }

    /// The program may learn from a reply that such a send is over, and use its buffer again.
    pub fn note_freed(&self, request: usize) {
        if self.are_on() {
            self.freed.borrow_mut().insert(request);
        }
    }

    fn type_of(&self, buffer: &Buffer) -> Option<Arc<Datatype>> {
        let notes = self.notes.borrow();
        let is_it =
            |(noted, _): &&(Buffer, _)| (noted.base, noted.len) == (buffer.base, buffer.len);
        notes.iter().rev().flatten().find(is_it).map(|(_, datatype)| datatype.clone())
    }

    /// For a collective that is run as if it had been given `MPI_IN_PLACE`.
    #[cold]
    pub fn note_aliasing(&self, mpi: &Engine) {
        if self.are_on() {
            let text = "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE, or two buffers";
            self.report(mpi, "buffers", &Stack::here(), text.into());
        }
    }

    /// The job goes on, and fails at its end.
    fn report(&self, mpi: &Engine, kind: &'static str, stack: &Stack, text: String) {
        if self.reported.borrow_mut().insert((kind, stack.frames().to_vec())) {
            let call = stack.call();
            let plain = format!("--check: {}: {text}", call.name);
            if !mpi.diagnosis.line.deliver(StatusReport::Mistake { kind: kind.into(), text, call })
            {
                tutti_core::warn(&plain);
            }
        }
    }

    /// Reports what is left over at `MPI_Finalize`.
    pub fn finish(&self, mpi: &Engine, world: &Rc<crate::Comm>) -> Result<()> {
        if !self.are_on() {
            return Ok(());
        }
        let active = mpi.requests.active();
        if active > 0 {
            let text = format!("{active} request(s) are still active. Wait for each, or free it");
            self.report(mpi, "requests", &Stack::here(), text);
        }
        if !world.runtime.tolerates_faults() {
            crate::collective::barrier(mpi, world)?.run(mpi)?;
        }
        world.runtime.poll();
        let backlog = world.runtime.backlog().unwrap_or_default();
        let left = backlog.entries.iter().filter(|it| it.kind == EntryKind::UNEXPECTED);
        // Faster ranks may already send in the core's own context, which is beyond the bound.
        let last = world.runtime.bounds().max_context;
        let is_the_programs = |context| context <= last && Traffic::is_the_programs(context);
        let left: Vec<_> =
            left.map(|it| it.envelope).filter(|it| is_the_programs(it.context)).collect();
        if let Some(first) = left.first() {
            let from = match first.peer {
                tutti_abi::Peer::ANY => format!("rank {} of their communicator", first.source),
                peer => world.runtime.describe(peer),
            };
            let (count, tag) = (left.len(), first.tag);
            let text =
                format!("{count} message(s) were never received, as from {from} with tag {tag}");
            self.report(mpi, "messages", &Stack::here(), text);
        }
        Ok(())
    }
}

/// A type's name in a report.
fn type_name(datatype: &Datatype) -> &'static str {
    datatype.uniform().map_or("a mixed derived type", |basic| basic.name())
}
