//! The path of the transport's RDMA and atomics.
//!
//! A network's atomics need not be atomic with the target's CPU, so an origin makes them only under
//! a *lease*. The target's server recalls all leases before its CPU first updates the window, and
//! gives none afterwards.

use super::command::{INLINE_BYTES, Tag, Verb};
use super::link::{Endpoint, Load, NOTHING, Parcel};
use super::place::Run;
use super::update::Update;
use super::{Target, Window};
use crate::datatype::Data;
use crate::request::until;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use tutti_abi::Outcome;
use tutti_abi::raw::{Access, AccessKind};
use tutti_datatype::Op;

/// Room for a base address and any PML's key.
pub(super) const KEY_BYTES: usize = 4096;
/// Atomics that may be on their way to one rank.
const MOST_ATOMICS: usize = 64;

/// Whether the PML reaches a rank's memory. The first access finds out.
#[derive(Clone, Copy, Default)]
pub(super) enum Reach {
    #[default]
    Unknown,
    None,
    Attached {
        attached: u64,
        base: u64,
    },
}

#[derive(Default)]
pub(super) struct Lease {
    state: Cell<Tenure>,
    /// Whether the target counts this rank as a holder.
    is_out: Cell<bool>,
    /// Those on their way, each with the number of its 8-byte word.
    atomics: RefCell<Vec<(u64, Rc<Parcel>)>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Tenure {
    #[default]
    Unasked,
    Asking,
    Held,
    Over,
}

impl Lease {
    fn forget_ended(&self) -> usize {
        let mut atomics = self.atomics.borrow_mut();
        atomics.retain(|(_, parcel)| !parcel.is_done());
        atomics.len()
    }

    /// Accumulates on one element keep their order, and the PML's accesses have none.
    fn admits(&self, word: u64) -> bool {
        self.forget_ended() < MOST_ATOMICS && self.atomics.borrow().iter().all(|it| it.0 != word)
    }
}

impl Window {
    /// Starts a put or a get, unless it has to go by message.
    pub(super) fn move_directly(&self, rank: i32, kind: AccessKind, run: Run, data: &Data) -> bool {
        let declined = &self.link(rank).longest_declined;
        let is_worth_trying = data.buffer.layout.is_null()
            && !self.prefers_message(&self.targets[rank as usize], run.len);
        let access = is_worth_trying.then(|| self.access_to(rank, kind, run)).flatten();
        let Some(access) = access else { return false };
        let mut started = Err(Outcome::NO_ROOM);
        self.comm.runtime.wait_until(|| {
            started = self.start(rank, access, Load::part(data, 0, run.len)).map(drop);
            started != Err(Outcome::NO_ROOM)
        });
        // A long one may have been declined for want of memory to register, and not for its length.
        if started == Err(Outcome::DECLINED) && run.len <= INLINE_BYTES {
            declined.set(run.len);
        }
        started.is_ok()
    }

    /// For a put or get. A target at hand will join the fence, and two cores that copy pieces are
    /// quicker than the kernel's one copy.
    #[inline(always)]
    pub(super) fn prefers_message(&self, target: &Target, len: usize) -> bool {
        self.is_fenced.get() && target.is_at_hand || len <= target.link.longest_declined.get()
    }

    /// Starts an update as one atomic of the transport's, unless it has to go by message.
    pub(super) fn update_directly(
        &self,
        rank: i32,
        (update, runs): (Update, &[Run]),
        operand: Option<&Load>,
        result: Option<&Data>,
    ) -> bool {
        let lease = self.link(rank).lease.get_or_init(Rc::default);
        // An update that fetches nothing costs no round trip as a message, so it asks for no lease.
        let is_worth_trying = match lease.state.get() {
            Tenure::Unasked => result.is_some(),
            state => state == Tenure::Held,
        };
        let is_worth_trying = is_worth_trying && result.is_none_or(|it| it.buffer.layout.is_null());
        let access = is_worth_trying.then(|| self.as_atomic(rank, (update, runs), operand));
        let mut started = Err(Outcome::DECLINED);
        if let Some(access) = access.flatten().filter(|_| self.borrow(rank, lease)) {
            let (word, len) = (access.address / 8, runs[0].len);
            let room =
                || result.map_or_else(|| Load::Own(vec![0; len]), |it| Load::part(it, 0, len));
            let note = |parcel| lease.atomics.borrow_mut().push((word, parcel));
            self.comm.runtime.wait_until(|| {
                started = match lease.state.get() {
                    Tenure::Held if lease.admits(word) => {
                        self.start(rank, access, room()).map(note)
                    }
                    Tenure::Held => Err(Outcome::NO_ROOM),
                    _ => Err(Outcome::DECLINED),
                };
                started != Err(Outcome::NO_ROOM)
            });
        }
        if started.is_err() {
            // Later atomics would overtake the message.
            lease.state.set(Tenure::Over);
        }
        started.is_ok()
    }

    /// Has the PML report when the direct accesses to `rank` so far have taken effect.
    pub(super) fn flush_directly(&self, rank: i32) {
        let link = self.link(rank);
        if link.is_unflushed.replace(false) {
            link.add(Parcel::flush(&self.comm, rank));
        }
    }

