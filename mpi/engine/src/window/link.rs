//! The origin's end of the message path: what is on its way to one rank, and waiting for it.

use super::Window;
use super::command::{Header, INLINE_BYTES, RUN_BYTES, Tag, Verb, encode_runs};
use super::place::Run;
use crate::datatype::Data;
use crate::p2p::Transfer;
use crate::{Comm, Result, fail};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::task::Poll;

#[derive(Default)]
pub(super) struct Link {
    /// Oldest first.
    parcels: RefCell<VecDeque<Rc<Parcel>>>,
    /// How many have left that list.
    retired: Cell<usize>,
    /// Whether the target has been sent a write that no reply will confirm.
    is_unconfirmed: Cell<bool>,
}

/// The memory of a message.
pub(super) enum Load {
    Own(Vec<u8>),
    /// The program's, which it leaves alone until the access is complete.
    Lent(Data),
}

/// A message in the hands of the PML. It must be kept until it is done.
pub(super) struct Parcel {
    transfer: Transfer,
    /// Bytes that a receive must bring.
    expected: usize,
    _load: Load,
}

impl Load {
    fn buffer(&mut self) -> tutti_abi::raw::Buffer {
        match self {
            Self::Own(bytes) => Data::of(bytes).buffer,
            Self::Lent(data) => data.buffer,
        }
    }
}

impl Parcel {
    /// `None` if it has gone at once.
    pub fn send(comm: &Comm, rank: i32, tag: Tag, mut load: Load) -> Option<Rc<Self>> {
        let (envelope, buffer) = (comm.envelope_to(rank, tag as i32), load.buffer());
        // SAFETY: the parcel has the load, and is kept until it is done.
        unsafe {
            if comm.messenger.send_now(envelope, tutti_abi::Source::from_raw(buffer)) {
                return None;
            }
            let transfer = Transfer::new(envelope, buffer, 0);
            let parcel = Rc::new(Self { transfer, expected: 0, _load: load });
            parcel.transfer.send(comm);
            Some(parcel)
        }
    }

    pub fn receive(comm: &Comm, rank: i32, tag: Tag, mut load: Load) -> Rc<Self> {
        let buffer = load.buffer();
        let transfer = Transfer::new(comm.envelope_from(rank, tag as i32), buffer, 0);
        let parcel = Rc::new(Self { transfer, expected: buffer.len, _load: load });
        // SAFETY: as in `send`.
        unsafe { parcel.transfer.receive(comm) };
        parcel
    }

    pub fn is_done(&self) -> bool {
        self.transfer.is_done()
    }

    pub fn result(&self, comm: &Comm) -> Result<()> {
        self.transfer.result(comm)?;
        let crate::Status { source, bytes, .. } = self.transfer.receive_status();
        if bytes < self.expected {
            return Err(fail!(
                ERR_RMA_RANGE,
                "rank {source} refused an access to memory that is not attached to its window; \
                 check target_disp, and call MPI_Win_attach there first"
            ));
        }
        Ok(())
    }
}

impl Link {
    /// How many parcels it has had.
    pub fn issued(&self) -> usize {
        self.retired.get() + self.parcels.borrow().len()
    }

    fn retire(&self, window: &Window) {
        let mut parcels = self.parcels.borrow_mut();
        while let Some(parcel) = parcels.front().filter(|parcel| parcel.is_done()) {
            if let Err(error) = parcel.result(&window.comm) {
                window.fault.set(window.fault.take().or(Some(error)));
            }
            parcels.pop_front();
            self.retired.update(|retired| retired + 1);
        }
    }

    /// Ends when the parcels that followed the first `mark`, up to now, are done.
    pub fn done_since(
        &self,
        mark: usize,
        comm: Rc<Comm>,
    ) -> impl Future<Output = Result<()>> + use<> {
        let skipped = mark.saturating_sub(self.retired.get());
        let parcels: Vec<_> = self.parcels.borrow().range(skipped..).cloned().collect();
        poll_fn(move |_| match parcels.iter().all(|parcel| parcel.is_done()) {
            true => Poll::Ready(parcels.iter().try_for_each(|parcel| parcel.result(&comm))),
            false => Poll::Pending,
        })
    }
}

impl Window {
    fn link(&self, rank: i32) -> &Link {
        &self.targets[rank as usize].link
    }

    pub(super) fn send(&self, rank: i32, tag: Tag, load: Load) {
        let parcel = Parcel::send(&self.comm, rank, tag, load);
        self.link(rank).parcels.borrow_mut().extend(parcel);
    }

    pub(super) fn expect(&self, rank: i32, tag: Tag, load: Load) {
        let parcel = Parcel::receive(&self.comm, rank, tag, load);
        self.link(rank).parcels.borrow_mut().push_back(parcel);
    }

    /// Sends a command. It never waits, so no other thread's command gets between its messages.
    pub(super) fn command(
        &self,
        rank: i32,
        verb: Verb,
        runs: &[Run],
        operand: Option<Load>,
        reply: Option<Load>,
    ) {
        let link = self.link(rank);
        link.retire(self);
        match verb {
            Verb::Put | Verb::Update { fetches: false, .. } => link.is_unconfirmed.set(true),
            Verb::Flush | Verb::Unlock => link.is_unconfirmed.set(false),
            _ => {}
        }
        if let Some(room) = reply {
            self.expect(rank, Tag::Reply, room);
        }
        let mut operand = operand.unwrap_or(Load::Own(Vec::new()));
        let buffer = operand.buffer();
        let (mut bytes, mut sequels) = (Vec::with_capacity(64), Vec::new());
        Header { verb, runs: runs.len(), operand_len: buffer.len }.encode(&mut bytes);
        if runs.len() * RUN_BYTES <= INLINE_BYTES {
            encode_runs(runs, &mut bytes);
        } else {
            let mut encoded = Vec::new();
            encode_runs(runs, &mut encoded);
            sequels.push(Load::Own(encoded));
        }
        if buffer.len <= INLINE_BYTES {
            // SAFETY: it is the memory of `operand`.
            unsafe { tutti_abi::Source::from_raw(buffer) }.append_to(&mut bytes);
        } else {
            sequels.push(operand);
        }
        self.send(rank, Tag::Command, Load::Own(bytes));
        sequels.into_iter().for_each(|load| self.send(rank, Tag::Sequel, load));
    }

    /// Sends a command whose reply says whether all the writes before it were accepted.
    pub(super) fn confirm(&self, rank: i32, verb: Verb) {
        self.command(rank, verb, &[], None, Some(Load::Own(vec![0])));
    }

    /// Waits until the accesses to `ranks` so far no longer need this rank's buffers.
    pub(super) fn complete_locally(&self, ranks: impl Iterator<Item = i32>) {
        for link in ranks.map(|rank| self.link(rank)) {
            let mark = link.issued();
            self.comm.runtime.wait_until(|| {
                link.retire(self);
                link.retired.get() >= mark
            });
        }
    }

    /// Waits until the accesses to `ranks` so far have taken effect.
    pub(super) fn complete(&self, ranks: impl Iterator<Item = i32> + Clone) {
        fence(SeqCst);
        for rank in ranks.clone().filter(|&rank| self.link(rank).is_unconfirmed.get()) {
            self.confirm(rank, Verb::Flush);
        }
        self.complete_locally(ranks);
    }

    /// The first failure since this was last called.
    pub(super) fn outcome(&self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }
}
