//! One request, in its slot of the [pool](super::pool): what it stands for, and how far that has come.

use super::{Operation, State};
use crate::handle::kind;
use crate::p2p::{Restart, Transfer};
use crate::{Comm, Engine, Handle, Result, Status};
use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use tutti_core::lock;
use tutti_datatype::Datatype;

/// The one request of all operations that were complete when their call returned, and that cannot be
/// cancelled.
pub(crate) const SENT: Handle<Request> = Handle::of_slot(1);

/// It belongs to one channel for good, and shares no cache line with another's.
#[repr(align(64))]
pub struct Request {
    pub(crate) transfer: Transfer,
    pub(crate) handle: Handle<Request>,
    pub(super) channel: u8,
    pub(super) role: Cell<Role>,
    /// Whether its operation may be touched only with all channels held.
    pub(super) is_shared: Cell<bool>,
    /// While it is abandoned: whether it is a send.
    pub(super) was_send: Cell<bool>,
    pub(super) next_free: Cell<Option<&'static Request>>,
    pub(super) comm: Cell<Option<Rc<Comm>>>,
    pub(super) datatype: Cell<Option<Arc<Datatype>>>,
    pub(super) operation: Cell<Option<Rc<dyn Operation>>>,
    /// What each start of a persistent transfer does.
    pub(super) restart: Cell<Option<Box<Restart>>>,
}

kind!(Request, Request, REQUEST_NULL + 1, "request", ERR_REQUEST);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Send,
    Receive,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// Unused, or freed by the program and not yet complete.
    Nameless,
    Transfer(Direction),
    /// A persistent transfer.
    Started(Direction),
    Inactive(Direction),
    Operation,
    /// An [`Ending`](super::Ending)'s operation, whose state is known without asking it.
    Running,
    Succeeded,
    Sent,
}

fn cloned<T: Clone>(cell: &Cell<Option<T>>) -> Option<T> {
    let value = cell.take();
    cell.set(value.clone());
    value
}

impl Request {
    pub(super) fn new(slot: usize, channel: usize) -> Self {
        let handle = Handle::of_slot(slot);
        let role = Cell::new(if handle == SENT { Role::Sent } else { Role::Nameless });
        let (next_free, comm, datatype, operation, restart) = Default::default();
        Self {
            transfer: Transfer::with_nobody(),
            handle,
            channel: channel as u8,
            role,
            is_shared: Cell::new(false),
            was_send: Cell::new(false),
            next_free,
            comm,
            datatype,
            operation,
            restart,
        }
    }

    pub(super) fn comm(&self) -> Option<Rc<Comm>> {
        cloned(&self.comm)
    }

    #[inline(always)]
    pub(super) fn set_operation(&self, operation: Rc<dyn Operation>) {
        self.operation.set(Some(operation));
    }

    #[inline(always)]
    pub(crate) fn operation(&self) -> Option<Rc<dyn Operation>> {
        if self.is_shared.get() {
            lock::widen();
        }
        cloned(&self.operation)
    }

    #[inline(always)]
    pub(super) fn state(&self) -> State {
        match self.role.get() {
            Role::Transfer(_) | Role::Started(_) | Role::Sent => {
                State::complete_if(self.transfer.is_done())
            }
            Role::Inactive(_) => State::Inactive,
            Role::Operation | Role::Nameless => self.operation_state(),
            role @ (Role::Running | Role::Succeeded) => {
                // As for any shared operation. Only a thread that holds all channels polls tasks promptly.
                lock::widen();
                State::complete_if(role == Role::Succeeded)
            }
        }
    }

    /// Whether it holds no datatype.
    #[inline(always)]
    pub(super) fn is_plain(&self) -> bool {
        // SAFETY: the borrow ends before anything else can reach the cell.
        unsafe { &*self.datatype.as_ptr() }.is_none()
    }

    pub(super) fn is_send(&self) -> bool {
        self.direction() == Some(Direction::Send)
    }

    /// For one that has been started, and of which nobody will ask the result.
    pub(super) fn abandon(&self) {
        self.operation().map_or_else(|| self.transfer.abandon(), |it| it.abandon());
    }

    /// Of a transfer that has been started.
    pub(super) fn direction(&self) -> Option<Direction> {
        match self.role.get() {
            Role::Transfer(direction) | Role::Started(direction) => Some(direction),
            _ => None,
        }
    }

    pub(super) fn is_persistent(&self) -> bool {
        matches!(self.role.get(), Role::Started(_) | Role::Inactive(_))
            || self.operation().is_some_and(|it| it.is_persistent())
    }

    /// Called once the program has taken note of the completion.
    pub(super) fn retire(&self) -> Result<()> {
        if let Role::Started(direction) = self.role.get() {
            self.role.set(Role::Inactive(direction));
        }
        self.operation().map_or(Ok(()), |operation| operation.retire())
    }

    /// `None` unless it is a persistent transfer that is inactive.
    #[inline(always)]
    pub(super) fn start_transfer(&self, mpi: &Engine) -> Option<Result<()>> {
        let Role::Inactive(direction) = self.role.get() else { return None };
        // SAFETY: a start makes no progress on behalf of the program, so nothing else reaches the cells.
        let (restart, comm, datatype) =
            unsafe { (&*self.restart.as_ptr(), &*self.comm.as_ptr(), &*self.datatype.as_ptr()) };
        let (restart, comm) = restart.as_deref().zip(comm.as_ref())?;
        // SAFETY: the transfer is done, and the request keeps it and its datatype until it is so again.
        let started = unsafe { restart.start(mpi, comm, datatype.as_ref(), &self.transfer) };
        Some(started.map(|()| self.role.set(Role::Started(direction))))
    }

    /// In a job that tolerates faults: why a pending request should not be waited for.
    #[cold]
    #[inline(never)]
    pub(super) fn obstacle(&self) -> Result<()> {
        let operation = self.operation();
        let awaits_anyone =
            operation.map_or(self.transfer.awaits_anyone(), |it| it.awaits_anyone());
        let Some(comm) = self.comm().filter(|_| awaits_anyone) else { return Ok(()) };
        let senders = comm.require_senders(crate::constants::X_ERR_PROC_FAILED_PENDING);
        senders.map_err(|error| error.on(Some(comm)))
    }

    #[inline(never)]
    fn operation_state(&self) -> State {
        self.operation()
            .map_or_else(|| State::complete_if(self.transfer.is_done()), |it| it.state())
    }

    /// How a complete request ended.
    pub(super) fn report(&self) -> (Status, Result<()>) {
        let comm = self.comm();
        let (status, result) = match (self.operation(), &comm) {
            (Some(operation), _) => operation.report(),
            (None, Some(comm)) if self.direction() == Some(Direction::Receive) => {
                let result = self.transfer.receive_result(comm, cloned(&self.datatype).as_deref());
                (self.transfer.receive_status(), result)
            }
            (None, Some(comm)) => (self.transfer.send_status(), self.transfer.result(comm)),
            (None, None) => (Status::EMPTY, Ok(())),
        };
        (status, result.map_err(|error| error.on(comm)))
    }
}
