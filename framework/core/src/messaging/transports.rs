//! The BTLs: which are opened, and which one leads to a peer.

use crate::error::{Error, Result};
use crate::select::{Hosting, Root, Selection};
use std::cell::{Ref, RefCell};
use tutti_abi::raw::{BtlRef, Limits, Route, Surroundings, Transport};
use tutti_abi::{Outcome, Peer, Sleep};
use tutti_catalog::Reach;

/// The BTLs of one channel.
#[derive(Default)]
pub struct Transports {
    /// Only the first channel has one.
    selection: RefCell<Option<Selection>>,
    /// By their numbers.
    open: RefCell<Vec<Open>>,
}

struct Open {
    /// Its place in the selection, which is by falling priority.
    entrant: usize,
    name: String,
    btl: Transport,
}

const NOT_NEEDED: &str = "no peer is left for it at its priority";

/// Kinds of peer, from near to far: this process, the rest of its host, other hosts.
fn distances_within(reach: Reach) -> usize {
    match reach {
        Reach::Itself => 1,
        Reach::Host => 2,
        Reach::Network => 3,
    }
}

impl Transports {
    /// Opens each BTL that some peer of the job may need. Doing it again does nothing.
    pub fn open(&self, hosting: &'static dyn Hosting, job: Surroundings) -> Result<()> {
        if self.selection.borrow().is_some() {
            return Ok(());
        }
        self.selection.replace(Some(Selection::of(hosting, "btl")?));
        let (has_neighbours, has_other_hosts) = (job.local_ranks > 1, job.ranks > job.local_ranks);
        self.open_for([true, has_neighbours, has_other_hosts])?;
        match (has_other_hosts, has_neighbours) {
            (true, _) => self.check_rest_of_list(Reach::Network, "between hosts"),
            (_, true) => self.check_rest_of_list(Reach::Host, "between the ranks of this host"),
            _ => Ok(()),
        }
    }

    /// Opens the BTLs that are open on the `first` channel. After an error, some may be.
    pub fn open_like(&self, first: &Self, hosting: &'static dyn Hosting) -> Result<()> {
        for Open { entrant, name, btl: Transport { table, .. } } in first.open.borrow().iter() {
            let instance = table.open_with(hosting.handle_for("btl", name))?;
            let btl = Transport { table: *table, instance };
            self.open.borrow_mut().push(Open { entrant: *entrant, name: name.clone(), btl });
        }
        Ok(())
    }

    /// A file's list may name BTLs that this host lacks, if the rest reach as far as `span`.
    fn check_rest_of_list(&self, span: Reach, place: &'static str) -> Result<()> {
        let Some(selection) = self.selection() else { return Ok(()) };
        let far = || selection.entrants.iter().filter(|each| each.candidate.reach >= span);
        let named = far().filter(|each| each.candidate.named);
        let lacked = named.filter_map(|each| Some((&each.candidate.name, each.lost.as_ref()?)));
        let lacked = lacked.chain(selection.absentees.iter().map(|(name, why)| (name, why)));
        let lacked = Vec::from_iter(lacked.map(|(name, why)| (name.clone(), why.clone())));
        match selection.catalog.param("btl") {
            Some(list) if !lacked.is_empty() && far().all(|each| each.lost.is_some()) => {
                Err(Error::NoTransportLeft { list: list.describe(), place, lacked })
            }
            _ => Ok(()),
        }
    }

    /// Opens each further BTL that peers at the given distances may need, if the PML uses any.
    pub fn open_for(&self, mut unserved: [bool; 3]) -> Result<()> {
        let mut selection = self.selection.borrow_mut();
        let Some(selection) = selection.as_mut() else { return Ok(()) };
        for entrant in &mut selection.entrants {
            entrant.lost.take_if(|reason| reason == NOT_NEEDED);
        }
        let has_neighbours = unserved[1];
        for (entrant, candidate) in selection.running() {
            let within = &mut unserved[..distances_within(candidate.reach)];
            // A neighbour may lack a better BTL for the host that this rank has.
            let is_fallback = has_neighbours && candidate.reach == Reach::Host;
            if self.open.borrow().iter().all(|open| open.entrant != entrant) {
                if !within.contains(&true) && !is_fallback {
                    // A library that was asked for by name must at least be sound.
                    if candidate.named {
                        selection.load::<BtlRef>(entrant)?;
                    }
                    selection.drop_out(entrant, NOT_NEEDED.into());
                    continue;
                }
                let Some((table, instance)) = selection.open(entrant)? else { continue };
                let (name, btl) = (candidate.name, Transport { table, instance });
                self.open.borrow_mut().push(Open { entrant, name, btl });
            }
            if !matches!(candidate.reach, Reach::Network) {
                within.fill(false);
            }
        }
        Ok(())
    }

