//! Where requests live. They never move, and are reused instead of freed.

use super::slot::{Direction, Request, Role, SENT};
use super::task::Shared;
use super::{Operation, State};
use crate::channel::{PerChannel, per_channel};
use crate::p2p::{Restart, Throttle, Transfer};
use crate::{Comm, Engine, Handle, Result, Status, Statuses};
use std::cell::{Cell, OnceCell, RefCell, UnsafeCell};
use std::rc::Rc;
use std::sync::Arc;
use tutti_core::lock;
use tutti_datatype::Datatype;

/// How many requests the pool grows by.
const BATCH: usize = 128;
/// How many may be freed and still pending before a program that frees sends is held back.
const MOST_ABANDONED: usize = 64 << 10;

pub(crate) struct Pool {
    /// By slot. No borrow of this outlives a method, or spans a call out of it.
    requests: UnsafeCell<Vec<&'static Request>>,
    first_free: PerChannel<Cell<Option<&'static Request>>>,
    abandoned: RefCell<Vec<&'static Request>>,
    throttle: Throttle,
    shared: OnceCell<Shared>,
}

impl Pool {
    pub const fn new() -> Self {
        let requests = UnsafeCell::new(Vec::new());
        let abandoned = RefCell::new(Vec::new());
        let throttle = Throttle::new(MOST_ABANDONED);
        Self {
            requests,
            first_free: per_channel!(Cell::new(None)),
            abandoned,
            throttle,
            shared: OnceCell::new(),
        }
    }

    /// Makes [`SENT`] valid.
    pub fn open(&self) {
        // Those from before the process last left its job belong to a PML that is closed.
        self.first_free.iter().for_each(|first| first.set(None));
        std::mem::forget(self.abandoned.take());
        self.grow(0, BATCH);
    }

    /// Makes every handle invalid. What is still pending stays alive, since the PML may have it.
    pub fn close(&self) {
        // SAFETY: see `requests`.
        let all = std::mem::take(unsafe { &mut *self.requests.get() });
        self.abandoned.replace(all);
    }

