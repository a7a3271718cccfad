//! The loop that watches a job.

use super::console::Console;
use super::ending::Ending;
use super::exchange::Exchange;
use super::input::Input;
use super::{GRACE, INTERRUPTS, Rules};
use crate::diagnosis::DeadlockFinder;
use crate::front::{Delivery, Inbox};
use crate::live::Door;
use crate::messages::{Cause, Command, Report, STDERR, STDOUT};
use crate::poller::{Poller, Ready};
use crate::streams::Streams;
use crate::verdict::Verdict;
use crate::{Error, debugger, notices, profile, spawned};
use rustix::process::Signal;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::time::{Duration, Instant};

/// How long a job that is being ended waits for a reader, or an agent, that does nothing.
const PATIENCE: Duration = Duration::from_secs(5);
/// The output that may be on its way, from all hosts together and from each.
const ALL_CREDIT: usize = 64 << 20;
const HOST_CREDIT: (usize, usize) = (4 << 10, 256 << 10);

/// The job's agents, which are numbered as their hosts are.
pub trait Agents {
    /// Whether the ranks are in this process's group.
    const SHARE_OUR_GROUP: bool;

    fn watch<'s>(&'s self, poller: &mut Poller<'s>);
    /// Each host's reports end with `Gone` and a `Drained` for each stream, even if it is lost.
    fn turn(&mut self, ready: &Ready) -> Vec<(usize, Report)>;
    fn send(&mut self, host: usize, command: &Command);
    fn send_to_all(&mut self, command: &Command);
    /// Whether whatever started them has ended too.
    fn have_ended(&self) -> bool;
}

/// What the supervisor needs to know of the job.
pub struct Outline<'a> {
    pub size: usize,
    pub hosts: usize,
    pub program: &'a OsStr,
    pub streams: &'a Streams,
    /// Those that are sent standard input.
    pub reading_hosts: Vec<usize>,
    /// The verdict if the job ends well though no rank has joined it.
    pub if_none_joins: &'a dyn Fn() -> Option<Verdict>,
}

struct Supervisor<'a, A> {
    agents: A,
    outline: Outline<'a>,
    rules: &'a Rules,
    inbox: Inbox,
    console: Console<'a>,
    input: Input,
    deadlock_finder: DeadlockFinder,
    door: Door,
    /// What each host has said of its processes, until all have.
    processes: Vec<Vec<debugger::Processes>>,
    profile: Option<profile::Job>,
    exchange: Exchange,
    ending: Ending,
    /// Of the hosts that are ready.
    names: BTreeMap<usize, String>,
    /// The ranks of each host that the job could go on without.
    dispensable: BTreeMap<usize, Vec<u32>>,
    /// How many hosts have no process left, and how many no output of each stream.
    gone: usize,
    drained: [usize; 2],
    exit_statuses: BTreeMap<usize, u8>,
    time_limit: Option<Instant>,
    /// When the last rank is killed, once the job is being ended.
    kill_due: Option<Instant>,
    has_failed: bool,
    /// The user has asked for the end, by a signal or a time limit.
    is_hurried: bool,
    last_progress: Instant,
    /// The exit status, once the verdict has been given.
    status: Option<u8>,
}

/// Returns the job's exit status.
pub fn supervise(
    agents: impl Agents,
    outline: Outline<'_>,
    rules: &Rules,
    inbox: Inbox,
) -> Result<u8, Error> {
    let cannot = |why: io::Error| match why.raw_os_error() {
        Some(_) => Verdict::cannot_serve(&why).into_error(),
        None => why.into(),
    };
    let supervisor = Supervisor {
        agents,
        rules,
        console: Console::new(outline.streams, outline.size).map_err(cannot)?,
        input: Input::new([]),
        deadlock_finder: DeadlockFinder::new(outline.size, inbox.front, outline.program),
        door: Door::open(inbox.front),
        processes: Vec::new(),
        profile: None,
        inbox,
        outline,
        exchange: Exchange::default(),
        ending: Ending::default(),
        names: BTreeMap::new(),
        dispensable: BTreeMap::new(),
        gone: 0,
        drained: [0; 2],
        exit_statuses: BTreeMap::new(),
        time_limit: rules.timeout.and_then(|limit| Instant::now().checked_add(limit)),
        kill_due: None,
        has_failed: false,
        is_hurried: false,
        last_progress: Instant::now(),
        status: None,
    };
    let status = supervisor.run().map_err(cannot);
    notices::release();
    status
}

