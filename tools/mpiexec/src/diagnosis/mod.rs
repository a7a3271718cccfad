//! Explaining a job: what its ranks wait for, whether that is a deadlock, and what went wrong.

mod connected;
mod crash;
mod knot;
mod picture;
mod symbols;

pub use crash::backtrace;
pub use picture::{at_most, grouped, spell};
pub use symbols::{Frame, Maps, Spot, Symbols};

use crate::verdict::Verdict;
use connected::Connected;
use picture::Picture;
use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ffi::OsStr;
use std::time::{Duration, Instant};
use tutti_launch_protocol::diagnosis::{BEAT, Doubt, StatusReport, Wait};
use tutti_launch_protocol::door::{JobWaits, LastingWait, Status};

/// A rank that has not spoken for this long is running again.
const SILENCE: Duration = BEAT.saturating_mul(3);
/// A rank with a busy thread, or a long transfer that cannot be seen, often looks stuck for a while.
const LONG_STALL: Duration = Duration::from_secs(30);

/// Hears what the ranks tell.
///
/// Reports may take any time to arrive, so a proof of deadlock goes by their order alone. Once it has
/// heard of a wait, the deadlock finder sends the time to all agents as a *marker*, and they quote it with what
/// they hear afterwards. Ranks whose waits were known before one marker went out, and still last some
/// beats after it came, were all waiting at once.
pub struct DeadlockFinder {
    job: u32,
    program: String,
    size: usize,
    waiting: BTreeMap<u32, WatchedRank>,
    /// Ranks that have ended well, and so will free nobody.
    exited: BTreeSet<u32>,
    connected: Connected,
    symbols: Symbols,
    /// The kind and the place of each mistake that has been shown.
    mistakes: HashSet<(String, String)>,
    next_examination: Option<Instant>,
    has_news: bool,
    /// The last marker that was sent.
    marker: u64,
    /// When a rank was last known to have exited.
    last_exit: u64,
    wants_marker: bool,
    /// When a deadlock was first proven.
    proven: Option<Instant>,
    has_voiced_doubt: bool,
}

struct WatchedRank {
    wait: Wait<Frame>,
    since: u64,
    /// When it first told of this very state, and when it last did.
    told: Instant,
    heard: Instant,
    /// When this state became known.
    known: u64,
    /// The markers that came with its last beats, the oldest first. The oldest beat may have been
    /// prepared before its marker came; between the others, messages have had time to land.
    beats: [u64; 3],
}

impl DeadlockFinder {
    /// `job` is the process that the user started.
    pub fn new(size: usize, job: Pid, program: &OsStr) -> Self {
        Self {
            job: job.as_raw_nonzero().get() as u32,
            program: program.display().to_string(),
            size,
            waiting: BTreeMap::new(),
            exited: BTreeSet::new(),
            connected: Connected::default(),
            symbols: Symbols::default(),
            mistakes: HashSet::new(),
            next_examination: None,
            has_news: false,
            marker: 0,
            last_exit: 0,
            wants_marker: false,
            proven: None,
            has_voiced_doubt: false,
        }
    }

