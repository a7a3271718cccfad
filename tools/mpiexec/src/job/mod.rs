//! Runs a job. The supervisor hears from an agent on each host, and decides when and why it ends.

mod console;
mod ending;
mod exchange;
mod input;
mod rules;
mod supervisor;

pub use rules::{FORWARDABLE, Rules};
pub use supervisor::{Agents, Outline, supervise};

use crate::agent::Agent;
use crate::messages::{Command, Report};
use crate::orders::Plan;
use crate::poller::{Poller, Ready};
use crate::verdict::Verdict;
use crate::{Error, family, front};
use rustix::process::Signal;
use std::time::Duration;

/// Each of these ends the job.
pub const INTERRUPTS: [Signal; 4] = [Signal::INT, Signal::TERM, Signal::HUP, Signal::QUIT];
/// How long a process that should be ending has before `SIGKILL`.
pub const GRACE: Duration = Duration::from_secs(1);

/// Runs a plan on this machine. Returns the job's exit status, once none of its processes is left.
pub fn run(plan: &Plan, rules: &Rules) -> Result<u8, Error> {
    front::run(&rules.forwarded, true, |inbox| {
        let agent = Agent::new(plan).map_err(|why| Verdict::cannot_serve(&why).into_error())?;
        let outline = Outline {
            size: plan.size,
            hosts: 1,
            program: &plan.programs[0].words[0],
            streams: &plan.streams,
            reading_hosts: plan.has_input_forwarded().then_some(0).into_iter().collect(),
            if_none_joins: &|| crate::containers::explain_absence(&plan.programs, plan.size),
        };
        let status = supervise(agent, outline, rules, inbox);
        family::sweep();
        status
    })
}

impl Agents for Agent<'_> {
    const SHARE_OUR_GROUP: bool = true;

    fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        self.watch(poller);
    }

    fn turn(&mut self, ready: &Ready) -> Vec<(usize, Report)> {
        self.turn(ready).into_iter().map(|report| (0, report)).collect()
    }

    fn send(&mut self, _: usize, command: &Command) {
        self.obey(command.clone());
    }

    fn send_to_all(&mut self, command: &Command) {
        self.obey(command.clone());
    }

    fn have_ended(&self) -> bool {
        true
    }
}
