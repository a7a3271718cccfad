//! The loop that watches a job, and decides when and why it ends.

use super::news::News;
use super::output::Output;
use super::server::{Event, Server};
use super::spawn::Spawner;
use super::verdict::Verdict;
use super::{INTERRUPTS, PASSED_ON, family};
use crate::diagnosis::{self, Doctor};
use crate::orders::Plan;
use crate::system::{self, Signals};
use crate::{Error, spawned};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use tutti_launch_protocol::diagnosis::Tidings;

/// After a failure, ranks that are failing too get this long to say so before `SIGTERM`.
const LAST_WORDS: Duration = Duration::from_millis(50);
/// How long a process that should be ending has before `SIGKILL`.
const GRACE: Duration = Duration::from_secs(1);
/// How long a lost rank's exit status is waited for. It makes for a better message.
const STATUS_DELAY: Duration = Duration::from_millis(250);

pub struct Supervisor<'a> {
    plan: &'a Plan,
    /// The process that the user started.
    front: Pid,
    signals: Signals,
    server: Server<'a>,
    output: Output<'a>,
    /// A keeper has none: it passes on what its rank tells.
    doctor: Option<Doctor>,
    /// The backtraces of ranks that are dying.
    last_words: HashMap<usize, String>,
    living: HashMap<Pid, usize>,
    /// Ranks that ended well.
    departed: Vec<usize>,
    /// Ranks that are exiting by themselves, and may have output to flush.
    aborting: Vec<usize>,
    /// The first failure.
    verdict: Option<Verdict>,
    /// A bad status after `MPI_Finalize`, which stops no other rank.
    late_verdict: Option<Verdict>,
    /// Deaths that the job has gone on after.
    casualties: Vec<Verdict>,
    alarms: Vec<(Instant, Alarm)>,
    is_interrupted: bool,
    is_over: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Alarm {
    TimeLimit(Duration),
    NoStatusFrom(usize),
    Terminate,
    Kill,
    /// What the ranks left in the background has had its time to finish writing.
    Stragglers,
}

impl<'a> Supervisor<'a> {
    pub fn new(plan: &'a Plan, signals: Signals, front: Pid) -> Result<Self, Error> {
        Ok(Self {
            plan,
            front,
            signals,
            server: Server::new(plan).map_err(|why| format!("cannot open a Unix socket: {why}"))?,
            output: Output::new(&plan.streams, plan.part(0).size, plan.part.is_some()),
            doctor: plan
                .part
                .is_none()
                .then(|| Doctor::new(plan.ranks.len(), front, &plan.programs[0].words[0])),
            last_words: HashMap::new(),
            living: HashMap::new(),
            departed: Vec::new(),
            aborting: Vec::new(),
            verdict: None,
            late_verdict: None,
            casualties: Vec::new(),
            alarms: Vec::new(),
            is_interrupted: false,
            is_over: false,
        })
    }

    /// Returns the job's exit status.
    pub fn run(mut self) -> Result<u8, Error> {
        if let Some(limit) = self.plan.timeout {
            self.set_alarm(limit, Alarm::TimeLimit(limit));
        }
        self.start_ranks();
        while !self.is_over && (!self.living.is_empty() || self.awaits_stragglers()) {
            if let Err(why) = self.turn() {
                let cure = "ask for fewer ranks, or raise the limits that `ulimit -a` shows";
                self.fail(Verdict::new(1, &format!("cannot serve the ranks: {why}; {cure}")));
                break;
            }
        }
        family::sweep();
        if self.is_orphaned() {
            return Ok(1);
        }
        // Only writing is left, which may block: a signal can now simply end this process.
        while self.signals.take().is_some() {}
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        system::unblock_signals();
        if let Some(part) = self.plan.part {
            return self.finish_keeping(part.rank);
        }
        // The parents of a spawned job live on, and have seen the deaths for themselves.
        let all_died = self.casualties.len() == self.plan.ranks.len() && !spawned::is_so();
        let verdict = self
            .verdict
            .or(self.late_verdict)
            .or(self.doctor.and_then(|it| it.last_word()))
            .or(self.casualties.pop().filter(|_| all_died));
        let message = verdict.as_ref().map(|verdict| &*verdict.message);
        match self.output.finish(message.filter(|message| !spawned::tell(message))) {
            Some(why) => Err(format!("some of the job's output is lost: {why}").into()),
            None => Ok(verdict.map_or(0, |verdict| verdict.status)),
        }
    }

