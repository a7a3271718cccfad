//! The supervisor's side of the job's door.

use super::{RankView, summary};
use crate::diagnosis::DeadlockFinder;
use crate::messages::Command;
use crate::poller::{Poller, Ready};
use rustix::process::Pid;
use std::collections::BTreeMap;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};
use tutti_launch_protocol::door::{Visit, is_this_user, open_door};

/// How long the hosts have to answer, after which the rest is shown without them.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Door {
    /// A job runs just as well without one.
    listener: Option<UnixListener>,
    /// With what each has sent so far.
    callers: Vec<(UnixStream, Vec<u8>)>,
    /// Those that wait for the next survey, and whether each wants stacks.
    queue: Vec<(UnixStream, bool)>,
    survey: Option<Gathering>,
    surveys: u64,
}

struct Gathering {
    visitors: Vec<(UnixStream, bool)>,
    due: Instant,
    hosts_left: usize,
    /// By the name of their host.
    views: BTreeMap<String, Vec<RankView>>,
}

impl Door {
    /// `job` is the process that the user started.
    pub fn open(job: Pid) -> Self {
        let listener = open_door(job.as_raw_nonzero().get() as u32).ok();
        Self { listener, callers: Vec::new(), queue: Vec::new(), survey: None, surveys: 0 }
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        self.listener.iter().for_each(|listener| poller.read(listener));
        self.callers.iter().for_each(|(caller, _)| poller.read(caller));
        poller.until(self.survey.as_ref().map(|survey| survey.due));
    }

    pub fn hear(&mut self, host: &str, number: u64, ranks: Vec<RankView>) {
        if let Some(survey) = self.survey.as_mut().filter(|_| number == self.surveys) {
            survey.views.entry(host.into()).or_default().extend(ranks);
            survey.hosts_left = survey.hosts_left.saturating_sub(1);
        }
    }

    /// `hosts` is how many can answer. Returns what they are to be sent.
    pub fn turn(
        &mut self,
        ready: &Ready,
        finder: &mut DeadlockFinder,
        hosts: usize,
    ) -> Option<Command> {
        self.listen(ready, finder);
        if let Some(survey) =
            self.survey.take_if(|it| it.hosts_left == 0 || it.due <= Instant::now())
        {
            survey.answer(finder);
        }
        if self.survey.is_some() || self.queue.is_empty() {
            return None;
        }
        let (visitors, views) = (std::mem::take(&mut self.queue), BTreeMap::new());
        let with_stacks = visitors.iter().any(|visitor| visitor.1);
        let due = Instant::now() + if hosts > 0 { PATIENCE } else { Duration::ZERO };
        self.survey = Some(Gathering { visitors, due, hosts_left: hosts, views });
        self.surveys += 1;
        (hosts > 0).then_some(Command::Survey { number: self.surveys, with_stacks })
    }

    fn listen(&mut self, ready: &Ready, finder: &mut DeadlockFinder) {
        let listener = self.listener.as_ref().filter(|&listener| ready.has(listener));
        let caller = listener.and_then(|listener| listener.accept().ok()).map(|(caller, _)| caller);
        let caller = caller.filter(|it| is_this_user(it) && it.set_nonblocking(true).is_ok());
        self.callers.extend(caller.map(|caller| (caller, Vec::new())));
        let has_finished = |(caller, bytes): &mut (UnixStream, Vec<u8>)| {
            !caller.read_to_end(bytes).is_err_and(|why| why.kind() == ErrorKind::WouldBlock)
        };
        for (caller, bytes) in self.callers.extract_if(.., has_finished) {
            match Visit::parse(&bytes) {
                Some(Visit::Status { with_stacks }) => self.queue.push((caller, with_stacks)),
                Some(Visit::Waits(other)) => finder.hear_of_job(other),
                None => {}
            }
        }
    }
}

impl Gathering {
    fn answer(self, finder: &mut DeadlockFinder) {
        for (mut visitor, with_stacks) in self.visitors {
            let mut status = finder.status();
            summary::add(&mut status, &self.views, with_stacks, self.hosts_left);
            // One that does not read must not hold the job up.
            let _ = visitor.set_nonblocking(false);
            let _ = visitor.set_write_timeout(Some(Duration::from_secs(1)));
            let _ = visitor.write_all(&serde_json::to_vec(&status).unwrap_or_default());
        }
    }
}