    /// `None` if the PML uses no BTL.
    pub fn selection(&self) -> Option<Ref<'_, Selection>> {
        Ref::filter_map(self.selection.borrow(), Option::as_ref).ok()
    }

    pub fn get(&self, index: usize) -> Option<Transport> {
        self.open.borrow().get(index).map(|open| open.btl)
    }

    /// The BTL that would carry messages between hosts, if it depends on the host and another is
    /// open to take its place.
    pub fn suspect(&self) -> Option<String> {
        let running = self.selection()?.running().into_iter().map(|(_, candidate)| candidate);
        let mut networks = running.filter(|candidate| candidate.reach == Reach::Network);
        let best = networks.next().filter(|best| best.has_needs)?;
        networks.next().map(|_| best.name)
    }

    pub fn has_network_with_needs(&self) -> bool {
        let running = self.selection().map(|it| it.running()).unwrap_or_default();
        running.iter().any(|(_, it)| it.reach == Reach::Network && it.has_needs)
    }

    /// An open BTL, and its number.
    pub fn named(&self, name: &str) -> Option<(usize, Transport)> {
        let open = self.open.borrow();
        open.iter().position(|it| it.name == name).map(|number| (number, open[number].btl))
    }

    /// Takes a BTL out of the running, for the caller to close. The others get new numbers.
    pub fn remove(&self, name: &str, reason: &str) -> Option<Transport> {
        let number = self.named(name)?.0;
        let Open { entrant, btl, .. } = self.open.borrow_mut().remove(number);
        self.selection.borrow_mut().as_mut()?.drop_out(entrant, reason.into());
        Some(btl)
    }

    pub fn route(&self, peer: Peer) -> Option<Route> {
        self.survey(peer).1.map(|(_, route)| route)
    }

    /// The BTLs that turn `peer` down, with their reasons, and then the first that does not.
    #[allow(clippy::type_complexity)]
    pub fn survey(&self, peer: Peer) -> (Vec<(String, String)>, Option<(String, Route)>) {
        let (mut refusals, open) = (Vec::new(), self.open.borrow());
        let mut by_priority: Vec<_> = open.iter().enumerate().collect();
        by_priority.sort_by_key(|(_, open)| open.entrant);
        for (index, Open { name, btl, .. }) in by_priority {
            // SAFETY: the BTL is open, and no BTL is in a call, since upcalls do not call down.
            match unsafe { btl.table.reach()(btl.instance, peer) }.into_result() {
                Ok(limits) if limits.max_payload < Limits::LEAST_PAYLOAD => {
                    refusals.push((name.clone(), "its longest payload is too short".into()));
                }
                Ok(limits) => {
                    return (
                        refusals,
                        Some((name.clone(), Route { transport: index as u32, limits })),
                    );
                }
                Err(reason) => refusals.push((name.clone(), reason.into())),
            }
        }
        (refusals, None)
    }

    /// Takes a step towards pausing them all. It is declined if the PML uses none.
    pub fn pause(&self) -> Outcome {
        let step = |Open { btl, .. }: &Open| {
            // SAFETY: it is open, and in no other call.
            btl.table.pause().map_or(Outcome::DECLINED, |pause| unsafe { pause(btl.instance) })
        };
        let outcomes: Vec<_> = self.open.borrow().iter().map(step).collect();
        match outcomes.iter().find(|&&outcome| outcome != Outcome::DONE) {
            _ if outcomes.is_empty() || outcomes.contains(&Outcome::DECLINED) => Outcome::DECLINED,
            unfinished => unfinished.copied().unwrap_or(Outcome::DONE),
        }
    }

    /// Takes a step towards closing them all. `None` once they are closed; until then, how long
    /// the process may sleep. The PML must be closed already.
    pub fn close(&self) -> Option<Sleep> {
        let mut open = self.open.borrow_mut();
        // SAFETY: each is open and in no other call, and is forgotten once it is closed.
        unsafe {
            open.retain(|Open { btl, .. }| btl.table.close()(btl.instance) == Outcome::PENDING);
            open.iter().map(|Open { btl, .. }| btl.table.arm()(btl.instance)).min()
        }
    }
}
