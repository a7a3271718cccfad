//! The BCOLs: those that are open, and those that serve one team.

use super::levels::{Layout, Levels};
use super::{Members, Roster};
use crate::directory::Directory;
use crate::select::Selection;
use crate::{Runtime, abort};
use std::cell::OnceCell;
use std::future::poll_fn;
use std::task::Poll;
use tutti_abi::Outcome;
use tutti_abi::raw::{
    BcolRef, Collective, Collectives, Envelope, Instance, Offer, RawCall, RawTeam, Shape,
};
use tutti_catalog::Catalog;

/// Every BCOL that can run, by falling priority.
pub struct Bcols {
    pub selection: Selection,
    open: Vec<Bcol>,
}

struct Bcol {
    name: String,
    table: BcolRef,
    instance: Instance,
    /// Whether it depends on the host, so that other ranks may lack it.
    has_needs: bool,
}

impl Bcols {
    pub fn open(catalog: &'static Catalog) -> Result<Self, String> {
        let (mut selection, mut open) = (Selection::of(catalog, "bcol")?, Vec::new());
        for (index, candidate) in selection.running() {
            if let Some((table, instance)) = selection.open(index)? {
                open.push(Bcol {
                    name: candidate.name,
                    table,
                    instance,
                    has_needs: candidate.has_needs,
                });
            }
        }
        if open.is_empty() {
            return Err(selection.none_can_run());
        }
        Ok(Self { selection, open })
    }

    /// The names of those that every rank must have.
    pub fn universal(&self) -> String {
        let universal = self.open.iter().filter(|bcol| !bcol.has_needs);
        universal.map(|bcol| &*bcol.name).collect::<Vec<_>>().join(", ")
    }

    pub fn any_needs_hardware(&self) -> bool {
        self.open.iter().any(|bcol| bcol.has_needs)
    }

    /// Tells other ranks which of the rest are open here.
    pub fn publish(&self, directory: &Directory) {
        let rest = self.open.iter().filter(|bcol| bcol.has_needs);
        rest.for_each(|bcol| directory.publish(&bcol.key(), &[]));
    }

    /// # Safety
    /// No collective is made afterwards.
    pub unsafe fn close(&self) {
        // SAFETY: the caller's promise.
        self.open.iter().for_each(|bcol| unsafe { bcol.table.close()(bcol.instance) })
    }
}

impl Bcol {
    fn key(&self) -> String {
        format!("bcol {}", self.name)
    }

    /// Those that lack it need not ask, and the others all get the same answer.
    fn is_open_on(&self, runtime: &Runtime, members: &Members) -> bool {
        let entry = |peer| runtime.process.directory.lookup(peer, &self.key());
        let has_it = |peer| entry(peer).unwrap_or_else(|error| abort(1, &error)).is_some();
        !self.has_needs || members.iter().all(has_it)
    }
}

/// The BCOLs that have offered to serve one team.
pub struct Modules {
    runtime: &'static Runtime,
    modules: Vec<Module>,
    team: RawTeam,
    /// For a team that has several ranks on some of several hosts.
    levels: Option<Box<Levels>>,
    /// What `team.members` points to.
    _roster: Box<Roster>,
}

struct Module {
    bcol: &'static Bcol,
    offer: Offer,
    attached: OnceCell<Instance>,
}

