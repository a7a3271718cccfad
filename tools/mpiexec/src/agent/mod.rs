//! Starts one host's ranks, serves them, and reports on them to the supervisor, which alone decides
//! how the job ends. In a job on this machine, the two are one process.

mod environment;
mod input;
mod obituaries;
mod output;
mod pmi1;
mod round;
mod server;
mod spawn;

use crate::job::{GRACE, INTERRUPTS};
use crate::live::{Subject, Survey};
use crate::messages::{Cause, Command, Report, STDERR, STDOUT};
use crate::orders::Plan;
use crate::poller::{Poller, Ready};
use crate::streams::Reader;
use crate::verdict::{self, Verdict};
use crate::{debugger, diagnosis, family, hosts, profile};
use input::Input;
use output::Output;
use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};
use server::{Event, Server};
use spawn::{Ends, Spawner};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};
use tutti_launch_protocol::diagnosis::StatusReport;

/// After a failure, ranks that are failing too get this long to say so before `SIGTERM`.
const LAST_WORDS: Duration = Duration::from_millis(50);
/// How long a lost rank's exit status is waited for. It makes for a better message.
const STATUS_DELAY: Duration = Duration::from_millis(250);
/// So many ranks are started between two looks at all else.
const STARTS_AT_ONCE: usize = 16;

pub struct Agent<'a> {
    plan: &'a Plan,
    spawner: Spawner<'a>,
    server: Server<'a>,
    input: Input,
    output: Output<'a>,
    reports: Vec<Report>,
    /// The standard input of local ranks that are yet to start.
    inputs: HashMap<usize, OwnedFd>,
    /// `None` until the supervisor has said whether to start any.
    unstarted: Option<Range<usize>>,
    living: HashMap<Pid, usize>,
    /// The backtraces of ranks that are dying.
    last_words: HashMap<usize, String>,
    /// Ranks that are exiting by themselves, and may have output to flush.
    aborting: HashSet<usize>,
    alarms: Vec<(Instant, Alarm)>,
    marker: u64,
    /// By local rank: see [`StatusReport::Presence`].
    presences: HashMap<usize, u64>,
    survey: Option<Survey>,
    is_interrupted: bool,
    is_failing: bool,
    is_gone: bool,
}

#[derive(Clone, Copy)]
enum Alarm {
    NoStatusFrom(usize),
    /// The rank's guard has had its time to finalise for it.
    Judge(usize, WaitStatus),
    /// The supervisor is slow to answer an abort.
    ReleaseAborts,
    Terminate,
    Kill,
    /// What the ranks left in the background has had its time to finish writing.
    Stragglers,
}

impl<'a> Agent<'a> {
    pub fn new(plan: &'a Plan) -> io::Result<Self> {
        let spawner = Spawner::new(plan);
        plan.profile.iter().for_each(|folder| profile::remove_records_of(folder, &plan.ranks));
        let reader = plan.streams.reader;
        let (mut input, mut inputs) = (Input::new(reader == Reader::All), HashMap::new());
        for (local_rank, each) in plan.ranks.iter().enumerate() {
            if plan.has_input_forwarded() && reader.includes(each.rank) {
                inputs.insert(local_rank, input.connect()?);
            }
        }
        Ok(Self {
            plan,
            spawner,
            server: Server::new(plan)?,
            input,
            output: Output::new(&plan.streams),
            reports: vec![Report::Ready(hosts::own_name())],
            inputs,
            unstarted: None,
            living: HashMap::new(),
            last_words: HashMap::new(),
            aborting: HashSet::new(),
            alarms: Vec::new(),
            marker: 0,
            presences: HashMap::new(),
            survey: None,
            is_interrupted: false,
            is_failing: false,
            is_gone: false,
        })
    }