    #[inline(always)]
    pub fn find(&self, mpi: &Engine, handle: Handle<Request>) -> Result<&'static Request> {
        // SAFETY: see `requests`.
        let request = unsafe { &*self.requests.get() }.get(handle.slot()).copied();
        let named = request.filter(|request| request.role.get() != Role::Nameless);
        named.ok_or_else(|| handle.invalid(mpi, "request"))
    }

    /// It needs any one channel held.
    pub fn channel_of(&self, handle: Handle<Request>) -> Option<usize> {
        // SAFETY: see `requests`.
        unsafe { &*self.requests.get() }.get(handle.slot()).map(|request| request.channel.into())
    }

    /// A request for a transfer that is about to start.
    #[inline(always)]
    pub fn for_transfer(
        &self,
        direction: Direction,
        comm: &Rc<Comm>,
        transfer: Transfer,
        datatype: Option<Arc<Datatype>>,
    ) -> &'static Request {
        let request = self.take(comm.channel.number(), Role::Transfer(direction));
        // SAFETY: a request becomes free only when its transfer is done.
        unsafe { request.transfer.replace(transfer) };
        // A free request holds nothing, and forgetting that spares the tests of a drop.
        std::mem::forget((
            request.comm.replace(Some(comm.clone())),
            request.datatype.replace(datatype),
        ));
        request
    }

    pub fn for_persistent_transfer(
        &self,
        direction: Direction,
        comm: &Rc<Comm>,
        restart: Restart,
        datatype: Option<Arc<Datatype>>,
    ) -> Handle<Request> {
        let request = self.for_transfer(direction, comm, Transfer::with_nobody(), datatype);
        request.role.set(Role::Inactive(direction));
        request.restart.set(Some(Box::new(restart)));
        request.handle
    }

    pub fn for_operation(
        &self,
        comm: Option<&Rc<Comm>>,
        operation: Rc<dyn Operation>,
    ) -> Handle<Request> {
        self.with_operation(comm, operation).handle
    }

    /// It needs all channels held.
    #[inline(always)]
    pub(super) fn shared(&self) -> &Shared {
        self.shared.get_or_init(Shared::default)
    }

    #[inline(always)]
    pub(super) fn with_operation(
        &self,
        comm: Option<&Rc<Comm>>,
        operation: Rc<dyn Operation>,
    ) -> &'static Request {
        let request = self.take(comm.map_or(0, |it| it.channel.number()), Role::Operation);
        request.is_shared.set(!operation.keeps_to_its_channel());
        request.comm.set(comm.cloned());
        request.set_operation(operation);
        request
    }

    #[inline(always)]
    fn take(&self, channel: usize, role: Role) -> &'static Request {
        let first_free = self.first_free.of(channel);
        let request = first_free.get().unwrap_or_else(|| self.refill(channel));
        first_free.set(request.next_free.get());
        request.role.set(role);
        request
    }

    #[cold]
    #[inline(never)]
    fn refill(&self, channel: usize) -> &'static Request {
        lock::widen();
        let first_free = self.first_free.of(channel);
        let before = self.abandoned.borrow().len();
        self.sweep();
        let pending = self.abandoned.borrow().len();
        // Having as many free as were looked at in vain keeps the cost per request constant.
        if before <= 2 * pending || first_free.get().is_none() {
            self.grow(channel, BATCH.max(pending));
        }
        first_free.get().expect("some were released or added")
    }

    fn grow(&self, channel: usize, count: usize) {
        // SAFETY: see `requests`.
        let requests = unsafe { &mut *self.requests.get() };
        let batch = Vec::leak(
            (requests.len()..requests.len() + count)
                .map(|slot| Request::new(slot, channel))
                .collect(),
        );
        requests.extend(&*batch);
        for request in batch.iter().rev().filter(|it| it.handle.slot() > SENT.slot()) {
            request.next_free.set(self.first_free.of(channel).replace(Some(request)));
        }
    }

    #[inline(always)]
    fn release_plain(&self, request: &'static Request) {
        request.role.set(Role::Nameless);
        request.next_free.set(self.first_free.of(request.channel.into()).replace(Some(request)));
        request.comm.set(None);
    }

    pub fn release(&self, request: &'static Request) {
        if request.handle != SENT {
            if request.is_shared.take() {
                lock::widen();
            }
            request.operation.set(None);
            request.datatype.set(None);
            request.restart.set(None);
            self.release_plain(request);
        }
    }

    /// Takes back a request that the program has freed, as soon as it is no longer pending.
    pub fn abandon(&self, request: &'static Request) {
        if request.state() == State::Pending {
            let sends_on = request.comm().filter(|_| request.is_send());
            request.was_send.set(request.operation().map_or(request.is_send(), |it| it.is_send()));
            request.abandon();
            request.role.set(Role::Nameless);
            self.abandoned.borrow_mut().push(request);
            let count = self.abandoned.borrow().len();
            if let Some(comm) = sends_on.filter(|_| self.throttle.is_exceeded_by(count)) {
                let marker = self.abandoned.borrow()[Throttle::marker(count)];
                let sweep = || {
                    self.sweep();
                    self.abandoned.borrow().len()
                };
                self.throttle.hold(comm.runtime, || marker.state() != State::Pending, sweep);
            }
        } else {
            if request.direction() == Some(Direction::Receive) {
                request.abandon();
            }
            self.release(request);
        }
    }

    fn named(&self) -> Vec<&'static Request> {
        // SAFETY: see `requests`.
        let all = unsafe { &*self.requests.get() }.iter().copied();
        all.filter(|request| ![Role::Nameless, Role::Sent].contains(&request.role.get())).collect()
    }

    /// How many the program has started, and neither completed nor freed.
    pub fn active(&self) -> usize {
        self.named().iter().filter(|request| request.state() != State::Inactive).count()
    }

    /// What the program's pending requests stand for, other than plain sends and receives.
    pub fn pending_operations(&self) -> Vec<Rc<dyn Operation>> {
        let operations = self.named().into_iter().filter_map(Request::operation);
        operations.filter(|operation| operation.state() == State::Pending).collect()
    }

    /// Whether a request on `comm` that the program has freed is still pending.
    pub fn any_abandoned_on(&self, comm: &Rc<Comm>) -> bool {
        let is_on_it = |request: &Request| request.comm().is_some_and(|it| Rc::ptr_eq(&it, comm));
        self.abandoned.borrow().iter().any(|it| is_on_it(it) && it.state() == State::Pending)
    }

    /// Whether a send that the program has freed is still pending.
    pub fn any_abandoned_send(&self) -> bool {
        self.abandoned.borrow().iter().any(|it| it.was_send.get() && it.state() == State::Pending)
    }

    /// Releases those that the program has freed and that have ended, and what they hold.
    pub fn sweep(&self) {
        let (pending, ended): (Vec<_>, _) =
            self.abandoned.take().into_iter().partition(|it| it.state() == State::Pending);
        self.abandoned.replace(pending);
        ended.into_iter().for_each(|request| self.release(request));
    }

    /// Reports a complete request at `index` of `statuses`, and ends it. `gone` is called unless
    /// the request is persistent.
    #[inline(always)]
    pub fn finish(
        &self,
        request: &'static Request,
        statuses: impl Statuses,
        index: usize,
        gone: impl FnOnce(),
    ) -> Result<()> {
        match request.role.get() {
            role @ (Role::Transfer(direction) | Role::Started(direction))
                if request.transfer.succeeded() && request.is_plain() =>
            {
                statuses.set(index, || match direction {
                    Direction::Receive => request.transfer.receive_status(),
                    Direction::Send => Status::EMPTY,
                });
                if matches!(role, Role::Started(_)) {
                    request.role.set(Role::Inactive(direction));
                } else {
                    self.release_plain(request);
                    gone();
                }
                Ok(())
            }
            Role::Succeeded => {
                self.release(request);
                statuses.set(index, || Status::EMPTY);
                gone();
                Ok(())
            }
            _ => {
                let (status, result, is_gone) = self.finish_any(request);
                statuses.set(index, || status);
                if is_gone {
                    gone();
                }
                result
            }
        }
    }

    #[inline(never)]
    fn finish_any(&self, request: &'static Request) -> (Status, Result<()>, bool) {
        if request.role.get() == Role::Nameless {
            let error = crate::fail!(ERR_REQUEST, "another thread completed or freed request");
            return (Status::EMPTY, Err(error), true);
        }
        let ((status, result), is_gone, retired) = match request.operation() {
            Some(operation) => {
                let (status, result) = operation.report();
                let result = result.map_err(|error| error.on(request.comm()));
                ((status, result), !operation.is_persistent(), operation.retire())
            }
            None => (request.report(), !request.is_persistent(), request.retire()),
        };
        if is_gone {
            self.release(request);
        }
        (status, result.and(retired), is_gone)
    }
}
