//! Composing a collective of others: steps on sub-teams, which the other BCOLs carry out.

use super::{Call, Collective, Ended, Team};
use crate::raw::{Blocks, Buffer, Instance, RawCall};
use crate::{Host, Outcome, Source, Target};
use std::task::Poll;

/// Calls one of the host's entries for sub-teams, which a core has all of if it gives a team phases.
macro_rules! subteam_service {
    ($host:expr, $entry:ident($($argument:expr),*)) => {
        $host.0.table.$entry().expect("the core has sub-teams")($host.0.caller, $($argument),*)
    };
}

/// Some of a team's ranks, which all BCOLs but its maker serve. Keep it in the team's module.
pub struct Subteam {
    host: Host,
    raw: Instance,
    parent: Instance,
    rank: usize,
    size: usize,
}

/// One collective on a [`Subteam`], as part of a [`Call`]. If it reduces, it has the call's operation.
///
/// Its blocks are those that its [`Collective`] describes, and its ranks are the sub-team's.
pub struct Step<'a> {
    /// Which.
    pub collective: Collective,
    /// From 1 to [`super::Shape::phases`]. Each phase has its own tags, so two steps of one call
    /// that this rank takes part in must differ in it.
    pub phase: u32,
    /// Zero if the collective has none.
    pub root: usize,
    /// What this rank gives.
    pub send: Vec<Source<'a>>,
    /// What it gets.
    pub receive: Vec<Target<'a>>,
    /// Whether ranks may reach this step in different orders among those of other calls in flight.
    /// If not, the maker of the sub-team keeps them in one order.
    pub is_unordered: bool,
    /// See [`RawCall::EXACT`]. Set it if a later step passes on what this one receives.
    pub is_exact: bool,
    /// Whether it depends on the call's arguments that there is such a step. A rank that abstains
    /// cannot know that, so the step is a non-blocking one, from which nobody has to abstain.
    pub is_conditional: bool,
    /// See [`RawCall::BRACKETED`].
    pub is_bracketed: bool,
}

/// A step in flight: see [`Call::start_step`].
pub struct Started(Instance);

impl Team {
    /// A team of `ranks`, in that order, each of which makes it alike. It does not communicate.
    ///
    /// # Panics
    /// Unless this team has [`super::Shape::phases`], and `ranks` are its own and include this one.
    pub fn subteam(&self, ranks: impl IntoIterator<Item = usize>) -> Subteam {
        assert!(self.shape().phases() > 0, "this team cannot have sub-teams");
        let checked = |rank| {
            assert!(rank < self.size(), "no rank {rank} in the team");
            rank as u32
        };
        let ranks: Vec<u32> = ranks.into_iter().map(checked).collect();
        let rank = ranks.iter().position(|&rank| rank == self.raw.rank);
        let rank = rank.expect("a sub-team includes the rank that makes it");
        let (host, parent) = (self.host, self.raw.members);
        // SAFETY: the members outlive the team, and the ranks were checked.
        let raw = unsafe { subteam_service!(host, create_subteam(parent, ranks[..].into())) };
        Subteam { host, raw, parent, rank, size: ranks.len() }
    }
}

impl Subteam {
    /// This process.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Ranks in the sub-team.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Which BCOLs are asked for each collective, as lines for [`super::Bcol::explain`].
    pub fn explain(&self) -> Vec<String> {
        // SAFETY: the sub-team has not been freed.
        let text = unsafe { subteam_service!(self.host, explain_subteam(self.raw)) };
        text.lines().map(String::from).collect()
    }
}

impl Drop for Subteam {
    fn drop(&mut self) {
        // SAFETY: a call borrows the sub-team until its steps have ended.
        unsafe { subteam_service!(self.host, free_subteam(self.raw)) }
    }
}

