//! The BCOLs that serve one team. A call goes to each in turn, until one does not decline it.

use super::bcols::Bcol;
use super::roster::Roster;
use crate::progress::thread;
use std::cell::OnceCell;
use std::rc::Rc;
use std::task::{Poll, Waker};
use tutti_abi::Outcome;
use tutti_abi::raw::{BcolRef, Collective, Collectives, Envelope, Instance, Offer};
use tutti_abi::raw::{RawCall, RawTeam, Shape};

/// A list, by falling priority.
#[derive(Default)]
pub(super) struct Modules(Option<Rc<Module>>);

/// One BCOL's part in a team. [`RawTeam::members`] points to it.
pub(super) struct Module {
    pub roster: Roster,
    pub bcol: &'static Bcol,
    pub offer: Offer,
    /// The modules of lower priority.
    pub rest: Modules,
    table: BcolRef,
    instance: Instance,
    shape: Shape,
    /// What may advance on the progress thread.
    background: Collectives,
    attached: OnceCell<Instance>,
}

/// What a BCOL has prepared for a persistent collective.
pub(super) struct Prepared {
    module: Rc<Module>,
    instance: Instance,
}

impl Modules {
    #[cold]
    pub fn choose(roster: &Roster) -> Self {
        let (teams, shape) = (roster.ledger.teams, roster.shape());
        let bcols = &teams.bcols[roster.ledger.channel().number()];
        let asked = bcols.all.iter().filter(|it| roster.asks(it.name()) && it.serves(shape));
        asked.rev().fold(Self::default(), |rest, bcol| {
            let (table, instance) = bcols.opened(bcol);
            // SAFETY: the BCOL is open, and the lock is held.
            let (offer, background) = unsafe {
                let background = table.background().map(|entry| entry(instance, shape));
                (table.offer()(instance, shape), background.unwrap_or(Collectives::NONE))
            };
            if offer.blocking.0 | offer.nonblocking.0 == 0
                || !bcol.can_run_on(&roster.members, &teams.modex)
            {
                return rest;
            }
            let (roster, attached) = (roster.clone(), OnceCell::new());
            let module =
                Module { roster, bcol, offer, rest, table, instance, shape, background, attached };
            Self(Some(Rc::new(module)))
        })
    }

    #[inline(always)]
    pub fn iter(&self) -> impl Iterator<Item = &Rc<Module>> {
        let mut rest = self;
        std::iter::from_fn(move || rest.0.as_ref().inspect(|module| rest = &module.rest))
    }

    /// # Safety
    /// As for [`super::Team::run`].
    #[inline]
    pub unsafe fn run(&self, call: &RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe { self.run_as(call.collective, |_| call) }
    }

    /// [`Self::run`], with the form of the call that suits each BCOL.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn run_as<'a>(
        &self,
        collective: Collective,
        call_for: impl Fn(&Bcol) -> &'a RawCall,
    ) -> Outcome {
        for module in self.iter().filter(|it| it.offer.blocking.contains(collective)) {
            // SAFETY: the module is attached, and the rest is the caller's promise.
            match unsafe { module.table.run()(module.attached(), call_for(module.bcol)) } {
                Outcome::DECLINED => {}
                outcome => return outcome,
            }
        }
        Outcome::DECLINED
    }

    /// Tells the BCOLs that [`Self::run`] would have asked.
    pub fn abstain(&self, call: &RawCall, cause: Outcome) {
        for module in self.iter().filter(|it| it.offer.blocking.contains(call.collective)) {
            let Some(abstain) = module.table.abstain() else { return };
            // SAFETY: the module is attached, and the call points to nothing.
            if unsafe { abstain(module.attached(), call, cause) } != Outcome::DECLINED {
                return;
            }
        }
    }

    /// Lets the first BCOL that wishes to prepare a persistent call.
    ///
    /// # Safety
    /// As for [`super::Team::init`].
    pub unsafe fn init(&self, call: &RawCall) -> Option<Prepared> {
        self.iter().filter(|it| it.offer.nonblocking.contains(call.collective)).find_map(|module| {
            // SAFETY: the module is attached, and the rest is the caller's promise.
            let instance = unsafe { module.table.init()?(module.attached(), call) };
            Some(Prepared { instance: instance.into_option()?, module: module.clone() })
        })
    }

    pub fn attempt(&self) -> Attempt<'_> {
        Attempt { rest: self, current: None, in_background: false, outcome: Outcome::DECLINED }
    }
}