    /// Every access must be complete.
    pub(super) fn detach_from_all(&self) {
        for target in &self.targets {
            if let Reach::Attached { attached, .. } = target.link.reach.replace(Reach::None) {
                // SAFETY: the PML made it, and it is forgotten.
                unsafe { self.comm.messenger.detach(attached) }
            }
        }
    }

    pub(super) fn has_leases(&self) -> bool {
        let is_out = |link: &Endpoint| link.lease.get().is_some_and(|lease| lease.is_out.get());
        self.targets.iter().any(|target| is_out(&target.link))
    }

    fn as_atomic(
        &self,
        rank: i32,
        (update, runs): (Update, &[Run]),
        operand: Option<&Load>,
    ) -> Option<Access> {
        let size = update.basic.size();
        let &[run] = runs else { return None };
        let kind = match update.op {
            _ if run.len != size || !matches!(size, 4 | 8) => return None,
            None => AccessKind::COMPARE_AND_SWAP,
            // Adding nothing reads the element.
            Some(Op::NoOp) => AccessKind::ADD,
            Some(Op::Sum) if update.is_integral() => AccessKind::ADD,
            Some(Op::Replace) => AccessKind::SWAP,
            Some(Op::Band) => AccessKind::AND,
            Some(Op::Bor) => AccessKind::OR,
            Some(Op::Bxor) => AccessKind::XOR,
            Some(_) => return None,
        };
        let bytes = operand.map(|load| load.source().to_vec()).unwrap_or_default();
        let word = |index: usize| match bytes.get(index * size..(index + 1) * size) {
            Some(&[a, b, c, d]) => u32::from_ne_bytes([a, b, c, d]).into(),
            given => given.and_then(|it| it.try_into().ok()).map_or(0, u64::from_ne_bytes),
        };
        // SAFETY: the PML is open while there are windows.
        unsafe { self.comm.messenger.one_sided() }.atomics.then_some(())?;
        let access = self.access_to(rank, kind, run)?;
        let is_aligned = access.address.is_multiple_of(size as u64);
        is_aligned.then(|| Access { operand: word(0), expected: word(1), ..access })
    }

    fn access_to(&self, rank: i32, kind: AccessKind, run: Run) -> Option<Access> {
        let reach = &self.link(rank).reach;
        if matches!(reach.get(), Reach::Unknown) {
            // Other threads send messages meanwhile.
            reach.set(Reach::None);
            match self.ask_for_key(rank) {
                Some(attached) => reach.set(attached),
                None => self.link(rank).longest_declined.set(usize::MAX),
            }
        }
        let Reach::Attached { attached, base } = reach.get() else { return None };
        let address = base + run.at as u64;
        Some(Access { kind, attached, address, operand: 0, expected: 0, reserved: [0; 2] })
    }

    /// Origins do not hear when a dynamic window's memory is detached, so they get no key to it.
    #[cold]
    fn ask_for_key(&self, rank: i32) -> Option<Reach> {
        // SAFETY: the PML is open while there are windows.
        (unsafe { self.comm.messenger.one_sided() }.transfers && !self.is_dynamic())
            .then_some(())?;
        let answer = self.ask(rank, Verb::Open, KEY_BYTES);
        let (base, key) = answer.split_first_chunk()?;
        // SAFETY: as above, and that rank made the key for this one.
        let attached = unsafe { self.comm.messenger.attach(self.peer(rank), key) }.ok()?;
        Some(Reach::Attached { attached, base: u64::from_le_bytes(*base) })
    }

    /// Returns whether this rank holds a lease, having asked for one if it never has.
    fn borrow(&self, rank: i32, lease: &Rc<Lease>) -> bool {
        if lease.state.get() == Tenure::Unasked {
            lease.state.set(Tenure::Asking);
            if self.ask(rank, Verb::Borrow, 1) == [1] {
                lease.state.update(|it| if it == Tenure::Asking { Tenure::Held } else { it });
                self.await_recall(rank, lease.clone());
            }
        }
        lease.state.get() == Tenure::Held
    }

    /// This is no work for the server, since two servers may recall from each other at once.
    fn await_recall(&self, rank: i32, lease: Rc<Lease>) {
        let comm = self.comm.clone();
        lease.is_out.set(true);
        self.comm.runtime.spawn_in_background(async move {
            let recall = Parcel::receive(&comm, rank, Tag::Recall, NOTHING);
            until(|| recall.is_done()).await;
            lease.state.set(Tenure::Over);
            until(|| lease.forget_ended() == 0).await;
            let returned = Parcel::send(&comm, rank, Tag::Returned, NOTHING);
            until(|| returned.iter().all(|parcel| parcel.is_done())).await;
            lease.is_out.set(false);
        });
    }

    fn start(&self, rank: i32, access: Access, load: Load) -> Result<Rc<Parcel>, Outcome> {
        let link = self.link(rank);
        link.retire(self);
        let parcel = Parcel::access(&self.comm, rank, access, load)?;
        link.add(parcel.clone());
        // What fetches has taken effect when it ends.
        link.is_unflushed.update(|before| before || access.kind == AccessKind::PUT);
        Ok(parcel)
    }
}