    pub fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        let has_work = !self.reports.is_empty() || self.unstarted.iter().any(|it| !it.is_empty());
        poller.until(has_work.then(Instant::now));
        poller.until(self.survey.as_ref().map(|survey| survey.due));
        self.output.watch(poller);
        self.input.watch(poller);
        if !self.is_gone {
            self.server.watch(poller);
            poller.until(self.alarms.iter().map(|(due, _)| *due));
        }
    }

    pub fn turn(&mut self, ready: &Ready) -> Vec<Report> {
        // A rank's last lines come before the news of its end.
        self.output.turn(ready, &mut self.reports);
        self.input.turn(&mut self.reports);
        if !self.is_gone {
            self.start_some();
            self.serve(Some(ready));
            self.reap();
            let now = Instant::now();
            for (_, alarm) in self.alarms.extract_if(.., |it| it.0 <= now).collect::<Vec<_>>() {
                self.ring(alarm);
            }
            self.server.take_events().into_iter().for_each(|event| self.handle(event));
            if !self.has_processes() {
                self.sweep();
            }
        }
        self.reports.extend(self.survey.take_if(Survey::step).map(Survey::finish));
        std::mem::take(&mut self.reports)
    }

    pub fn obey(&mut self, command: Command) {
        match command {
            Command::Start { credit, holds } => {
                self.server.holds_ranks = holds;
                self.unstarted.get_or_insert(0..self.plan.ranks.len());
                [STDOUT, STDERR]
                    .into_iter()
                    .for_each(|stream| self.output.add_credit(stream, credit));
            }
            Command::Release => {
                let released = self.server.release_ranks();
                released.unwrap_or_else(|why| self.fail(Cause::Fault, Verdict::cannot_serve(&why)));
                self.serve(None);
            }
            Command::Survey { number, with_stacks } if !self.is_gone => {
                let subject = |(local_rank, process): (usize, _)| Subject {
                    rank: self.plan.ranks[local_rank].rank,
                    process,
                    presence: self
                        .presences
                        .get(&local_rank)
                        .copied()
                        .filter(|_| self.server.is_in_mpi(local_rank)),
                };
                self.survey = Some(Survey::new(
                    number,
                    with_stacks,
                    self.programs().into_iter().map(subject),
                ));
            }
            Command::Fenced { round } => self.server.leave_fence(round),
            Command::Value { round, key, value } => {
                self.server.learn(round, key, value.map(|value| value.into_vec()));
            }
            Command::Input(piece) => {
                self.input.take(&piece);
                self.input.turn(&mut self.reports);
            }
            Command::Credit { stream, bytes } => self.output.add_credit(stream, bytes),
            Command::Close { stream } => {
                self.output.close(stream);
                self.output.turn(&Ready::default(), &mut self.reports);
            }
            Command::Marker(marker) => {
                // What ranks told before it came must not pass for newer.
                self.serve(None);
                self.marker = marker;
            }
            Command::Signal(number) => {
                Signal::from_named_raw(number).into_iter().for_each(|it| self.signal(it))
            }
            Command::Interrupt { signal, grace } => {
                self.is_interrupted = true;
                signal.and_then(Signal::from_named_raw).into_iter().for_each(|it| self.signal(it));
                self.end_within(grace);
            }
            Command::Fail => {
                // A rank that is lost by now did not die of the job's end, and may be its cause.
                self.serve(None);
                self.reap();
                self.is_failing = true;
                self.server.release_aborts();
                self.set_alarm(LAST_WORDS, Alarm::Terminate);
                self.end_within(GRACE);
            }
            Command::Ping => self.reports.push(Report::Pong),
            Command::Died(ranks) => self.server.hear_of_deaths(&ranks),
            Command::Briefing(_) | Command::Redirect(_) | Command::Survey { .. } => {}
        }
    }

    fn end_within(&mut self, grace: Duration) {
        self.unstarted = Some(0..0);
        self.set_alarm(grace, Alarm::Kill);
        if !self.has_processes() {
            self.sweep();
        }
    }

    fn start_some(&mut self) {
        for _ in 0..STARTS_AT_ONCE {
            let Some(local_rank) = self.unstarted.as_mut().and_then(Iterator::next) else { return };
            match self.start(local_rank) {
                Ok(pid) => _ = self.living.insert(pid, local_rank),
                Err(verdict) => {
                    self.unstarted = Some(0..0);
                    self.fail(Cause::Fault, verdict);
                }
            }
        }
    }

    fn start(&mut self, local_rank: usize) -> Result<Pid, Verdict> {
        let rank = self.plan.ranks[local_rank].rank;
        let ends = self.output.connect(rank).and_then(|outputs| {
            Ok(Ends {
                input: self.inputs.remove(&local_rank),
                outputs,
                pmi1: self.server.open_pmi1(local_rank)?,
            })
        });
        let ends = ends.map_err(|why| {
            let cure =
                why.raw_os_error().map_or("", |_| "; ask for fewer ranks, or raise `ulimit -n`");
            Verdict::new(1, &format!("cannot set up the output of rank {rank}: {why}{cure}"))
        })?;
        self.spawner.spawn(local_rank, ends, self.server.socket_name())
    }

    /// Whether there is a process, or news of one, to wait for.
    fn has_processes(&mut self) -> bool {
        let is_news =
            |(_, alarm): &(_, _)| matches!(alarm, Alarm::NoStatusFrom(_) | Alarm::Judge(..));
        if self.unstarted.as_ref().is_none_or(|local_ranks| !local_ranks.is_empty())
            || !self.living.is_empty()
            || self.alarms.iter().any(is_news)
        {
            return true;
        }
        if self.is_interrupted || self.is_failing {
            // A signal ends a wrapper script at once, while its program may be writing a checkpoint.
            return !self.wrapped_programs().is_empty();
        }
        let has_stragglers = self.output.has_writers() && family::has_children();
        if has_stragglers && !self.alarms.iter().any(|it| matches!(it.1, Alarm::Stragglers)) {
            self.set_alarm(GRACE, Alarm::Stragglers);
        }
        has_stragglers
    }

    /// The MPI programs that run behind a wrapper, with their local ranks.
    fn wrapped_programs(&self) -> Vec<(Pid, usize)> {
        let mut programs: Vec<_> = self.server.processes().collect();
        programs.retain(|(pid, _)| !self.living.contains_key(pid));
        // The id of one that has ended may be another process's by now.
        let ours = if programs.is_empty() { Vec::new() } else { family::descendants() };
        programs.retain(|(pid, _)| ours.contains(pid));
        programs
    }

    /// The process of each local rank that has one: its MPI program, or else its wrapper.
    fn programs(&self) -> BTreeMap<usize, Pid> {
        let started = self.living.iter().map(|(&pid, &local_rank)| (pid, local_rank));
        started.chain(self.wrapped_programs()).map(|(pid, local_rank)| (local_rank, pid)).collect()
    }

    fn list_processes(&self) -> Vec<debugger::Processes> {
        let mut by_program = BTreeMap::<_, Vec<_>>::new();
        for (local_rank, pid) in self.programs() {
            let (orders, pid) = (&self.plan.ranks[local_rank], pid.as_raw_nonzero().get());
            by_program.entry(orders.program).or_default().push((orders.rank as u32, pid));
        }
        let processes = |ranks: Vec<(u32, i32)>| {
            let program =
                std::fs::read_link(format!("/proc/{}/exe", ranks[0].1)).unwrap_or_default();
            debugger::Processes { host: hosts::own_name(), program: program.into(), ranks }
        };
        by_program.into_values().map(processes).collect()
    }

    fn sweep(&mut self) {
        if std::mem::replace(&mut self.is_gone, true) {
            return;
        }
        family::sweep();
        let status = verdict::status_of_signal(libc::SIGKILL);
        let killed = self.living.drain().map(|(_, local_rank)| self.plan.ranks[local_rank].rank);
        self.reports.extend(killed.map(|rank| Report::Exited { rank, status }));
        let part = self
            .plan
            .profile
            .as_ref()
            .and_then(|it| profile::take_records_of(it, &self.plan.ranks));
        self.reports.extend(part.map(|part| Report::Profile(part.into())));
        self.reports.push(Report::Gone);
        self.output.drain();
        self.output.turn(&Ready::default(), &mut self.reports);
    }

    fn serve(&mut self, ready: Option<&Ready>) {
        match self.server.serve(ready) {
            Ok(events) => events.into_iter().for_each(|event| self.handle(event)),
            Err(why) => {
                self.fail(Cause::Fault, Verdict::cannot_serve(&why));
                self.unstarted = Some(0..0);
                self.sweep();
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Lost(local_rank) if self.is_failing || self.aborting.contains(&local_rank) => {}
            Event::Lost(local_rank) if self.server.survive(local_rank) => {}
            Event::Lost(local_rank) => {
                self.set_alarm(STATUS_DELAY, Alarm::NoStatusFrom(local_rank))
            }
            Event::Told(local_rank, status_report) => match *status_report {
                StatusReport::Crashed(crash) => {
                    self.last_words.insert(local_rank, diagnosis::backtrace(&crash));
                }
                StatusReport::Presence(address) => _ = self.presences.insert(local_rank, address),
                _ => {
                    let (rank, marker) = (self.plan.ranks[local_rank].rank, self.marker);
                    self.reports.push(Report::Told { rank, marker, status_report });
                }
            },
            Event::Aborted(local_rank, verdict) => {
                self.aborting.extend(local_rank);
                let patience = if self.is_failing { Duration::ZERO } else { GRACE };
                self.set_alarm(patience, Alarm::ReleaseAborts);
                // A rank that gives up because a peer has died is not the cause.
                if self.is_interrupted || self.lost().next().is_none() {
                    self.fail(Cause::Abort, verdict);
                }
            }
            Event::AllHaveCome => self.reports.push(Report::Processes(self.list_processes())),
            Event::Report(report) => self.reports.push(report),
        }
    }

    /// The local ranks whose status is awaited.
    fn lost(&self) -> impl Iterator<Item = usize> {
        let local_rank = |it: &(_, _)| {
            if let Alarm::NoStatusFrom(local_rank) = it.1 { Some(local_rank) } else { None }
        };
        self.alarms.iter().filter_map(local_rank)
    }

    fn reap(&mut self) {
        let mut has_served = false;
        while let Ok(Some((pid, ending))) = process::wait(WaitOptions::NOHANG) {
            // A rank that is stopped for its stack is reported too.
            let local_rank = (!ending.stopped()).then(|| self.living.remove(&pid));
            let Some(local_rank) = local_rank.flatten() else { continue };
            let (rank, status) = (self.plan.ranks[local_rank].rank, verdict::status_of(ending));
            self.reports.push(Report::Exited { rank, status });
            // PMI-1 has no answer to an abort, so the exit can overtake it.
            if self.server.is_in_mpi(local_rank) && !std::mem::replace(&mut has_served, true) {
                self.serve(None);
            }
            match status == 0 && self.server.may_finalize_late(local_rank) {
                true => self.set_alarm(STATUS_DELAY, Alarm::Judge(local_rank, ending)),
                false => self.judge(local_rank, ending),
            }
        }
    }

    fn judge(&mut self, local_rank: usize, ending: WaitStatus) {
        let was_lost = self.lost().any(|lost| lost == local_rank);
        self.alarms.retain(|it| !matches!(it.1, Alarm::NoStatusFrom(lost) if lost == local_rank));
        if self.aborting.contains(&local_rank) || self.is_failing && !was_lost {
            return;
        }
        let (rank, rounds) =
            (self.plan.ranks[local_rank].rank, self.server.rounds_joined(local_rank));
        let departed = Report::Departed { rank, rounds };
        let Some(verdict) = Verdict::of_exit(rank, ending, self.server.is_in_mpi(local_rank))
        else {
            return self.reports.push(departed);
        };
        let is_interrupt = |number| INTERRUPTS.iter().any(|signal| signal.as_raw() == number);
        let cause = match ending.terminating_signal() {
            None if self.server.has_finalized(local_rank) => Cause::Late,
            _ if !self.is_failing && self.server.survive(local_rank) => Cause::Tolerated,
            Some(number) if !is_interrupt(number) => Cause::Fault,
            _ => Cause::Exit,
        };
        self.fail_with_last_words(local_rank, cause, verdict);
        self.reports.extend((cause == Cause::Late).then_some(departed));
    }

    fn fail_with_last_words(&mut self, local_rank: usize, cause: Cause, verdict: Verdict) {
        match self.last_words.remove(&local_rank) {
            Some(words) if cause == Cause::Exit => {
                self.fail(Cause::Fault, verdict.followed_by(&words))
            }
            words => self.fail(cause, verdict.followed_by(&words.unwrap_or_default())),
        }
    }

    fn fail(&mut self, cause: Cause, verdict: Verdict) {
        self.reports.push(Report::Failed(cause, verdict));
    }

    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        self.alarms.extend(Instant::now().checked_add(delay).map(|due| (due, alarm)));
    }

    fn ring(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::NoStatusFrom(local_rank) => {
                let verdict = Verdict::vanished(self.plan.ranks[local_rank].rank);
                self.fail_with_last_words(local_rank, Cause::Exit, verdict);
            }
            Alarm::Judge(local_rank, ending) => self.judge(local_rank, ending),
            Alarm::ReleaseAborts => self.server.release_aborts(),
            Alarm::Terminate => self.signal(Signal::TERM),
            Alarm::Kill | Alarm::Stragglers => self.sweep(),
        }
    }

    fn signal(&self, signal: Signal) {
        let (signal, processes) = match signal {
            // In a batch job's process group, which is orphaned, `SIGTSTP` would stop nothing.
            Signal::TSTP => (Signal::STOP, family::descendants()),
            Signal::CONT => (signal, family::descendants()),
            _ => {
                let is_spared = |local_rank| {
                    self.aborting.contains(&local_rank) || self.lost().any(|it| it == local_rank)
                };
                let all = self.living.iter().map(|(&pid, &local_rank)| (pid, local_rank));
                let all = all
                    .chain(self.wrapped_programs())
                    .filter(|&(_, local_rank)| !is_spared(local_rank));
                (signal, all.map(|(pid, _)| pid).collect())
            }
        };
        processes.into_iter().for_each(|pid| _ = process::kill_process(pid, signal));
    }
}