impl<A: Agents> Supervisor<'_, A> {
    fn run(mut self) -> io::Result<u8> {
        notices::take();
        while !self.is_over() {
            let ready = self.wait()?;
            self.turn(&ready);
            if self.inbox.is_orphaned() {
                return Ok(1);
            }
            if self.patience_due().is_some_and(|due| due <= Instant::now()) {
                self.give_up();
                break;
            }
        }
        let (status, loss) = (self.status.unwrap_or(1), self.console.loss());
        loss.iter().for_each(|loss| self.console.say(&format!("mpiexec: {loss}")));
        self.flush_stderr()?;
        Ok(status.max(loss.is_some().into()))
    }

    fn is_over(&self) -> bool {
        let is_written = self.drained[STDOUT] == self.outline.hosts && self.console.backlog() == 0;
        self.status.is_some() && is_written && self.agents.have_ended()
    }

    fn wait(&self) -> io::Result<Ready> {
        let mut poller = Poller::default();
        self.inbox.watch(&mut poller);
        self.agents.watch(&mut poller);
        self.console.watch(&mut poller);
        self.input.watch(&mut poller);
        self.door.watch(&mut poller);
        poller.until(self.time_limit.into_iter().chain(self.patience_due()));
        poller.wait()
    }

    fn turn(&mut self, ready: &Ready) {
        let reports = self.agents.turn(ready);
        // Signals come first: after Ctrl-C the ranks' deaths are not the news.
        self.inbox.take().into_iter().for_each(|delivery| self.take_signal(delivery));
        let mut has_progressed = !reports.is_empty();
        reports.into_iter().for_each(|(host, report)| self.hear(host, report));
        if let Some((piece, hosts)) = self.input.turn(ready) {
            hosts.into_iter().for_each(|host| self.agents.send(host, &piece));
        }
        if self.inbox.take_release() && debugger::is_in_charge() {
            self.broadcast(&Command::Release);
        }
        let hosts = self.outline.hosts;
        let running = if self.names.len() == hosts { hosts - self.gone } else { 0 };
        let survey = self.door.turn(ready, &mut self.deadlock_finder, running);
        survey.iter().for_each(|survey| self.broadcast(survey));
        self.deadlock_finder.examine().into_iter().for_each(|verdict| self.decide(verdict));
        self.deadlock_finder
            .next_marker()
            .into_iter()
            .for_each(|it| self.broadcast(&Command::Marker(it)));
        if self.time_limit.take_if(|due| *due <= Instant::now()).is_some() {
            let verdict = Verdict::timed_out(self.rules.timeout.unwrap_or_default());
            self.ending.decide(verdict.followed_by(&self.deadlock_finder.lines()));
            self.is_hurried = true;
            self.end_at_once();
        }
        notices::take().into_iter().for_each(|text| self.console.say(&text));
        has_progressed |= self.console.turn(ready);
        self.last_progress = if has_progressed { Instant::now() } else { self.last_progress };
        for (host, command) in self.console.commands() {
            match host {
                Some(host) => self.agents.send(host, &command),
                None => self.broadcast(&command),
            }
        }
        // The verdict is the last line, unless that would make it wait for the reader of stdout.
        let is_last = self.drained[STDOUT] == self.outline.hosts && self.agents.have_ended();
        if self.drained[STDERR] == self.outline.hosts
            && (is_last || self.console.is_stdout_behind())
        {
            self.give_verdict();
        }
    }

    fn hear(&mut self, host: usize, report: Report) {
        let (hosts, name) = (self.outline.hosts, self.names.get(&host).map_or("", String::as_str));
        match report {
            Report::Ready(name) => {
                self.names.insert(host, name);
                if self.names.len() == hosts && !self.ending.is_ending() {
                    let credit = (ALL_CREDIT / hosts).clamp(HOST_CREDIT.0, HOST_CREDIT.1);
                    self.broadcast(&Command::Start { credit, holds: debugger::is_in_charge() });
                    self.input = Input::new(self.outline.reading_hosts.iter().copied());
                }
            }
            Report::Notice(text) => self.console.say_for_host(&text),
            Report::Joined { round, rank, protocol } => {
                let verdict = self.ending.note_join(round, rank, protocol);
                verdict.into_iter().for_each(|verdict| self.decide(verdict));
            }
            Report::Fencing { round, values } => {
                self.exchange.enter_fence(round, host, values);
                self.end_fence();
            }
            Report::Fetch { round, key } => {
                let value = self.exchange.get(round, &key);
                self.agents.send(host, &Command::Value { round, key, value });
            }
            Report::Output { rank, stream, time, bytes } => {
                self.console.feed((host, name), (rank, stream), time, &bytes);
            }
            Report::InputTaken => self.input.note_taken(host),
            Report::InputClosed => self.input.note_closed(host),
            Report::Told { rank, marker, status_report } => {
                self.deadlock_finder.hear(rank, marker, *status_report)
            }
            Report::Processes(processes) => {
                self.processes.push(processes);
                if self.processes.len() == hosts {
                    self.inbox.publish(&Vec::from_iter(self.processes.drain(..).flatten()));
                }
            }
            Report::Surveyed { number, ranks } => self.door.hear(name, number, ranks),
            Report::Profile(part) => part.merge_into(&mut self.profile),
            Report::Exited { rank, status } => _ = self.exit_statuses.insert(rank, status),
            Report::Departed { rank, rounds } => {
                self.deadlock_finder.note_exit(rank);
                let verdict = self.ending.note_departure(rank, name, rounds);
                verdict.into_iter().for_each(|verdict| self.decide(verdict));
            }
            Report::Failed(cause, verdict) => {
                if cause == Cause::Tolerated {
                    self.console.say(&format!("{}; the job goes on (--with-ft)", verdict.message));
                }
                if self.ending.fail(cause, verdict) {
                    self.end_at_once();
                }
            }
            Report::Interrupted(number) => {
                let signal = Signal::from_named_raw(number).unwrap_or(Signal::TERM);
                self.take_signal(Delivery { signal, is_for_group: false });
            }
            Report::Gone => {
                if self.dispensable.contains_key(&host) {
                    self.exchange.excuse(host);
                    self.end_fence();
                }
                self.gone += 1;
                self.input.note_closed(host);
                self.time_limit.take_if(|_| self.gone == hosts);
            }
            Report::Drained { stream } => {
                self.drained[stream] += 1;
                if self.drained[stream] == hosts {
                    self.console.finish(stream);
                }
            }
            Report::Tolerant(ranks) => _ = self.dispensable.insert(host, ranks),
            Report::Died(rank) => self.broadcast(&Command::Died(vec![rank])),
            Report::Lost(verdict) => match self.dispensable.get(&host).cloned() {
                Some(ranks) if !self.ending.is_ending() => self.go_on_without(ranks, verdict),
                _ => self.hear(host, Report::Failed(Cause::Fault, verdict)),
            },
            Report::Pong | Report::Listening(_) | Report::Stays | Report::CutOff(_) => {}
        }
    }

    fn end_fence(&mut self) {
        let round = self.exchange.end_fence(self.outline.hosts);
        round.into_iter().for_each(|round| self.broadcast(&Command::Fenced { round }));
    }

    /// For the ranks of a host that is lost.
    fn go_on_without(&mut self, ranks: Vec<u32>, verdict: Verdict) {
        self.console.say(&format!("{}; the job goes on (--with-ft)", verdict.message));
        for &rank in
            ranks.iter().filter(|&&rank| !self.exit_statuses.contains_key(&(rank as usize)))
        {
            self.deadlock_finder.note_exit(rank as usize);
            self.ending.fail(Cause::Tolerated, verdict.clone());
        }
        self.broadcast(&Command::Died(ranks));
    }

    fn take_signal(&mut self, Delivery { signal, is_for_group }: Delivery) {
        let (number, has_reached_ranks) = (signal.as_raw(), is_for_group && A::SHARE_OUR_GROUP);
        if !INTERRUPTS.contains(&signal) {
            // A stop must also reach the processes that the terminal's does not.
            if !has_reached_ranks || [Signal::TSTP, Signal::CONT].contains(&signal) {
                self.broadcast(&Command::Signal(number));
            }
            return;
        }
        let grace = if signal == Signal::TERM { self.rules.checkpoint_time } else { GRACE };
        let due = Instant::now() + grace;
        self.is_hurried = true;
        self.ending.interrupt(number);
        if self.kill_due.is_none_or(|earlier| due < earlier) {
            self.kill_due = Some(due);
            self.broadcast(&Command::Interrupt {
                signal: (!has_reached_ranks).then_some(number),
                grace,
            });
        }
    }

    fn decide(&mut self, verdict: Verdict) {
        self.ending.decide(verdict);
        self.end_at_once();
    }

    fn end_at_once(&mut self) {
        if !std::mem::replace(&mut self.has_failed, true) {
            self.kill_due = Some(Instant::now() + GRACE);
            self.broadcast(&Command::Fail);
        }
    }

    fn broadcast(&mut self, command: &Command) {
        self.agents.send_to_all(command);
    }

    /// A failed job's output waits for its reader however long that takes, as any program's does.
    fn patience_due(&self) -> Option<Instant> {
        match self.gone == self.outline.hosts {
            true => self.is_hurried.then_some(self.last_progress + PATIENCE),
            false => self.kill_due.map(|due| due.max(self.last_progress) + PATIENCE),
        }
    }

    fn give_up(&mut self) {
        [STDOUT, STDERR].into_iter().for_each(|stream| self.console.finish(stream));
        let silent = self.outline.hosts - self.gone;
        self.console.say(&match silent {
            0 => format!(
                "mpiexec: the rest of the job's output is lost: none was taken for {PATIENCE:?}"
            ),
            _ => format!("mpiexec: {silent} host(s) did not confirm that their ranks have ended"),
        });
        self.give_verdict();
        self.status = self.status.map(|status| status.max(1));
    }

    fn give_verdict(&mut self) {
        if self.status.is_some() {
            return;
        }
        if let Some(folder) = self.rules.profile.as_ref().filter(|_| self.ending.has_any_joined()) {
            self.console.say(&profile::conclude(folder, self.profile.take()));
            self.last_progress = Instant::now();
        }
        if self.outline.streams.exit_codes {
            let statuses: Vec<_> = self.exit_statuses.values().map(u8::to_string).collect();
            self.console.say(&format!("mpiexec: exit codes by rank: {}", statuses.join(",")));
        }
        // The parents of a spawned job live on, and have seen the deaths for themselves.
        let verdict = self.ending.verdict((!spawned::is_so()).then_some(self.outline.size));
        let verdict = verdict.or_else(|| self.deadlock_finder.last_word());
        let verdict =
            verdict.or_else(|| (!self.ending.has_any_joined()).then(self.outline.if_none_joins)?);
        self.status = Some(verdict.as_ref().map_or(0, |verdict| verdict.status));
        if let Some(Verdict { message, .. }) = verdict.filter(|it| !spawned::tell(&it.message)) {
            self.console.say(&message);
        }
    }

    fn flush_stderr(&mut self) -> io::Result<()> {
        let due = Instant::now() + GRACE;
        while !self.console.is_stderr_written() && Instant::now() < due {
            let mut poller = Poller::default();
            self.console.watch(&mut poller);
            poller.until([due]);
            let ready = poller.wait()?;
            self.console.turn(&ready);
        }
        Ok(())
    }
}
