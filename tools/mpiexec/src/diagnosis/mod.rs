//! Explaining a job: what its ranks wait for, whether that is a deadlock, and what went wrong.

mod crash;
mod knot;
mod picture;
mod symbols;

pub use crash::backtrace;
pub use symbols::{Frame, Maps};

use crate::job::Verdict;
use picture::Picture;
use rustix::process::Pid;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};
use symbols::Symbols;
use tutti_launch_protocol::diagnosis::{self, BEAT, Doubt, Status, Tidings, Wait};

/// A rank that has not spoken for this long is running again.
const SILENCE: Duration = BEAT.saturating_mul(3);
/// A rank with a busy thread, or a long transfer that cannot be seen, often looks stuck for a while.
const LONG_STALL: Duration = Duration::from_secs(30);

/// Hears what the ranks tell.
pub struct Doctor {
    job: u32,
    program: String,
    size: usize,
    waiting: BTreeMap<u32, Patient>,
    /// Ranks that have ended well, and so will free nobody.
    exited: BTreeSet<u32>,
    door: Option<UnixListener>,
    symbols: Symbols,
    /// The kind and the place of each mistake that has been shown.
    mistakes: HashSet<(String, String)>,
    next_examination: Option<Instant>,
    has_news: bool,
    has_voiced_doubt: bool,
}

struct Patient {
    wait: Wait<Frame>,
    since: Instant,
    /// When it first told of this very state, and when it last did.
    told: Instant,
    heard: Instant,
}

impl Doctor {
    /// `job` is the process that the user started.
    pub fn new(size: usize, job: Pid, program: &OsStr) -> Self {
        let job = job.as_raw_nonzero().get() as u32;
        // A job runs just as well without its door.
        let (door, program) = (diagnosis::open_door(job).ok(), program.display().to_string());
        Self {
            job,
            program,
            size,
            waiting: BTreeMap::new(),
            exited: BTreeSet::new(),
            door,
            symbols: Symbols::default(),
            mistakes: HashSet::new(),
            next_examination: None,
            has_news: false,
            has_voiced_doubt: false,
        }
    }

    /// Readable when `tutti status` calls.
    pub fn door(&self) -> Option<BorrowedFd<'_>> {
        self.door.as_ref().map(AsFd::as_fd)
    }

    pub fn hear(&mut self, rank: usize, tidings: Tidings<Frame>) {
        let now = Instant::now();
        match tidings {
            Tidings::Waiting(wait, waited) => {
                let since = now.checked_sub(Duration::from_millis(waited)).unwrap_or(now);
                self.waiting.insert(rank as u32, Patient { wait, since, told: now, heard: now });
            }
            Tidings::StillWaiting => {
                if let Some(patient) = self.waiting.get_mut(&(rank as u32)) {
                    // After a gap, either side may have been stopped, so the evidence starts afresh.
                    patient.told = if now - patient.heard > SILENCE { now } else { patient.told };
                    (patient.heard, self.has_news) = (now, true);
                }
            }
            Tidings::Mistake { kind, text, call } => {
                let place = self.symbols.place(&call.frames);
                let at = place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
                if self.mistakes.insert((kind, format!("{}{at}", call.name))) {
                    crate::say(&format!("--check: rank {rank}, {}{at}: {text}", call.name));
                }
            }
            Tidings::Crashed(_) => {}
        }
    }

    pub fn note_exit(&mut self, rank: usize) {
        self.waiting.remove(&(rank as u32));
        self.exited.insert(rank as u32);
    }

    /// Answers a visitor, if there is one, and returns the verdict on a deadlock, if there is one.
    pub fn attend(&mut self, has_visitor: bool) -> Option<Verdict> {
        if has_visitor {
            self.answer();
        }
        let now = Instant::now();
        if !std::mem::take(&mut self.has_news) || self.next_examination.is_some_and(|due| now < due)
        {
            return None;
        }
        // It takes time in proportion to the job, and so does the number of beats.
        self.next_examination = Some(now + BEAT.min(Duration::from_micros(100) * self.size as u32));
        if let Some(knot) = self.knot(now, |patient| patient.wait.doubt.is_none()) {
            return Some(Verdict::deadlocked(&self.picture().deadlock(&knot)));
        }
        let is_suspect = |patient: &Patient| match patient.wait.doubt {
            Some(Doubt::ActiveThread | Doubt::Opaque) => now - patient.told >= LONG_STALL,
            _ => true,
        };
        if let Some(knot) = (!self.has_voiced_doubt).then(|| self.knot(now, is_suspect)).flatten() {
            self.has_voiced_doubt = true;
            crate::say(&self.picture().suspicion(&knot));
        }
        None
    }

    /// The ranks, among those that are `eligible`, that have been seen to wait only for one another.
    fn knot(&self, now: Instant, eligible: impl Fn(&Patient) -> bool) -> Option<BTreeSet<u32>> {
        let settled = |it: &Patient| now - it.heard <= SILENCE && it.heard - it.told >= BEAT;
        let candidates = self.waiting.iter().filter(|(_, it)| settled(it) && eligible(it));
        let waits = candidates.map(|(&rank, it)| (rank, &it.wait)).collect();
        let knot = knot::find(self.size, &self.exited, waits);
        // All must have been seen to wait well after the last of them began to.
        let members = || knot.iter().map(|rank| &self.waiting[rank]);
        let (began, seen) =
            (members().map(|it| it.told).max()?, members().map(|it| it.heard).min()?);
        (seen >= began + 2 * BEAT).then_some(knot)
    }

    /// A line for each kind of rank.
    pub fn status(&mut self) -> String {
        self.picture().status()
    }

    /// For a job that has otherwise ended well.
    pub fn last_word(self) -> Option<Verdict> {
        let count = self.mistakes.len();
        (count > 0).then(|| Verdict::new(1, &format!("--check found {count} mistake(s)")))
    }

    fn picture(&mut self) -> Picture<'_> {
        let fresh = self.waiting.iter().filter(|(_, patient)| patient.heard.elapsed() <= SILENCE);
        let waits = fresh.map(|(&rank, patient)| (rank, &patient.wait, patient.since.elapsed()));
        Picture::new(self.size, &self.exited, waits, &mut self.symbols)
    }

    fn answer(&mut self) {
        let visitor = self.door.as_ref().and_then(|door| door.accept().ok());
        let Some((visitor, _)) = visitor.filter(|(it, _)| diagnosis::is_this_user(it)) else {
            return;
        };
        let (job, program, size) = (self.job, self.program.clone(), self.size);
        let picture = self.picture();
        let status =
            Status { job, program, size, text: picture.status(), ranks: picture.as_json() };
        // One that does not read must not hold the job up.
        let _ = visitor.set_write_timeout(Some(Duration::from_secs(1)));
        let _ = std::io::Write::write_all(
            &mut &visitor,
            &serde_json::to_vec(&status).unwrap_or_default(),
        );
    }
}
