//! Which of all that goes wrong in a job is its cause. No I/O happens here.

use crate::messages::{Cause, Protocol};
use crate::verdict::Verdict;

#[derive(Default)]
pub struct Ending {
    verdict: Option<Verdict>,
    /// A rank that gives up because a peer has died is not the cause, so a death may replace it.
    is_replaceable: bool,
    is_interrupted: bool,
    late_verdict: Option<Verdict>,
    /// Deaths that the job has gone on after, and the last of them.
    casualties: (usize, Option<Verdict>),
    /// The first rank to join each round, and how.
    rounds: Vec<(usize, Protocol)>,
    /// Of the ranks that have departed, the one that joined the fewest rounds.
    first_to_leave: Option<(usize, Verdict)>,
}

impl Ending {
    pub fn is_ending(&self) -> bool {
        self.verdict.is_some()
    }

    /// Returns whether the job must end at once.
    pub fn fail(&mut self, cause: Cause, verdict: Verdict) -> bool {
        match cause {
            Cause::Late => _ = self.late_verdict.get_or_insert(verdict),
            Cause::Tolerated => self.casualties = (self.casualties.0 + 1, Some(verdict)),
            // One rank's exit must not cut short the checkpoints of the others.
            Cause::Exit if self.is_interrupted => {}
            _ => {
                if self.verdict.is_none() || self.is_replaceable && cause != Cause::Abort {
                    (self.verdict, self.is_replaceable) = (Some(verdict), cause == Cause::Abort);
                }
                return true;
            }
        }
        false
    }

    /// For a verdict of the supervisor's own.
    pub fn decide(&mut self, verdict: Verdict) {
        self.verdict.get_or_insert(verdict);
    }

    pub fn interrupt(&mut self, signal: i32) {
        self.is_interrupted |= self.verdict.is_none();
        self.decide(Verdict::interrupted(signal));
    }

    /// Returns why the ranks would wait for ever in `MPI_Init`, if they would.
    pub fn note_join(&mut self, round: usize, rank: usize, protocol: Protocol) -> Option<Verdict> {
        let Some(&(first, _)) = self.rounds.get(round).filter(|first| first.1 != protocol) else {
            self.rounds.extend((round == self.rounds.len()).then_some((rank, protocol)));
            return self.absentee();
        };
        let (ours, foreign) =
            if protocol == Protocol::Native { (rank, first) } else { (first, rank) };
        let cause = format!(
            "rank {ours} uses Tutti, but rank {foreign} has an MPI of its own, and two MPIs cannot \
             form one job. Start all ranks in the same way"
        );
        Some(Verdict::new(1, &cause))
    }

    /// Likewise.
    pub fn note_departure(&mut self, rank: usize, host: &str, rounds: usize) -> Option<Verdict> {
        if self.first_to_leave.as_ref().is_none_or(|(fewest, _)| rounds < *fewest) {
            self.first_to_leave = Some((rounds, Verdict::never_joined(rank, host, rounds)));
        }
        self.absentee()
    }

    fn absentee(&self) -> Option<Verdict> {
        self.first_to_leave.as_ref().filter(|it| it.0 < self.rounds.len()).map(|it| it.1.clone())
    }

    pub fn has_any_joined(&self) -> bool {
        !self.rounds.is_empty()
    }

    /// `None` if the job has gone well. It has not if all of `ranks` have died.
    pub fn verdict(&self, ranks: Option<usize>) -> Option<Verdict> {
        let last_death = self.casualties.1.as_ref().filter(|_| Some(self.casualties.0) == ranks);
        self.verdict.as_ref().or(self.late_verdict.as_ref()).or(last_death).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether each failure ends the job at once, and which is blamed.
    fn after(is_interrupted: bool, causes: &[Cause]) -> (Vec<bool>, Option<u8>) {
        let mut ending = Ending::default();
        if is_interrupted {
            ending.interrupt(libc::SIGTERM);
        }
        let fail = |(status, &cause)| ending.fail(cause, Verdict::new(status, ""));
        ((1..).zip(causes).map(fail).collect(), ending.verdict(Some(2)).map(|it| it.status))
    }

    #[test]
    fn the_first_death_is_the_cause_even_if_an_abort_is_heard_sooner() {
        assert_eq!(after(false, &[Cause::Abort, Cause::Abort]).1, Some(1));
        assert_eq!(after(false, &[Cause::Abort, Cause::Exit, Cause::Fault]).1, Some(2));
        assert_eq!(after(false, &[Cause::Late, Cause::Fault]), (vec![false, true], Some(2)));
        assert_eq!(after(false, &[Cause::Tolerated]), (vec![false], None));
        assert_eq!(after(false, &[Cause::Tolerated, Cause::Tolerated]).1, Some(2));
    }

    #[test]
    fn after_a_signal_only_a_crash_or_an_abort_cuts_the_time_short() {
        let causes = [Cause::Exit, Cause::Late, Cause::Fault, Cause::Abort];
        assert_eq!(after(true, &causes), (vec![false, false, true, true], Some(143)));
    }
}