    /// The `mpiexec` that the user started has the last word, and ends the other ranks.
    fn finish_keeping(self, rank: usize) -> Result<u8, Error> {
        if let Some(why) = self.output.finish(None) {
            return Err(format!("some of the rank's output is lost: {why}").into());
        }
        match (self.verdict, self.late_verdict) {
            (Some(verdict), _) => {
                // Were this process to go first, the other launcher would give its own account.
                std::thread::sleep(if self.is_interrupted { Duration::ZERO } else { GRACE });
                return Ok(verdict.status);
            }
            (None, Some(verdict)) => News::FailedLate(verdict).send(),
            (None, None) => {}
        }
        let rounds = self.server.rounds_joined(0);
        if rounds > 0 {
            crate::remote::take_leave_of_hydra();
        }
        News::Gone { rank, rounds, if_awaited: Verdict::never_joined(rank, rounds) }.send();
        Ok(0)
    }

    fn start_ranks(&mut self) {
        let spawner = Spawner::new(self.plan, self.server.socket_name());
        for rank in 0..self.plan.ranks.len() {
            let in_job = self.plan.part(rank).rank;
            let ends = self.output.connect(in_job).map_err(|why| {
                Verdict::new(1, &format!("cannot set up the output of rank {in_job}: {why}"))
            });
            match ends.and_then(|ends| spawner.spawn(rank, ends)) {
                Ok(pid) => _ = self.living.insert(pid, rank),
                Err(verdict) => self.fail(verdict),
            }
            self.take_signals();
            if self.verdict.is_some() || self.is_over {
                break;
            }
        }
        self.reap();
    }

    fn awaits_stragglers(&mut self) -> bool {
        let waits = self.verdict.is_none() && self.output.has_writers() && family::has_children();
        if waits && self.alarms.iter().all(|(_, alarm)| *alarm != Alarm::Stragglers) {
            self.set_alarm(GRACE, Alarm::Stragglers);
        }
        waits
    }