/// A non-blocking call on its way through the modules.
pub(super) struct Attempt<'a> {
    rest: &'a Modules,
    /// The module that has the call, and its operation.
    current: Option<(&'a Module, Instance)>,
    in_background: bool,
    /// Of the last module that has had it.
    outcome: Outcome,
}

impl Attempt<'_> {
    /// # Safety
    /// As for [`super::Team::perform`]. The call is the same each time. `prepared` is for this call,
    /// and not otherwise in flight.
    #[inline(always)]
    pub unsafe fn poll(
        &mut self,
        call: &RawCall,
        prepared: Option<&Prepared>,
        task: &Waker,
    ) -> Poll<Outcome> {
        loop {
            if let Some((module, operation)) = self.current {
                // SAFETY: the operation is advanced until it ends, and no further.
                self.outcome = unsafe { module.table.advance()(operation) };
                if self.outcome == Outcome::PENDING {
                    self.in_background.then(|| task.wake_by_ref());
                    return Poll::Pending;
                }
                self.current = None;
            }
            let offers = |it: &&Rc<Module>| it.offer.nonblocking.contains(call.collective);
            let next = (self.outcome == Outcome::DECLINED).then(|| self.rest.iter().find(offers));
            // SAFETY: the caller's promise.
            let suits_background =
                next.flatten().is_some_and(|it| unsafe { it.suits_background(call) });
            // What follows may run the program's code.
            if self.in_background && !suits_background && thread::is_this_thread() {
                return Poll::Pending;
            }
            let Some(module) = next.flatten() else { return Poll::Ready(self.outcome) };
            let prepared = prepared.filter(|prepared| Rc::ptr_eq(&prepared.module, module));
            // SAFETY: the module is attached, and the rest is the caller's promise.
            unsafe {
                let operation = match prepared.zip(module.table.start_persistent()) {
                    Some((prepared, start)) => start(prepared.instance),
                    None => module.table.start()(module.attached(), call),
                };
                (self.rest, self.current) = (&module.rest, Some((&**module, operation)));
            }
            self.in_background = suits_background;
        }
    }
}

impl Module {
    /// The BCOL's own account of how it serves the team.
    pub fn explain(&self) -> String {
        // SAFETY: the BCOL is open, and the module outlives the call.
        let explain = |entry: unsafe extern "C" fn(_, _) -> _| unsafe {
            String::from(entry(self.instance, &self.raw_team() as *const _))
        };
        self.table.explain().map(explain).unwrap_or_default()
    }

    /// A step is polled wherever the call that it is part of is.
    ///
    /// # Safety
    /// The call is as [`RawCall`] describes.
    #[inline(always)]
    unsafe fn suits_background(&self, call: &RawCall) -> bool {
        self.background.contains(call.collective)
            && !self.roster.is_subteam()
            // SAFETY: the caller's promise.
            && !unsafe { call.reduction.as_ref() }.is_some_and(|it| it.user_defined)
    }

    #[inline(always)]
    fn attached(&self) -> Instance {
        // SAFETY: the BCOL is open, and is detached before the module goes.
        *self
            .attached
            .get_or_init(|| unsafe { self.table.attach()(self.instance, &self.raw_team()) })
    }

    fn raw_team(&self) -> RawTeam {
        let roster = &self.roster;
        let mut team = RawTeam {
            shape: self.shape,
            rank: roster.rank as u32,
            context: roster.address(roster.rank).context,
            messenger: *roster.ledger.channel().messenger(),
            members: Instance::borrowing(self),
            address,
            reserved: [0; 4],
        };
        if let Some(edges) = roster.edges() {
            team.set_neighborhood(&edges.raw);
        }
        team
    }

    fn is_open(&self) -> bool {
        !self.roster.ledger.teams.has_finished()
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        if let Some(&attached) = self.attached.get().filter(|_| self.is_open()) {
            // SAFETY: the BCOL is open, and operations borrow the module, so none is left.
            unsafe { self.table.detach()(attached) }
        }
    }
}

impl Drop for Prepared {
    fn drop(&mut self) {
        if let Some(free) = self.module.table.free_persistent().filter(|_| self.module.is_open()) {
            // SAFETY: the module is attached, and an operation borrows `self`, so none is left.
            unsafe { free(self.instance) }
        }
    }
}

unsafe extern "C" fn address(module: Instance, rank: u32) -> Envelope {
    // SAFETY: a module outlives what its BCOL has attached.
    unsafe { module.get::<Module>() }.roster.address(rank as usize)
}