impl<'a> Call<'a> {
    /// Carries out `step`. It is a blocking collective under [`Self::block_in_place_on`], and
    /// otherwise a non-blocking one. `Err(Outcome::DECLINED)` means that no BCOL took it.
    ///
    /// # Panics
    /// If the step lacks a block, or is a reduction whose blocks are scattered or differ in length.
    pub async fn step(&self, subteam: &'a Subteam, step: &Step<'a>) -> Ended {
        if !self.waits_in_place.get() || !self.is_blocking() || step.is_conditional {
            return self.finish_step(self.begin_step(subteam, step, 0)).await;
        }
        let (raw, _blocks) = self.describe_step(subteam, step);
        // SAFETY: the step was checked, and its blocks outlive the wait.
        unsafe { subteam_service!(subteam.host, run_step(subteam.raw, &raw, step.phase)) }
            .into_result()
    }

    /// Starts `step` as a non-blocking collective. In a blocking call it advances during the steps
    /// that follow, and in any other only once it is [finished](Self::finish_step).
    ///
    /// # Panics
    /// As [`Self::step`] does.
    pub fn start_step(&self, subteam: &'a Subteam, step: &Step<'a>) -> Started {
        self.begin_step(subteam, step, if self.is_blocking() { RawCall::OVERLAPPED } else { 0 })
    }

    /// Waits for a step that this call has started.
    pub async fn finish_step(&self, Started(operation): Started) -> Ended {
        let is_own = self.with_workspace(|it| it.steps.iter().any(|step| step.0.0 == operation.0));
        assert!(is_own, "a step of another call");
        self.polling(|| self.advance_step(operation)).await
    }

    fn begin_step(&self, subteam: &'a Subteam, step: &Step<'a>, flags: u32) -> Started {
        let (mut raw, blocks) = self.describe_step(subteam, step);
        raw.flags |= flags | if step.is_unordered { RawCall::PERSISTENT } else { 0 };
        // SAFETY: the step was checked. The call keeps its lists, and is drained within `'a`.
        let operation =
            unsafe { subteam_service!(subteam.host, start_step(subteam.raw, &raw, step.phase)) };
        self.with_workspace(|workspace| workspace.steps.push((operation, blocks)));
        Started(operation)
    }

    /// Comes with the lists that it points to.
    fn describe_step(&self, subteam: &Subteam, step: &Step<'a>) -> (RawCall, Vec<Buffer>) {
        step.check(subteam);
        let mut raw = self.raw_step(subteam, step.collective, step.phase);
        raw.root = step.root as u32;
        raw.flags |= if step.is_exact { RawCall::EXACT } else { 0 };
        raw.flags |= if step.is_bracketed { RawCall::BRACKETED } else { 0 };
        if step.reduces() {
            raw.reduction = self.reducer().0;
        }
        let sides = step.send.iter().copied().chain(step.receive.iter().map(Target::source));
        let blocks: Vec<Buffer> = sides.map(|block| *block.raw()).collect();
        let (send, receive) = blocks.split_at(step.send.len());
        (raw.send, raw.receive) = (Blocks::listed(send), Blocks::listed(receive));
        (raw, blocks)
    }

    /// In place of a blocking [`Self::step`] that this rank cannot take part in, as in
    /// [`super::Bcol::abstain`]. Call [`Self::fail`] first. A non-blocking step needs no abstention,
    /// so this does nothing in such a call.
    pub fn abstain_from_step(
        &self,
        subteam: &Subteam,
        collective: Collective,
        phase: u32,
        cause: Outcome,
    ) {
        let raw = self.raw_step(subteam, collective, phase);
        if self.is_blocking() {
            // SAFETY: the sub-team has not been freed, and the step points to nothing.
            unsafe {
                subteam_service!(subteam.host, abstain_from_step(subteam.raw, &raw, phase, cause))
            }
        }
    }