    /// Waits for something to happen, and deals with it.
    fn turn(&mut self) -> io::Result<()> {
        let (sockets, streams, has_visitor) = self.wait()?;
        self.output.carry(&streams);
        // Signals come first: after Ctrl-C the ranks' deaths are not the news.
        self.take_signals();
        for event in self.server.serve(&sockets)? {
            self.handle(event);
        }
        self.reap();
        if let Some(verdict) = self.doctor.as_mut().and_then(|doctor| doctor.attend(has_visitor)) {
            self.fail(verdict);
        }
        let now = Instant::now();
        for (_, alarm) in self.alarms.extract_if(.., |(due, _)| *due <= now).collect::<Vec<_>>() {
            self.ring(alarm);
        }
        Ok(())
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::RoundBegan if self.plan.part.is_some() => {
                News::Joined(self.server.rounds_joined(0)).send()
            }
            Event::RoundBegan => self.check_departed(),
            Event::Lost(rank) if self.verdict.is_none() && self.server.survive(rank) => {}
            Event::Lost(rank) => self.set_alarm(STATUS_DELAY, Alarm::NoStatusFrom(rank)),
            Event::Told(rank, tidings) => match (*tidings, &mut self.doctor) {
                (Tidings::Crashed(crash), _) => {
                    self.last_words.insert(rank, diagnosis::backtrace(&crash));
                }
                (tidings, Some(doctor)) => doctor.hear(rank, tidings),
                (tidings, None) => News::Told(self.plan.part(rank).rank, Box::new(tidings)).send(),
            },
            Event::Aborted(rank, verdict) => {
                self.aborting.push(rank);
                // A rank that gives up because a peer has died is not the cause.
                if !self.alarms.iter().any(|(_, alarm)| matches!(alarm, Alarm::NoStatusFrom(_))) {
                    self.fail(verdict);
                }
            }
        }
    }

    /// Returns which of the server's descriptors are ready, which of the output's, and whether
    /// someone asks for the status.
    fn wait(&self) -> io::Result<(Vec<bool>, Vec<bool>, bool)> {
        let readable = |descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN);
        let mut watched: Vec<_> = self.server.descriptors().map(readable).collect();
        let sockets = watched.len();
        watched.extend(self.output.descriptors().map(readable));
        let sockets_and_streams = watched.len();
        watched.extend(self.doctor.as_ref().and_then(Doctor::door).map(readable));
        let with_door = watched.len();
        watched.push(readable(self.signals.as_fd()));
        watched.extend(
            self.output.blocked_on().map(|sink| PollFd::from_borrowed_fd(sink, PollFlags::OUT)),
        );

        let due = self.alarms.iter().map(|(due, _)| *due).chain(self.output.next_due()).min();
        let patience = due
            .and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        retry_on_intr(|| poll(&mut watched, patience.as_ref()))?;
        let ready =
            |polled: &[PollFd<'_>]| polled.iter().map(|one| !one.revents().is_empty()).collect();
        let has_visitor =
            watched[sockets_and_streams..with_door].iter().any(|it| !it.revents().is_empty());
        Ok((ready(&watched[..sockets]), ready(&watched[sockets..sockets_and_streams]), has_visitor))
    }

    fn take_signals(&mut self) {
        while let Some((signal, sender)) = self.signals.take() {
            // What was sent to the whole process group has reached the ranks already.
            let is_relayed = sender == Some(self.front) && self.plan.part.is_none();
            if INTERRUPTS.contains(&signal) && self.verdict.is_none() {
                self.verdict = Some(Verdict::interrupted(signal));
                self.is_interrupted = true;
                self.set_alarm(GRACE, Alarm::Kill);
                if sender.is_some() {
                    self.signal_ranks(signal);
                }
            } else if PASSED_ON.contains(&signal) && is_relayed {
                self.signal_ranks(signal);
            }
        }
        self.is_over |= self.is_orphaned();
    }

    fn is_orphaned(&self) -> bool {
        process::getppid() != Some(self.front)
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, ending))) = process::wait(WaitOptions::NOHANG) {
            // The exit of a rank that has aborted is no news.
            let rank = self.living.remove(&pid).filter(|rank| !self.aborting.contains(rank));
            let Some(rank) = rank else { continue };
            // A Ctrl-C that killed the rank may have come since signals were last looked at.
            self.take_signals();
            let in_mpi = self.server.is_in_mpi(rank);
            let verdict = Verdict::of_exit(self.plan.part(rank).rank, ending, in_mpi);
            match verdict.map(|verdict| self.with_last_words(rank, verdict)) {
                None => self.depart(rank),
                Some(verdict) if self.server.has_finalized(rank) && ending.exited() => {
                    self.late_verdict.get_or_insert(verdict);
                    self.depart(rank);
                }
                Some(verdict) if self.verdict.is_none() && self.server.survive(rank) => {
                    let _ =
                        writeln!(io::stderr(), "{}; the job goes on (--with-ft)", verdict.message);
                    self.casualties.push(verdict);
                }
                Some(verdict) => self.fail(verdict),
            }
            self.check_departed();
        }
    }

    fn depart(&mut self, rank: usize) {
        self.departed.push(rank);
        self.doctor.iter_mut().for_each(|doctor| doctor.note_exit(rank));
    }

    fn with_last_words(&self, rank: usize, verdict: Verdict) -> Verdict {
        verdict.followed_by(self.last_words.get(&rank).map_or("", String::as_str))
    }

    /// Ends a job whose ranks would wait for ever in `MPI_Init`.
    fn check_departed(&mut self) {
        if let Some(&rank) = self.departed.iter().find(|&&rank| self.server.is_awaited(rank)) {
            self.fail(Verdict::never_joined(rank, self.server.rounds_joined(rank)));
        }
    }

    fn fail(&mut self, verdict: Verdict) {
        if self.verdict.is_none() {
            match (self.plan.part, self.aborting.is_empty()) {
                (None, _) => {}
                (Some(_), true) => News::Died(verdict.clone()).send(),
                (Some(_), false) => News::Aborted(verdict.clone()).send(),
            }
            self.verdict = Some(verdict);
            self.set_alarm(LAST_WORDS, Alarm::Terminate);
            self.set_alarm(GRACE, Alarm::Kill);
        }
    }

    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        self.alarms.push((Instant::now() + delay, alarm));
    }

    fn ring(&mut self, alarm: Alarm) {
        match alarm {
            Alarm::TimeLimit(limit) if !self.living.is_empty() => {
                let status = self.doctor.as_mut().map(Doctor::status).unwrap_or_default();
                self.fail(Verdict::timed_out(limit).followed_by(&status))
            }
            Alarm::NoStatusFrom(rank) => {
                self.fail(self.with_last_words(rank, Verdict::vanished(self.plan.part(rank).rank)))
            }
            Alarm::Terminate => self.signal_ranks(Signal::TERM),
            Alarm::TimeLimit(_) | Alarm::Kill | Alarm::Stragglers => self.is_over = true,
        }
    }

    fn signal_ranks(&self, signal: Signal) {
        for (&pid, _) in self.living.iter().filter(|(_, rank)| !self.aborting.contains(rank)) {
            let _ = process::kill_process(pid, signal);
        }
    }
}
