//! Agreement among processes that may die, as logic with no I/O.
//!
//! Each sends its vote to the *coordinator*, the lowest that it believes alive, which decides once
//! it has heard from all the living and tells them. When the coordinator dies, each sends the next
//! one its vote or, if it has had it, the decision. So one that has returned must still take steps.
//! It relies on every death becoming known, and on no word of the dead being heard after that.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Vote {
    pub word: i32,
    /// Members whose failure the voter has acknowledged.
    pub acknowledged: Vec<usize>,
    /// The voter has the decisions of so many of the communicator's first agreements.
    pub settled: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// By member, for those that voted in time.
    pub words: Vec<Option<i32>>,
    pub failed: Vec<usize>,
    /// Whether every voter had acknowledged all of them.
    pub were_acknowledged: bool,
    /// Nobody will ask for the decisions before this one again.
    pub settled: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Word {
    Vote(Vote),
    Decided(Decision),
}

/// Members are numbered from zero, in an order that all share.
#[derive(Default)]
pub struct Agreement {
    own: Option<Vote>,
    votes: BTreeMap<usize, Vote>,
    pub decision: Option<Decision>,
    /// The coordinator that has been told all that this member knows.
    told: Option<usize>,
}

impl Agreement {
    pub fn vote(&mut self, vote: Vote) {
        self.own = Some(vote);
    }

    pub fn hear(&mut self, from: usize, word: Word) {
        match word {
            Word::Vote(vote) => _ = self.votes.insert(from, vote),
            Word::Decided(decision) => _ = self.decision.get_or_insert(decision),
        }
    }

    /// What is to be sent now, and to whom. `failed` is by member.
    pub fn step(&mut self, me: usize, failed: &[bool]) -> Vec<(usize, Word)> {
        let living = || (0..failed.len()).filter(|&member| !failed[member]);
        let coordinator = living().next().unwrap_or(me);
        let Some(own) = self.own.clone().filter(|_| self.told != Some(coordinator)) else {
            return Vec::new();
        };
        if coordinator != me {
            self.told = Some(coordinator);
            return vec![(
                coordinator,
                self.decision.clone().map_or(Word::Vote(own), Word::Decided),
            )];
        }
        self.votes.insert(me, own);
        if self.decision.is_none() && living().all(|member| self.votes.contains_key(&member)) {
            self.decision = Some(self.decide(failed));
        }
        let Some(decision) = &self.decision else { return Vec::new() };
        self.told = Some(me);
        living().skip(1).map(|member| (member, Word::Decided(decision.clone()))).collect()
    }

    fn decide(&self, failed: &[bool]) -> Decision {
        let words = (0..failed.len()).map(|it| self.votes.get(&it).map(|vote| vote.word)).collect();
        let failed: Vec<_> = (0..failed.len()).filter(|&member| failed[member]).collect();
        let knows_all = |vote: &Vote| failed.iter().all(|it| vote.acknowledged.contains(it));
        Decision {
            words,
            were_acknowledged: self.votes.values().all(knows_all),
            settled: self.votes.values().map(|vote| vote.settled).min().unwrap_or(0),
            failed,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    const SIZE: usize = 5;

    #[derive(Default)]
    struct World {
        members: [Agreement; SIZE],
        is_dead: [bool; SIZE],
        /// Whom each believes to have failed.
        views: [[bool; SIZE]; SIZE],
        /// From, to, and what. They arrive in any order.
        in_flight: Vec<(usize, usize, Word)>,
    }

    impl World {
        fn act(&mut self, action: usize, me: usize, choice: usize) {
            let other = choice % SIZE;
            match action {
                _ if self.is_dead[me] => return,
                0 if self.is_dead.iter().filter(|&&dead| !dead).count() > 1 => {
                    self.is_dead[me] = true
                }
                1..6 => self.members[me].vote(Vote {
                    word: me as i32,
                    acknowledged: vec![],
                    settled: 0,
                }),
                6..16 => self.views[me][other] = self.is_dead[other],
                _ => {
                    let due: Vec<_> = (0..self.in_flight.len())
                        .filter(|&it| self.in_flight[it].1 == me)
                        .collect();
                    if let Some(&index) = due.get(choice % due.len().max(1)) {
                        let (from, _, word) = self.in_flight.remove(index);
                        if !self.views[me][from] {
                            self.members[me].hear(from, word);
                        }
                    }
                }
            }
            if !self.is_dead[me] {
                let sent = self.members[me].step(me, &self.views[me]);
                self.in_flight.extend(sent.into_iter().map(|(to, word)| (me, to, word)));
            }
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_living_decide_alike_with_all_their_votes(
            steps in prop::collection::vec((0..30usize, 0..SIZE, 0..60usize), 0..150),
        ) {
            let mut world = World::default();
            steps.into_iter().for_each(|(action, me, choice)| world.act(action, me, choice));
            for round in 0..SIZE * SIZE * SIZE {
                [1, 6, 16].into_iter().for_each(|action| world.act(action, round % SIZE, round / SIZE));
            }
            let living: Vec<_> = (0..SIZE).filter(|&it| !world.is_dead[it]).collect();
            let first = world.members[living[0]].decision.clone().expect("it is decided");
            for member in living {
                prop_assert_eq!(world.members[member].decision.as_ref(), Some(&first));
                prop_assert_eq!(first.words[member], Some(member as i32));
            }
        }
    }
}