    /// Says that this rank will send nothing more in the call, so that those who wait for it find
    /// out before it returns. Returns the cause of the failure, with which to end the call.
    pub fn fail(&self, outcome: Outcome) -> Outcome {
        let Team { host: Host(handle), raw: team, .. } = self.team();
        // SAFETY: the members outlive the team.
        let fail = |entry: unsafe extern "C" fn(_, _, _, _) -> _| unsafe {
            entry(handle.caller, team.members, self.raw.tag, outcome)
        };
        handle.table.fail_call().map_or(outcome, fail)
    }

    /// As declining, but returns once the BCOLs of lower priority have carried out the call.
    /// `flags` are added to the call's: see [`RawCall::BRACKETED`].
    ///
    /// # Panics
    /// Unless the call is a blocking one with nothing in flight.
    pub fn delegate(&self, flags: u32) -> Ended {
        assert!(self.is_blocking() && !self.is_busy(), "only an idle blocking call can delegate");
        let Team { host: Host(handle), raw: team, .. } = self.team();
        let entry = handle.table.delegate().ok_or(Outcome::DECLINED)?;
        let call = RawCall { flags: self.raw.flags | flags, ..*self.raw };
        // SAFETY: the members outlive the team, and the call is the core's own.
        unsafe { entry(handle.caller, team.members, &call) }.into_result()
    }

    pub(super) fn advance_step(&self, operation: Instance) -> Poll<Ended> {
        // SAFETY: the operation is among the call's steps, which it leaves as soon as it has ended.
        let outcome = unsafe { subteam_service!(self.team().host, advance_step(operation)) };
        if outcome == Outcome::PENDING {
            return Poll::Pending;
        }
        self.with_workspace(|workspace| workspace.steps.retain(|step| step.0.0 != operation.0));
        Poll::Ready(outcome.into_result())
    }

    /// A step with no blocks.
    fn raw_step(&self, subteam: &Subteam, collective: Collective, phase: u32) -> RawCall {
        assert!(subteam.parent.0 == self.team().raw.members.0, "a sub-team of another team");
        assert!((1..=self.team().shape().phases()).contains(&phase), "no phase {phase}");
        assert!((collective.0 as usize) < Collective::NAMES.len(), "no such collective");
        let RawCall { tag, flags, .. } = *self.raw;
        RawCall { tag, flags, ..RawCall::new(collective, Blocks::NONE, Blocks::NONE) }
    }
}

impl Step<'_> {
    fn reduces(&self) -> bool {
        use Collective as C;
        matches!(
            self.collective,
            C::REDUCE | C::ALLREDUCE | C::REDUCE_SCATTER | C::SCAN | C::EXSCAN
        )
    }

    /// Checks what the BCOL that carries it out relies on to stay within the blocks.
    fn check(&self, subteam: &Subteam) {
        use Collective as C;
        let (each, at_root) = (subteam.size, usize::from(subteam.rank == self.root));
        let (sends, receives) = match self.collective {
            C::BARRIER => (0, 0),
            C::BCAST => (0, 1),
            C::GATHER | C::GATHERV => (1, each * at_root),
            C::SCATTER | C::SCATTERV => (each * at_root, 1),
            C::ALLGATHER | C::ALLGATHERV => (1, each),
            C::ALLTOALL | C::ALLTOALLV => (each, each),
            C::REDUCE => (1, at_root),
            C::REDUCE_SCATTER => (each, 1),
            _ => (1, 1),
        };
        assert!(self.root < each, "no rank {} in the sub-team", self.root);
        assert!(self.send.len() >= sends && self.receive.len() >= receives, "a step lacks blocks");
        if self.reduces() {
            let own = self.send[if sends > 1 { subteam.rank } else { 0 }];
            let is_result = |out: &Target<'_>| out.address().is_some() && out.len() == own.len();
            let are_packed = self.send.iter().all(|block| block.address().is_some());
            assert!(are_packed && self.receive.iter().all(is_result), "operands of another shape");
        }
    }
}
