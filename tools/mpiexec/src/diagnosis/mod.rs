//! Explaining a job: what its ranks wait for, whether that is a deadlock, and what went wrong.

mod crash;
mod knot;
mod picture;
mod symbols;

pub use crash::backtrace;
pub use picture::spell;
pub use symbols::{Frame, Maps, Spot, Symbols};

use crate::verdict::Verdict;
use picture::Picture;
use rustix::process::Pid;
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};
use tutti_launch_protocol::diagnosis::{self, BEAT, Doubt, Status, StatusReport, Wait};

/// A rank that has not spoken for this long is running again.
const SILENCE: Duration = BEAT.saturating_mul(3);
/// A rank with a busy thread, or a long transfer that cannot be seen, often looks stuck for a while.
const LONG_STALL: Duration = Duration::from_secs(30);

/// Hears what the ranks tell.
///
/// Reports may take any time to arrive, so a proof of deadlock goes by their order alone. Once it has
/// heard of a wait, the deadlock finder sends a numbered *marker* to all agents, and they quote it with what
/// they hear afterwards. Ranks whose waits were known before one marker went out, and still last some
/// beats after it came, were all waiting at once.
pub struct DeadlockFinder {
    job: u32,
    program: String,
    size: usize,
    waiting: BTreeMap<u32, WatchedRank>,
    /// Ranks that have ended well, and so will free nobody.
    exited: BTreeSet<u32>,
    door: Option<UnixListener>,
    symbols: Symbols,
    /// The kind and the place of each mistake that has been shown.
    mistakes: HashSet<(String, String)>,
    next_examination: Option<Instant>,
    has_news: bool,
    /// The last marker that was sent, and when.
    marker: (u64, Option<Instant>),
    /// The last that was sent before a rank was known to have exited.
    marker_at_exit: u64,
    wants_marker: bool,
    /// When a deadlock was first proven.
    proven: Option<Instant>,
    has_voiced_doubt: bool,
}

struct WatchedRank {
    wait: Wait<Frame>,
    since: Instant,
    /// When it first told of this very state, and when it last did.
    told: Instant,
    heard: Instant,
    /// The last marker that was sent before this state was known.
    known_after: u64,
    /// The markers that came with its last beats, the oldest first. The oldest beat may have been
    /// prepared before its marker came; between the others, messages have had time to land.
    beats: [u64; 3],
}

