//! Collectives: components that carry out operations of a whole team of ranks.

mod call;
mod in_flight;
mod reducer;
mod stall;
mod subteam;
mod table;
mod team;
mod workspace;

pub use crate::raw::{
    BcolRef as Root, Collective, Collectives, ElementType, Neighbor, Offer, Operation, Shape,
    TeamKind,
};
pub use call::{Call, Ticket};
pub use reducer::{Brackets, Reducer};
pub use stall::StallTimer;
pub use subteam::{Started, Step, Subteam};
pub use table::table;
pub use team::Team;

use crate::{Error, Host, Outcome};
use std::pin::Pin;

/// How a collective ended. `Err(Outcome::DECLINED)` passes it on to the next BCOL by priority, and
/// is allowed only if all ranks decline, having left the buffers as they were.
pub type Ended = Result<(), Outcome>;

/// Collectives.
///
/// Every decision, of algorithm or to decline, must come from what all ranks share: the team's
/// shape, parameters, and lengths in bytes. Datatypes and contiguity differ from rank to rank. A
/// reduction must give the same bits in every run.
///
/// Methods take `&self` because many collectives may be in flight at once. Do not hold a `RefCell`
/// borrowed across an `await` or a wait, unless it is a module's own and only blocking calls use
/// it: a team makes those one at a time.
pub trait Bcol: Sized + 'static {
    /// What the component keeps for one team.
    type Module: 'static;

    /// Gets ready. Unless its manifest has a `needs_…`, it must open on all ranks or on none. One that
    /// has serves only those teams on all of whose ranks it has opened.
    fn open(host: Host) -> Result<Self, Error>;

    /// What it would do for a team of that shape, which has at least two ranks.
    fn offer(&self, shape: Shape) -> Offer;

    /// Comes just before the first call for a team. It must not communicate: get shared resources
    /// within that first call. The module is dropped when the team is freed, at any time relative
    /// to the other ranks.
    fn attach(&self, team: &Team) -> Self::Module;

    /// Carries out one collective. The future is polled as the job progresses, and needs no waker.
    /// Messages that are still in flight when it ends are waited for.
    fn perform<'a>(
        &'a self,
        module: &'a Self::Module,
        call: &Call<'a>,
    ) -> impl Future<Output = Ended>;

    /// The blocking form, which alone may use [`Call::wait_until`] and [`Call::block_on`].
    #[inline]
    fn run<'a>(&'a self, module: &'a Self::Module, call: &Call<'a>) -> Ended {
        call.block_on(self.perform(module, call))
    }

    /// In place of [`Self::run`], on a rank that cannot take part: only [`Call::collective`] is
    /// known. Ranks that wait for its messages find that out by themselves, so this is for a BCOL
    /// that waits in other ways, or keeps count of calls. It tells the other ranks, which end with
    /// `cause` or [`Outcome::ABSTAINED`], and stays in step with them. Declining passes it to the next BCOL.
    fn abstain<'a>(
        &'a self,
        _module: &'a Self::Module,
        _call: &Call<'a>,
        _cause: Outcome,
    ) -> Ended {
        Ok(())
    }

    /// The non-blocking collectives that the core may poll on its progress thread while the program
    /// computes. It never does so with an operation of the program's own.
    fn background(&self, _shape: Shape) -> Collectives {
        Collectives::NONE
    }

    /// For a BCOL with a `needs_…`, which may move data by its own means: a figure that stays the same
    /// only while it does nothing, and nothing that it has sent is on its way. It is asked about twice a
    /// second while the process has long been waiting. Without it, no deadlock in a collective is proven.
    fn activity(&self) -> Option<u64> {
        None
    }

    /// Lines for `mpiexec --explain` on how it would serve `team`. It must not communicate.
    fn explain(&self, _team: &Team) -> Vec<String> {
        Vec::new()
    }

    /// Prepares a persistent collective once, for all its starts. It must not communicate, or read
    /// the blocks. Scratch memory of `call` lasts as long as the result. With `None`, each start
    /// comes to [`Self::perform`].
    fn init<'a>(
        &'a self,
        _module: &'a Self::Module,
        _call: &Call<'a>,
    ) -> Option<Box<dyn Persistent + 'a>> {
        None
    }
}

/// What [`Bcol::init`] has prepared. It is dropped when the program frees its request.
pub trait Persistent {
    /// As [`Bcol::perform`], for one start. `call` has the arguments that `init` saw.
    fn start<'c, 'a>(&'a self, call: &'c Call<'a>) -> Pin<Box<dyn Future<Output = Ended> + 'c>>;
}
