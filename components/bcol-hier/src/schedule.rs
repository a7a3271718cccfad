//! One call on one rank, as a list of actions, and the loop that carries them out.

use crate::hierarchy::Hierarchy;
use std::pin::Pin;
use tutti_abi::bcol::{Call, Collective, Ended, Persistent, Step};
use tutti_abi::{Outcome, Source, Target};

/// The phase of a step within the host, before the leaders' step.
const UP: u32 = 1;
const AMONG_LEADERS: u32 = 2;
/// The phase of a step within the host, after the leaders' step.
const DOWN: u32 = 3;
pub const PHASES_OF_A_SHORT_CALL: u32 = DOWN;

enum Action<'a> {
    Step(Step<'a>),
    Copy {
        from: Source<'a>,
        to: Target<'a>,
    },
    /// This rank's own lengths disagree.
    Truncate,
    /// The ranks of the host gather their lengths. Unless all are alike, none takes a later step.
    Compare(Step<'a>),
    StartInLane(Step<'a>),
    FinishInLane,
}

/// The root and the blocks of a step.
pub type Arguments<'a> = (usize, Vec<Source<'a>>, Vec<Target<'a>>);

pub struct Schedule<'a> {
    hierarchy: &'a Hierarchy,
    actions: Vec<Action<'a>>,
    /// Of the next step within the host, or in a long call of the next step of any kind.
    local_phase: u32,
    /// The length of a long call.
    len: Option<usize>,
}

impl<'a> Schedule<'a> {
    pub fn new(hierarchy: &'a Hierarchy) -> Self {
        Self { hierarchy, actions: Vec::new(), local_phase: UP, len: None }
    }

    /// For a [pipeline](crate::pipeline). Its steps are not those from which a rank abstains whose
    /// arguments are wrong, so the ranks first make sure by messages that all have come this way.
    pub fn long(hierarchy: &'a Hierarchy, call: &Call<'a>, len: usize) -> Result<Self, Outcome> {
        const WORD: usize = size_of::<usize>();
        let (own, all) = (call.scratch(WORD)?, call.scratch(WORD * hierarchy.local.size())?);
        own.write(&len.to_ne_bytes());
        let each = (0..hierarchy.local.size()).map(|rank| all.slice(rank * WORD, WORD)).collect();
        let mut schedule = Self { local_phase: DOWN + 1, len: Some(len), ..Self::new(hierarchy) };
        let step = schedule.next_step(Collective::ALLGATHER, (0, vec![own.source()], each));
        schedule.actions.push(Action::Compare(Step { is_conditional: true, ..step }));
        Ok(schedule)
    }

    /// In a long call. A phase passes even if this host has no step in it.
    pub fn next_within_host(&mut self, step: Option<(Collective, Arguments<'a>)>) {
        let Some((collective, arguments)) = step else { return self.local_phase += 1 };
        let step = self.next_step(collective, arguments);
        self.actions.push(Action::Step(Step { is_bracketed: true, ..step }));
    }

    /// In a long call. Every rank says so, but only those that have a lane take the step.
    pub fn start_in_lane(&mut self, collective: Collective, arguments: Arguments<'a>) {
        let step = self.next_step(collective, arguments);
        self.actions.push(Action::StartInLane(step));
    }

    pub fn finish_in_lane(&mut self) {
        self.actions.push(Action::FinishInLane);
    }

    fn next_step(&mut self, collective: Collective, arguments: Arguments<'a>) -> Step<'a> {
        self.local_phase += 1;
        step_of(collective, self.local_phase - 1, arguments)
    }

    pub fn within_host(&mut self, collective: Collective, arguments: Arguments<'a>) {
        self.push_step(collective, self.local_phase, arguments, false);
    }

    /// [`Self::within_host`], for a step that only the root's host has.
    pub fn within_root_host(&mut self, collective: Collective, arguments: Arguments<'a>) {
        self.push_step(collective, self.local_phase, arguments, true);
    }

    /// Every rank says so, once in a schedule, but only a leader has `arguments`.
    pub fn among_leaders(
        &mut self,
        collective: Collective,
        arguments: impl FnOnce() -> Arguments<'a>,
    ) {
        self.local_phase = DOWN;
        if self.hierarchy.leaders.is_some() {
            self.push_step(collective, AMONG_LEADERS, arguments(), false);
        }
    }

    fn push_step(
        &mut self,
        collective: Collective,
        phase: u32,
        arguments: Arguments<'a>,
        is_conditional: bool,
    ) {
        let step = Step { is_conditional, ..step_of(collective, phase, arguments) };
        self.actions.push(Action::Step(step));
    }

    /// For a step whose blocks each have their own place, as they would if the call were not split.
    pub fn let_last_step_take_short_blocks(&mut self) {
        if let Some(Action::Step(step)) = self.actions.last_mut() {
            step.is_exact = false;
        }
    }

    pub fn copy(&mut self, from: Source<'a>, to: Target<'a>) {
        match from.len() <= to.len() {
            true => self.actions.push(Action::Copy { from, to }),
            false => self.truncate(),
        }
    }

    /// Fails the call at this point.
    pub fn truncate(&mut self) {
        self.actions.push(Action::Truncate);
    }

    pub async fn execute(&self, call: &Call<'a>) -> Ended {
        let Hierarchy { local, leaders, lane, order, .. } = self.hierarchy;
        // Persistent calls and lanes have no order to keep.
        let is_ordered = leaders.is_some() && !call.is_persistent() && self.len.is_none();
        let mut position = is_ordered.then(|| order.join());
        let (mut ended, mut in_lane) = (Ok(()), None);
        for action in &self.actions {
            let result = match (action, ended) {
                (Action::Step(step), Err(cause))
                    if step.phase != AMONG_LEADERS && !step.is_conditional =>
                {
                    call.abstain_from_step(local, step.collective, step.phase, cause);
                    continue;
                }
                (_, Err(_)) => continue,
                (Action::Step(step), _) => {
                    match leaders.as_ref().filter(|_| step.phase == AMONG_LEADERS) {
                        Some(leaders) => {
                            if let Some(position) = position.take() {
                                call.until(|| position.is_first()).await?;
                            }
                            call.step(leaders, step).await
                        }
                        None => call.step(local, step).await,
                    }
                }
                (Action::Copy { from, to }, _) => {
                    to.copy_from(*from);
                    continue;
                }
                (Action::Truncate, _) => Err(Outcome::TRUNCATED),
                (Action::Compare(step), _) => {
                    abstain(self.hierarchy, call, Outcome::TRUNCATED);
                    call.step(local, step).await.map_err(|failure| call.fail(failure))?;
                    let own = step.send[0].to_vec();
                    if step.receive.iter().any(|other| other.source().to_vec() != own) {
                        return Err(call.fail(Outcome::TRUNCATED));
                    }
                    continue;
                }
                (Action::StartInLane(step), _) => {
                    in_lane = lane.as_ref().map(|lane| call.start_step(lane, step));
                    continue;
                }
                (Action::FinishInLane, _) => match in_lane.take() {
                    Some(started) => call.finish_step(started).await,
                    None => continue,
                },
            };
            ended = result.map_err(|failure| call.fail(failure));
        }
        ended
    }
}

fn step_of<'a>(
    collective: Collective,
    phase: u32,
    (root, send, receive): Arguments<'a>,
) -> Step<'a> {
    // The ranks of a host reach the steps of several calls in flight in different orders.
    let (is_unordered, is_exact) = (phase != AMONG_LEADERS, true);
    let (is_conditional, is_bracketed) = (false, false);
    Step {
        collective,
        phase,
        root,
        send,
        receive,
        is_unordered,
        is_exact,
        is_conditional,
        is_bracketed,
    }
}

impl Persistent for Schedule<'_> {
    fn start<'c, 'a>(&'a self, call: &'c Call<'a>) -> Pin<Box<dyn Future<Output = Ended> + 'c>> {
        let schedule: &'a Schedule<'a> = self;
        Box::pin(schedule.execute(call))
    }
}

/// Keeps the host's BCOL in step with the ranks that have a schedule for `call`.
pub fn abstain(hierarchy: &Hierarchy, call: &Call<'_>, cause: Outcome) {
    use Collective as C;
    let steps: &[_] = match call.collective() {
        C::BARRIER => &[(C::BARRIER, UP), (C::BARRIER, DOWN)],
        C::BCAST => &[(C::BCAST, DOWN)],
        C::REDUCE => &[(C::REDUCE, UP)],
        C::ALLREDUCE => &[(C::REDUCE, UP), (C::BCAST, DOWN)],
        C::GATHER => &[(C::GATHER, UP)],
        C::SCATTER => &[(C::SCATTER, DOWN)],
        C::ALLGATHER | C::ALLGATHERV => &[(C::GATHERV, UP), (C::BCAST, DOWN)],
        C::ALLTOALL => &[(C::GATHER, UP), (C::SCATTER, DOWN)],
        _ => &[],
    };
    for &(collective, phase) in steps {
        call.abstain_from_step(&hierarchy.local, collective, phase, cause);
    }
}