    pub fn hear(&mut self, rank: usize, marker: u64, status_report: StatusReport<Frame>) {
        let now = Instant::now();
        match status_report {
            StatusReport::Waiting(wait, waited) => {
                wait.connections.iter().for_each(|it| self.connected.identity = Some(it.job));
                let (known, beats) = (nanoseconds(), [0; 3]);
                let since = known.saturating_sub(waited.saturating_mul(1_000_000));
                let watched_rank = WatchedRank { wait, since, told: now, heard: now, known, beats };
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
            StatusReport::Leaving(identity) => self.connected.identity = Some(identity),
            StatusReport::Crashed(_) | StatusReport::Presence(_) => {}
        }
    }

    pub fn hear_of_job(&mut self, other: JobWaits) {
        let starts = other.waits.values().map(|it| it.certain.0).chain([other.exited.1]);
        self.wants_marker |= !self.waiting.is_empty() && starts.max() >= Some(self.marker);
        self.connected.hear(other);
    }

    pub fn note_exit(&mut self, rank: usize) {
        self.waiting.remove(&(rank as u32));
        self.exited.insert(rank as u32);
        self.last_exit = nanoseconds();
        self.wants_marker |= !self.waiting.is_empty();
        if self.exited.len() == self.size {
            self.own_waits(Instant::now()).into_iter().for_each(|it| self.connected.tell_last(it));
        }
    }

    /// The marker to send to all agents, if one is due. Beats bring the supervisor back here.
    pub fn next_marker(&mut self) -> Option<u64> {
        let is_rested = self.wants_marker && elapsed_since(self.marker) >= self.rest();
        is_rested.then(|| {
            (self.marker, self.wants_marker) = (nanoseconds(), false);
            self.marker
        })
    }

    /// Markers and examinations take time in proportion to the job, and so does the number of beats.
    fn rest(&self) -> Duration {
        BEAT.min(Duration::from_micros(100) * self.size as u32)
    }

    /// Returns the verdict on a deadlock, if there is one.
    pub fn examine(&mut self) -> Option<Verdict> {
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
        if let Some(own) = self.own_waits(now)
            && let Some(account) = self.connected.examine(own, &mut self.symbols)
        {
            return Some(Verdict::deadlocked(&account));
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
        let candidates = self.waiting.iter().filter(|(_, it)| it.is_settled(now) && eligible(it));
        let waits = candidates.map(|(&rank, it)| (rank, &it.wait)).collect();
        let knot = knot::find(self.size, &self.exited, waits);
        let spans = knot.iter().map(|rank| self.waiting[rank].certain());
        knot::were_at_once(spans, self.last_exit).then_some(knot)
    }

    /// `None` unless the job is connected to another.
    fn own_waits(&self, now: Instant) -> Option<JobWaits> {
        let (identity, all) = (self.connected.identity?, self.waiting.iter());
        let lasting = all.filter(|(_, it)| it.is_settled(now) && it.wait.doubt.is_none());
        let wait = |(&rank, it): (_, &WatchedRank)| {
            (rank, LastingWait { wait: it.wait.clone(), since: it.since, certain: it.certain() })
        };
        Some(JobWaits {
            job: self.job,
            identity,
            program: self.program.clone(),
            size: self.size,
            exited: (self.exited.clone(), self.last_exit),
            waits: lasting.map(wait).collect(),
        })
    }

    /// A line for each kind of rank.
    pub fn lines(&mut self) -> String {
        self.picture().status()
    }

    /// Those lines, and a record for each rank.
    pub fn status(&mut self) -> Status<Vec<serde_json::Value>> {
        let (job, program, size) = (self.job, self.program.clone(), self.size);
        let picture = self.picture();
        Status { job, program, size, text: picture.status(), ranks: picture.as_json() }
    }

    /// For a job that has otherwise ended well.
    pub fn last_word(&self) -> Option<Verdict> {
        let count = self.mistakes.len();
        (count > 0).then(|| Verdict::new(1, &format!("--check found {count} mistake(s)")))
    }

    fn picture(&mut self) -> Picture<'_> {
        let fresh =
            self.waiting.iter().filter(|(_, watched_rank)| watched_rank.heard.elapsed() <= SILENCE);
        let waits = fresh.map(|(&rank, watched_rank)| {
            (rank, &watched_rank.wait, elapsed_since(watched_rank.since))
        });
        Picture::new(self.size, &self.exited, waits, &mut self.symbols)
    }
}

impl WatchedRank {
    fn certain(&self) -> (u64, u64) {
        (self.known, self.beats[0])
    }

    fn is_settled(&self, now: Instant) -> bool {
        now - self.heard <= SILENCE && self.beats[0] > self.known
    }
}

/// On the steady clock that all of the host's launchers share.
fn nanoseconds() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn elapsed_since(time: u64) -> Duration {
    Duration::from_nanos(nanoseconds().saturating_sub(time))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting_for(peer: u32) -> StatusReport<Frame> {
        StatusReport::Waiting(knot::tests::wait(knot::tests::on(&[peer])), 0)
    }

    /// Has a rank beat `times` times under `marker`, and returns whether that proves a deadlock.
    fn beat(deadlock_finder: &mut DeadlockFinder, rank: usize, marker: u64, times: usize) -> bool {
        (0..times).for_each(|_| deadlock_finder.hear(rank, marker, StatusReport::StillWaiting));
        deadlock_finder.knot(Instant::now(), |_| true).is_some()
    }

    fn next_marker(deadlock_finder: &mut DeadlockFinder) -> u64 {
        deadlock_finder.marker = 0;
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