impl Modules {
    #[cold]
    pub(super) fn choose(runtime: &'static Runtime, roster: Roster) -> Self {
        let size = roster.members.len();
        let layout = match runtime.is_on_one_host() {
            true => Layout::on_one_host(size),
            false => Layout::of(size, |rank| runtime.place(roster.members.peer(rank)).host),
        };
        let hosts = layout.hosts();
        let levels = Levels::of(runtime, &roster, layout).map(Box::new);
        let shape =
            Shape { size: roster.members.len() as u32, hosts: hosts as u32, reserved: [0; 6] };
        let module = |bcol: &'static Bcol| {
            // SAFETY: the BCOL is open, and the lock is held.
            let mut offer = unsafe { bcol.table.offer()(bcol.instance, shape) };
            if offer.blocking.0 | offer.nonblocking.0 != 0
                && !bcol.is_open_on(runtime, &roster.members)
            {
                offer = Offer { blocking: Collectives::NONE, nonblocking: Collectives::NONE };
            }
            Module { bcol, offer, attached: OnceCell::new() }
        };
        let modules = runtime.bcols.open.iter().map(module).collect();
        let roster = Box::new(roster);
        let team = RawTeam {
            shape,
            rank: roster.rank as u32,
            context: roster.address(roster.rank).context,
            messenger: *runtime.messenger(),
            members: Instance::borrowing(&raw const *roster),
            address,
            reserved: [0; 4],
        };
        Self { runtime, modules, team, levels, _roster: roster }
    }

    /// # Safety
    /// As for [`super::Team::run`].
    #[inline]
    pub unsafe fn run(&self, call: &RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.levels {
                Some(levels) => levels.run(call, || self.run_whole(call)),
                None => self.run_whole(call),
            }
        }
    }

    /// Tells the BCOLs that [`Self::run`] would have asked.
    pub fn abstain(&self, call: &RawCall, cause: Outcome) {
        if let Some(levels) = &self.levels {
            return levels.abstain(call, cause);
        }
        for module in self.modules.iter().filter(|m| m.offer.blocking.contains(call.collective)) {
            let Some(abstain) = module.bcol.table.abstain() else { return };
            // SAFETY: the module is attached, and the call points to nothing.
            if unsafe { abstain(self.attached(module), call, cause) } != Outcome::DECLINED {
                return;
            }
        }
    }

    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    unsafe fn run_whole(&self, call: &RawCall) -> Outcome {
        for module in self.modules.iter().filter(|m| m.offer.blocking.contains(call.collective)) {
            // SAFETY: the module is attached, and the rest is the caller's promise.
            match unsafe { module.bcol.table.run()(self.attached(module), call) } {
                Outcome::DECLINED => {}
                outcome => return outcome,
            }
        }
        Outcome::DECLINED
    }

    /// # Safety
    /// As for [`super::Team::perform`].
    pub async unsafe fn perform(&self, call: RawCall) -> Outcome {
        // SAFETY: the caller's promise.
        if let Some(plan) = self.levels.as_ref().and_then(|levels| unsafe { levels.plan(&call) }) {
            // SAFETY: the caller's promise.
            return unsafe { plan.perform() }.await.into();
        }
        for module in self.modules.iter().filter(|m| m.offer.nonblocking.contains(call.collective))
        {
            let table = module.bcol.table;
            // SAFETY: the module is attached, and the rest is the caller's promise.
            let operation = unsafe { table.start()(self.attached(module), &call) };
            // SAFETY: the operation is advanced until it ends, and no further.
            let ended = poll_fn(|_| match unsafe { table.advance()(operation) } {
                Outcome::PENDING => Poll::Pending,
                outcome => Poll::Ready(outcome),
            });
            match ended.await {
                Outcome::DECLINED => {}
                outcome => return outcome,
            }
        }
        Outcome::DECLINED
    }

    /// A line for each set of collectives that go the same way.
    pub fn explain(&self) -> Vec<String> {
        let mut ways: Vec<(String, Vec<&str>)> = Vec::new();
        for (number, name) in (0..).zip(Collective::NAMES) {
            let asked = |form: fn(&Offer) -> Collectives| {
                let offering =
                    self.modules.iter().filter(|m| form(&m.offer).contains(Collective(number)));
                let names: Vec<_> = offering.map(|module| &*module.bcol.name).collect();
                if names.is_empty() { "none".into() } else { names.join(", or if it declines ") }
            };
            let (blocking, nonblocking) = (asked(|o| o.blocking), asked(|o| o.nonblocking));
            let way = match blocking == nonblocking {
                true => blocking,
                false => format!("{blocking} (non-blocking: {nonblocking})"),
            };
            match ways.iter_mut().find(|(known, _)| *known == way) {
                Some((_, names)) => names.push(name),
                None => ways.push((way, vec![name])),
            }
        }
        let idle = self.modules.iter().filter(|m| m.offer.blocking.0 | m.offer.nonblocking.0 == 0);
        let idle = idle.map(|m| format!("not {}: it offers nothing for these ranks", m.bcol.name));
        let whole = ways.iter().map(|(way, names)| format!("{way}: {}", names.join(", ")));
        whole.chain(idle).chain(self.levels.iter().flat_map(|levels| levels.explain())).collect()
    }

    #[inline(always)]
    fn attached(&self, module: &Module) -> Instance {
        // SAFETY: the BCOL is open, and the roster outlives the module.
        let attach = || unsafe { module.bcol.table.attach()(module.bcol.instance, &self.team) };
        *module.attached.get_or_init(attach)
    }
}

impl Drop for Modules {
    fn drop(&mut self) {
        for module in self.modules.iter().filter(|_| !self.runtime.has_finished()) {
            if let Some(&attached) = module.attached.get() {
                // SAFETY: the BCOL is open, and operations borrow `self`, so none is left.
                unsafe { module.bcol.table.detach()(attached) }
            }
        }
    }
}

unsafe extern "C" fn address(roster: Instance, rank: u32) -> Envelope {
    // SAFETY: it is the roster of the team, which outlives the team's modules.
    unsafe { roster.get::<Roster>() }.address(rank as usize)
}
