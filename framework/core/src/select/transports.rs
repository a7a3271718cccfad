//! The BTLs: which are opened, and which one leads to a peer.

use super::Selection;
use std::cell::{Cell, Ref, RefCell};
use tutti_abi::raw::{BtlRef, Limits, Route, Surroundings, Transport};
use tutti_abi::{Outcome, Peer, Sleep};
use tutti_catalog::{Catalog, Reach};

#[derive(Default)]
pub struct Transports {
    selection: RefCell<Option<Selection>>,
    /// By falling priority, with their names.
    open: RefCell<Vec<(String, Transport)>>,
    last_unreachable: Cell<Option<Peer>>,
}

/// Kinds of peer, from near to far: this process, the rest of its host, other hosts.
fn distances_within(reach: Reach) -> usize {
    match reach {
        Reach::Itself => 1,
        Reach::Host => 2,
        Reach::Network => 3,
    }
}

impl Transports {
    /// Opens each BTL that some peer may need. Doing it again does nothing.
    pub fn open(&self, catalog: &'static Catalog, job: Surroundings) -> Result<(), String> {
        if self.selection.borrow().is_some() {
            return Ok(());
        }
        let mut selection = Selection::of(catalog, "btl")?;
        let mut unserved = [true, job.local_ranks > 1, job.ranks > job.local_ranks];
        for (index, candidate) in selection.running() {
            let within = &mut unserved[..distances_within(candidate.reach)];
            if !within.contains(&true) {
                // A library that was asked for by name must at least be sound.
                if candidate.named {
                    selection.load::<BtlRef>(index)?;
                }
                selection.drop_out(index, "no peer is left for it at its priority".into());
            } else if let Some((table, instance)) = selection.open(index)? {
                self.open.borrow_mut().push((candidate.name, Transport { table, instance }));
                if !matches!(candidate.reach, Reach::Network) {
                    within.fill(false);
                }
            }
        }
        self.selection.replace(Some(selection));
        Ok(())
    }

    /// `None` if the PML uses no BTL.
    pub fn selection(&self) -> Option<Ref<'_, Selection>> {
        Ref::filter_map(self.selection.borrow(), Option::as_ref).ok()
    }

    pub fn get(&self, index: usize) -> Option<Transport> {
        self.open.borrow().get(index).map(|(_, transport)| *transport)
    }

    pub fn route(&self, peer: Peer) -> Option<Route> {
        let route = self.survey(peer).1.map(|(_, route)| route);
        if route.is_none() {
            self.last_unreachable.set(Some(peer));
        }
        route
    }

    pub fn last_unreachable(&self) -> Option<Peer> {
        self.last_unreachable.get()
    }

    /// The BTLs that turn `peer` down, with their reasons, and then the first that does not.
    #[allow(clippy::type_complexity)]
    pub fn survey(&self, peer: Peer) -> (Vec<(String, String)>, Option<(String, Route)>) {
        let mut refusals = Vec::new();
        for (index, (name, btl)) in self.open.borrow().iter().enumerate() {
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

    /// Takes a step towards closing them all. `None` once they are closed; until then, how long
    /// the process may sleep. The PML must be closed already.
    pub fn close(&self) -> Option<Sleep> {
        let mut open = self.open.borrow_mut();
        // SAFETY: each is open and in no other call, and is forgotten once it is closed.
        unsafe {
            open.retain(|(_, btl)| btl.table.close()(btl.instance) == Outcome::PENDING);
            open.iter().map(|(_, btl)| btl.table.arm()(btl.instance)).min()
        }
    }
}
