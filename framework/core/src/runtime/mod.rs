//! A process's part in a job, from start-up to shut-down.

mod deaths;
mod ending;
mod meeting;
mod start;

pub use meeting::Ties;
pub use start::{Wishes, installation};

use crate::error::Result;
use crate::messaging::{Terms, Transports};
use crate::report::locked;
use crate::select::{Hosting, Selection};
use crate::services::Services;
use crate::team::{Contexts, Ledger, Members, Team, Teams};
use ending::Ending;
use std::cell::OnceCell;
use std::ops::Deref;
use tutti_abi::accelerator::Driver;
use tutti_abi::{Host, Peer};
use tutti_sync::lock;

/// The components that a process has chosen, at work. It leads on to its teams, its progress and the
/// process itself.
pub struct Runtime {
    teams: &'static Teams,
    /// The first channel's services.
    services: &'static Services,
    terms: &'static Terms,
    /// All ranks, in a context that the core keeps for itself.
    world: OnceCell<Team>,
    ending: Ending,
    /// As the manifest of the PML says.
    parts_from_all: bool,
}

impl Deref for Runtime {
    type Target = Teams;

    #[inline(always)]
    fn deref(&self) -> &Teams {
        self.teams
    }
}

impl Runtime {
    pub fn note_of(&self, peer: Peer) -> Result<Option<Vec<u8>>> {
        self.modex.lookup(peer, start::NOTE)
    }

    /// The services that a PML has, for a program that drives the BTLs itself to test them.
    pub fn host_of_a_pml(&self) -> Host {
        // SAFETY: the handle is the core's own.
        unsafe { Host::from_raw(self.services.handle_for("pml", "check")) }
    }

    /// Opens an accelerator for good. `None` if the user has left it out. All channels are held.
    pub fn open_accelerator(&self, name: &str) -> Result<Option<Driver>> {
        let selection = Selection::of(self.services, "accelerator")?;
        let candidate = selection.running().into_iter().find(|(_, it)| it.name == name);
        let opened = candidate.map(|(_, it)| selection.open_late(&it, self.services));
        // SAFETY: the instance is that table's.
        Ok(opened.transpose()?.map(|(table, instance)| unsafe { Driver::new(table, instance) }))
    }

    /// The name of the BTL that leads to `peer`, if the PML uses one.
    pub fn transport_to(&self, peer: Peer) -> Option<String> {
        lock::widen();
        self.transports().survey(peer).1.map(|(name, _)| name)
    }

    /// The words for [`tutti_abi::Outcome::UNREACHABLE`].
    pub fn why_unreachable(&self, peer: Peer) -> String {
        lock::widen();
        let transports = self.transports();
        let mut text = format!("no transport leads to {}", self.describe(peer));
        if let Some(selection) = transports.selection() {
            text += ". Allow one that does with `--mca btl`";
            let refusals = transports.survey(peer).0;
            let refusals = refusals.iter().map(|(name, why)| (&**name, &**why));
            for (name, why) in refusals.chain(selection.losers()) {
                text += &format!("\n  btl {name}: {why}");
            }
        }
        text
    }

    /// [`Self::why_unreachable`] for the last peer that was found to be so.
    pub fn last_unreachable(&self) -> String {
        let peer = *locked(&self.process.last_unreachable);
        peer.map_or_else(
            || "no transport leads to a rank".into(),
            |peer| self.why_unreachable(peer),
        )
    }

    /// The first channel's, which alone leads to other jobs.
    fn transports(&self) -> &'static Transports {
        self.channels()[0].transports
    }

    fn world(&self) -> &Team {
        self.world.get_or_init(|| {
            let (job, context) = (self.job(), self.bounds().max_context + 1);
            let (ledger, all) =
                (Ledger::open(self.teams, context, 0..0), Members::range(job.size as usize));
            Team::new(ledger, all, job.rank as usize, Contexts::Same(context), 0)
        })
    }
}