impl DeadlockFinder {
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
            marker: (0, None),
            marker_at_exit: 0,
            wants_marker: false,
            proven: None,
            has_voiced_doubt: false,
        }
    }

    /// Readable when `tutti status` calls.
    pub fn door(&self) -> Option<&UnixListener> {
        self.door.as_ref()
    }

    pub fn hear(&mut self, rank: usize, marker: u64, status_report: StatusReport<Frame>) {
        let now = Instant::now();
        match status_report {
            StatusReport::Waiting(wait, waited) => {
                let since = now.checked_sub(Duration::from_millis(waited)).unwrap_or(now);
                let (known_after, beats) = (self.marker.0, [0; 3]);
                let watched_rank =
                    WatchedRank { wait, since, told: now, heard: now, known_after, beats };
                self.waiting.insert(rank as u32, watched_rank);
                self.wants_marker = true;
            }
            StatusReport::StillWaiting => {
                if let Some(watched_rank) = self.waiting.get_mut(&(rank as u32)) {
                    // After a gap, either side may have been stopped, so a stall starts afresh.
                    watched_rank.told =
                        if now - watched_rank.heard > SILENCE { now } else { watched_rank.told };
                    watched_rank.beats = [watched_rank.beats[1], watched_rank.beats[2], marker];
                    (watched_rank.heard, self.has_news) = (now, true);
                }
            }
            StatusReport::Mistake { kind, text, call } => {
                let place = self.symbols.place(&call.frames);
                let at = place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
                if self.mistakes.insert((kind, format!("{}{at}", call.name))) {
                    crate::say(&format!("--check: rank {rank}, {}{at}: {text}", call.name));
                }
            }
            StatusReport::Crashed(_) => {}
        }
    }

    pub fn note_exit(&mut self, rank: usize) {
        self.waiting.remove(&(rank as u32));
        self.exited.insert(rank as u32);
        self.marker_at_exit = self.marker.0;
        self.wants_marker |= !self.waiting.is_empty();
    }

    /// The marker to send to all agents, if one is due. Beats bring the supervisor back here.
    pub fn next_marker(&mut self) -> Option<u64> {
        let is_rested = self.marker.1.is_none_or(|sent| sent.elapsed() >= self.rest());
        (self.wants_marker && is_rested).then(|| {
            (self.marker, self.wants_marker) = ((self.marker.0 + 1, Some(Instant::now())), false);
            self.marker.0
        })
    }

    /// Markers and examinations take time in proportion to the job, and so does the number of beats.
    fn rest(&self) -> Duration {
        BEAT.min(Duration::from_micros(100) * self.size as u32)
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
        self.next_examination = Some(now + self.rest());
        if let Some(knot) = self.knot(now, |watched_rank| watched_rank.wait.doubt.is_none()) {
            // Ranks that began to wait just after these belong in the same report.
            let proven = *self.proven.get_or_insert(now);
            let is_whole = knot.len() == self.waiting.len() || now - proven >= 2 * BEAT;
            return is_whole.then(|| Verdict::deadlocked(&self.picture().deadlock(&knot)));
        }
        let is_suspect = |watched_rank: &WatchedRank| match watched_rank.wait.doubt {
            Some(Doubt::ActiveThread | Doubt::Opaque) => now - watched_rank.told >= LONG_STALL,
            _ => true,
        };
        if let Some(knot) = (!self.has_voiced_doubt).then(|| self.knot(now, is_suspect)).flatten() {
            self.has_voiced_doubt = true;
            crate::say(&self.picture().suspicion(&knot));
        }
        None
    }

    /// The ranks, among those that are `eligible`, that have been seen to wait only for one another.
    fn knot(&self, now: Instant, eligible: impl Fn(&WatchedRank) -> bool) -> Option<BTreeSet<u32>> {
        let settled = |it: &WatchedRank| now - it.heard <= SILENCE && it.beats[0] > it.known_after;
        let candidates = self.waiting.iter().filter(|(_, it)| settled(it) && eligible(it));
        let waits = candidates.map(|(&rank, it)| (rank, &it.wait)).collect();
        let knot = knot::find(self.size, &self.exited, waits);
        let members = || knot.iter().map(|rank| &self.waiting[rank]);
        let known_after = members().map(|it| it.known_after).max()?.max(self.marker_at_exit);
        members().all(|it| it.beats[0] > known_after).then_some(knot)
    }

    /// A line for each kind of rank.
    pub fn status(&mut self) -> String {
        self.picture().status()
    }

    /// For a job that has otherwise ended well.
    pub fn last_word(&self) -> Option<Verdict> {
        let count = self.mistakes.len();
        (count > 0).then(|| Verdict::new(1, &format!("--check found {count} mistake(s)")))
    }

    fn picture(&mut self) -> Picture<'_> {
        let fresh =
            self.waiting.iter().filter(|(_, watched_rank)| watched_rank.heard.elapsed() <= SILENCE);
        let waits = fresh
            .map(|(&rank, watched_rank)| (rank, &watched_rank.wait, watched_rank.since.elapsed()));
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

#[cfg(test)]
mod tests {
    use super::*;
    use diagnosis::Needs;

    fn waiting_for(peer: u32) -> StatusReport<Frame> {
        let wait = Wait {
            calls: Vec::new(),
            pending: Default::default(),
            held: Default::default(),
            near_miss: None,
            needs: Needs::OneOf(vec![(peer, peer)]),
            doubt: None,
            in_flight: Vec::new(),
            is_unbuffered: false,
        };
        StatusReport::Waiting(wait, 0)
    }

    /// Has a rank beat `times` times under `marker`, and returns whether that proves a deadlock.
    fn beat(deadlock_finder: &mut DeadlockFinder, rank: usize, marker: u64, times: usize) -> bool {
        (0..times).for_each(|_| deadlock_finder.hear(rank, marker, StatusReport::StillWaiting));
        deadlock_finder.knot(Instant::now(), |_| true).is_some()
    }

    fn next_marker(deadlock_finder: &mut DeadlockFinder) -> u64 {
        deadlock_finder.marker.1 = None;
        deadlock_finder.next_marker().unwrap()
    }

    #[test]
    fn beats_that_were_held_up_on_their_way_prove_nothing() {
        let deadlock_finder = &mut DeadlockFinder::new(2, Pid::INIT, "".as_ref());
        deadlock_finder.hear(0, 0, waiting_for(1));
        let first = next_marker(deadlock_finder);
        deadlock_finder.hear(1, first, waiting_for(0));
        let second = next_marker(deadlock_finder);
        // Rank 0's wait may have ended before rank 1's began.
        assert!(!beat(deadlock_finder, 1, second, 99) && !beat(deadlock_finder, 0, first, 99));
        assert!(!beat(deadlock_finder, 0, second, 2) && beat(deadlock_finder, 0, second, 1));
    }

    #[test]
    fn a_rank_that_has_exited_may_have_left_a_message() {
        let deadlock_finder = &mut DeadlockFinder::new(2, Pid::INIT, "".as_ref());
        deadlock_finder.hear(0, 0, waiting_for(1));
        let first = next_marker(deadlock_finder);
        deadlock_finder.note_exit(1);
        assert!(!beat(deadlock_finder, 0, first, 99));
        let second = next_marker(deadlock_finder);
        assert!(beat(deadlock_finder, 0, second, 3));
    }
}
