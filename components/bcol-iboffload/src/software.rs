//! The engine that runs tasks on the CPU, with plain verbs.

use crate::chain::Step;
use crate::counters::Tally;
use crate::engine::{Engine, Event, Failure, Task};
use crate::mesh::Mesh;
use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

pub struct Software {
    mesh: Mesh,
    /// Each with the sequence number of its chain.
    tasks: VecDeque<(u64, Task)>,
    /// For each chain: its sends under way, and one more until it has run.
    unfinished: BTreeMap<u64, usize>,
    tally: Arc<Tally>,
}

impl Software {
    pub fn new(mesh: Mesh, tally: Arc<Tally>) -> Self {
        Self { mesh, tasks: VecDeque::new(), unfinished: BTreeMap::new(), tally }
    }

    /// Returns whether the task could run.
    fn run(
        &mut self,
        sequence: u64,
        Task { step, extent, reducer }: Task,
        events: &mut Vec<(u64, Event)>,
    ) -> Result<bool, Failure> {
        match step {
            Step::Send { to, data } => {
                if !self.mesh.send(to, extent, data.source(), sequence)? {
                    return Ok(false);
                }
                *self.unfinished.entry(sequence).or_default() += 1;
                self.tally.send_tasks.add(1);
                self.tally.bytes_sent.add(data.len());
            }
            Step::Wait { from, into } => {
                let Some(theirs) = self.mesh.take(from, into)? else { return Ok(false) };
                // From here on, sends and waits would no longer pair up.
                if theirs.pieces != extent.pieces {
                    return Err(Failure::Lengths {
                        rank: from,
                        own: extent.len,
                        theirs: theirs.len,
                    });
                }
                if theirs.len != extent.len {
                    events.push((sequence, Event::Mismatched));
                }
                self.tally.wait_tasks.add(1);
            }
            Step::Reduce { left, right, into } => {
                let reducer = reducer.expect("only a reduction has such a task");
                reducer.combine(left.source(), right.source(), into);
                self.tally.reduce_tasks.add(1);
            }
            Step::Copy { data, into } => into.copy_from(data.source()),
        }
        Ok(true)
    }
}

impl Engine for Software {
    fn post(&mut self, sequence: u64, chain: &[Task]) {
        self.tasks.extend(chain.iter().map(|&task| (sequence, task)));
        self.unfinished.insert(sequence, 1);
    }

    fn advance(&mut self, events: &mut Vec<(u64, Event)>) -> Result<bool, Failure> {
        let mut active = self.mesh.poll(|chain| count_down(&mut self.unfinished, chain, events))?;
        while let Some(&(sequence, task)) = self.tasks.front()
            && self.run(sequence, task, events)?
        {
            active = true;
            self.tasks.pop_front();
            if self.tasks.front().is_none_or(|&(next, _)| next != sequence) {
                events.push((sequence, Event::Ran));
                count_down(&mut self.unfinished, sequence, events);
            }
        }
        Ok(active)
    }

    fn is_sending(&self) -> bool {
        let yet_to_run = |chain| self.tasks.front().is_some_and(|&(next, _)| next <= chain);
        self.unfinished.iter().any(|(&chain, &left)| left > usize::from(yet_to_run(chain)))
    }

    fn arm(&self) -> Result<(), Failure> {
        Ok(self.mesh.completions.arm()?)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.mesh.completions.as_fd()
    }
}

fn count_down(unfinished: &mut BTreeMap<u64, usize>, chain: u64, events: &mut Vec<(u64, Event)>) {
    let left = unfinished.get_mut(&chain).expect("the chain was posted");
    *left -= 1;
    if *left == 0 {
        unfinished.remove(&chain);
        events.push((chain, Event::Delivered));
    }
}
