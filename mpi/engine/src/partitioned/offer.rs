//! How sends find their receives.
//!
//! A request may be freed before it is matched, and its communicator too. So an offer can outlive
//! both, and reach a later communicator that has the same context at the sender. It therefore names
//! the receiver's own context for the communicator, which is then not used again.

use super::buffer_of;
use crate::comm::Traffic;
use crate::p2p::Transfer;
use crate::request::until;
use crate::{Comm, Result};
use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

#[derive(Clone, Copy, Default, PartialEq)]
struct Origin {
    identity: u64,
    /// The receiver's context for the communicator.
    context: u64,
}

#[derive(Clone, Copy, Default)]
struct Offer {
    origin: Origin,
    /// The context that the receive has to itself.
    context: u64,
}

/// The context of the receive that a send has been matched with, or why it has none.
pub(super) type Match = OnceCell<Result<u32>>;

/// A communicator's sends that have had no offer yet, oldest first, by destination and tag. One that
/// was freed keeps its place. Each list has a task that receives for it.
#[derive(Default)]
pub(crate) struct Unmatched(RefCell<BTreeMap<(i32, i32), Line>>);

type Line = VecDeque<Weak<Match>>;

/// Offers the sender a receive's `context`.
pub(super) fn make(comm: Rc<Comm>, source: i32, tag: i32, context: u32) {
    let runtime = comm.runtime;
    let origin =
        Origin { identity: runtime.identity(runtime.me()), context: comm.context().into() };
    runtime.spawn(async move {
        let offer = Cell::new(Offer { origin, context: context.into() });
        let to = Traffic::Partitioned.carry(comm.envelope_to(source, tag));
        let transfer = Transfer::new(to, buffer_of(&offer), 0);
        // SAFETY: both are in the task, which stays in place until the transfer is done.
        unsafe { transfer.send(&comm) };
        // If the sender cannot be reached, the receives fail too.
        until(|| transfer.is_done()).await;
    });
}

/// Takes the next place in line for an offer of `dest`.
pub(super) fn seek(comm: &Rc<Comm>, dest: i32, tag: i32) -> Rc<Match> {
    let (found, mut lists) = (Rc::default(), comm.partitioned.0.borrow_mut());
    let list = lists.entry((dest, tag)).or_default();
    list.push_back(Rc::downgrade(&found));
    let is_first = list.len() == 1;
    drop(lists);
    if is_first {
        comm.runtime.spawn(serve(comm.clone(), dest, tag));
    }
    found
}

async fn serve(comm: Rc<Comm>, dest: i32, tag: i32) {
    let (to, lists) = (comm.envelope_to(dest, tag), &comm.partitioned.0);
    let expected = Origin { identity: comm.runtime.identity(to.peer), context: to.context.into() };
    loop {
        let offer = Cell::new(Offer::default());
        let from = Traffic::Partitioned.carry(comm.envelope_from(dest, tag));
        let transfer = Transfer::new(from, buffer_of(&offer), 0);
        // SAFETY: both are in the task, which stays in place until the transfer is done.
        unsafe { transfer.receive(&comm) };
        let only_tasks_hold_it = || Rc::strong_count(&comm) <= lists.borrow().len();
        until(|| transfer.is_done() || only_tasks_hold_it()).await;
        let is_abandoned = !transfer.is_done();
        transfer.cancel(&comm);
        until(|| transfer.is_done()).await;
        if !is_abandoned && transfer.succeeded() && offer.get().origin != expected {
            continue;
        }
        let mut lists = lists.borrow_mut();
        let list = lists.get_mut(&(dest, tag)).expect("the list outlasts its task");
        if let Some(found) = list.pop_front().and_then(|found| found.upgrade()) {
            found.get_or_init(|| transfer.result(&comm).map(|()| offer.get().context as u32));
        }
        if is_abandoned || list.is_empty() {
            lists.remove(&(dest, tag));
            return;
        }
    }
}
