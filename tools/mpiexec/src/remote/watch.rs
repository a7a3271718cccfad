//! Runs the other launcher, hears the keepers, and decides when and why the job ends.

use super::launcher::Launch;
use crate::Error;
use crate::diagnosis::{Doctor, Frame};
use crate::job::{INTERRUPTS, News, PASSED_ON, Sieve, Verdict};
use crate::system::{self, Signals};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, kill_process};
use std::io::{self, Read, Write};
use std::process::{ChildStderr, Stdio};
use std::time::{Duration, Instant};
use tutti_launch_protocol::diagnosis::Tidings;

/// After a failure, output and news that are on their way get this long to arrive.
const LAST_WORDS: Duration = Duration::from_millis(200);
/// How long the launcher has to end its ranks before it is killed.
const GRACE: Duration = Duration::from_secs(10);

/// PRRTE can miss the end of ranks that are short-lived, and wait for ever. So once all are gone, the
/// launcher is ended after this many ticks in a row in which no reader has held up its output.
const IDLE_TICKS: u32 = 30;
const TICK: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Watch {
    verdict: Option<Verdict>,
    /// A rank that gives up because a peer has died is not the cause, so a death may replace it.
    verdict_is_open: bool,
    late_verdict: Option<Verdict>,
    /// The most times that any rank has joined the job.
    rounds: usize,
    gone: usize,
    idle_ticks: u32,
    /// Of the ranks that are gone, the one that joined least often.
    first_to_leave: Option<(usize, Verdict)>,
    /// What to send the launcher next, and when.
    next_signal: Option<(Instant, Signal)>,
    sieve: Sieve,
    /// For the doctor.
    tidings: Vec<(usize, Box<Tidings<Frame>>)>,
    exits: Vec<usize>,
}

/// Returns the job's exit status.
pub fn run(
    mut launch: Launch,
    mut doctor: Doctor,
    ranks: usize,
    timeout: Option<Duration>,
) -> Result<u8, Error> {
    let signals = Signals::catch(&[&INTERRUPTS[..], &PASSED_ON, &[Signal::CHILD]].concat())?;
    let name = launch.command.get_program().display().to_string();
    system::prepare_launcher(launch.command.stderr(Stdio::piped()));
    let mut child = launch.command.spawn().map_err(|why| format!("cannot start {name}: {why}"))?;
    let (launcher, mut stderr) = (Pid::from_child(&child), child.stderr.take());
    stderr.iter().try_for_each(|pipe| fcntl_setfl(pipe, OFlags::NONBLOCK))?;
    let (mut watch, started) = (Watch::default(), Instant::now());

    let ending = loop {
        let deadline = timeout.filter(|_| watch.verdict.is_none()).map(|limit| started + limit);
        let tick = (watch.gone == ranks).then(|| Instant::now() + TICK);
        let due = watch.next_signal.map(|(due, _)| due).or(tick).or(deadline);
        let patience = due
            .and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        let mut watched = vec![PollFd::new(&signals, PollFlags::IN)];
        watched.extend(stderr.as_ref().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        let door = watched.len();
        watched.extend(doctor.door().map(|door| PollFd::from_borrowed_fd(door, PollFlags::IN)));
        retry_on_intr(|| poll(&mut watched, patience.as_ref()))?;
        let has_visitor = watched[door..].iter().any(|door| !door.revents().is_empty());

        while let Some((signal, _)) = signals.take() {
            if INTERRUPTS.contains(&signal) {
                watch.fail(Verdict::interrupted(signal));
            } else if PASSED_ON.contains(&signal) {
                let _ = kill_process(launcher, signal);
            }
        }
        watch.listen(&mut stderr);
        watch.tidings.drain(..).for_each(|(rank, tidings)| doctor.hear(rank, *tidings));
        watch.exits.drain(..).for_each(|rank| doctor.note_exit(rank));
        if let Some(verdict) = doctor.attend(has_visitor) {
            watch.fail(verdict);
        }
        if let Some(ending) = child.try_wait()? {
            break ending;
        }
        let now = Instant::now();
        if tick.is_some_and(|tick| now >= tick) {
            watch.idle_ticks = if is_stdout_held_up() { 0 } else { watch.idle_ticks + 1 };
            if watch.idle_ticks == IDLE_TICKS {
                watch.next_signal.get_or_insert((now, Signal::TERM));
            }
        }
        if let Some(limit) = timeout.filter(|&limit| watch.gone < ranks && now >= started + limit) {
            let status = if watch.verdict.is_none() { doctor.status() } else { String::new() };
            watch.fail(Verdict::timed_out(limit).followed_by(&status));
        }
        if let Some((_, signal)) = watch.next_signal.take_if(|(due, _)| *due <= now) {
            let _ = kill_process(launcher, signal);
            (watch.next_signal, watch.verdict_is_open) = (Some((now + GRACE, Signal::KILL)), false);
        }
    };
    while watch.listen(&mut stderr) {}
    watch.tidings.drain(..).for_each(|(rank, tidings)| doctor.hear(rank, *tidings));
    let _ = io::stderr().write_all(&watch.sieve.finish());

    let unexplained = (!ending.success() && watch.gone < ranks).then(|| {
        Verdict::new(ending.code().unwrap_or(1) as u8, &format!("{name} failed ({ending})"))
    });
    let Some(verdict) = watch.verdict.or(watch.late_verdict).or(unexplained).or(doctor.last_word())
    else {
        return Ok(0);
    };
    if !crate::spawned::tell(&verdict.message) {
        let _ = writeln!(io::stderr(), "{}", verdict.message.trim_end());
    }
    Ok(verdict.status)
}

fn is_stdout_held_up() -> bool {
    let stdout = io::stdout();
    poll(&mut [PollFd::new(&stdout, PollFlags::OUT)], Some(&Timespec::default())) == Ok(0)
}

impl Watch {
    /// Passes on some of the launcher's stderr, less the news. Returns whether there was any.
    fn listen(&mut self, stderr: &mut Option<ChildStderr>) -> bool {
        let (mut buffer, mut rest) = ([0; 16 << 10], Vec::new());
        let Some(Ok(len)) = stderr.as_mut().map(|pipe| pipe.read(&mut buffer)) else {
            return false;
        };
        stderr.take_if(|_| len == 0);
        for news in self.sieve.feed(&buffer[..len], &mut rest) {
            self.hear(news);
        }
        let _ = io::stderr().write_all(&rest);
        len > 0
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Joined(rounds) => self.rounds = self.rounds.max(rounds),
            News::Told(rank, tidings) => self.tidings.push((rank, tidings)),
            News::Gone { rank, rounds, if_awaited } => {
                self.gone += 1;
                self.exits.push(rank);
                self.first_to_leave.take_if(|(fewest, _)| rounds < *fewest);
                self.first_to_leave.get_or_insert((rounds, if_awaited));
            }
            News::FailedLate(verdict) => _ = self.late_verdict.get_or_insert(verdict),
            News::Aborted(verdict) => {
                self.verdict_is_open |= self.verdict.is_none();
                self.fail(verdict);
            }
            News::Died(verdict) if self.verdict_is_open => {
                (self.verdict, self.verdict_is_open) = (Some(verdict), false);
            }
            News::Died(verdict) => self.fail(verdict),
        }
        if let Some((_, verdict)) = self.first_to_leave.take_if(|it| it.0 < self.rounds) {
            self.fail(verdict);
        }
    }

    fn fail(&mut self, verdict: Verdict) {
        if self.verdict.is_none() {
            self.verdict = Some(verdict);
            self.next_signal = Some((Instant::now() + LAST_WORDS, Signal::TERM));
        }
    }
}
