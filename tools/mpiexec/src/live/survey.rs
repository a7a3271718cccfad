//! An agent's look at its ranks: it samples whether each is in MPI, and then takes any stacks.

use super::RankView;
use super::stacks::Unwinder;
use crate::messages::Report;
use rustix::process::Pid;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

const SAMPLES: u32 = 64;
/// The mean. Pauses vary, so that no loop keeps step with them.
const PAUSE: Duration = Duration::from_millis(4);

pub struct Subject {
    pub rank: usize,
    pub process: Pid,
    /// See [`tutti_launch_protocol::diagnosis::StatusReport::Presence`].
    pub presence: Option<u64>,
}

pub struct Survey {
    number: u64,
    with_stacks: bool,
    ranks: Vec<Sampled>,
    samples_left: u32,
    pub due: Instant,
}

struct Sampled {
    subject: Subject,
    memory: Option<File>,
    /// The samples that found it outside MPI, and inside.
    counts: [u32; 2],
}

impl Survey {
    pub fn new(number: u64, with_stacks: bool, subjects: impl Iterator<Item = Subject>) -> Self {
        let sampled = |subject: Subject| {
            let memory =
                subject.presence.and_then(|_| super::tracee::memory_of(subject.process).ok());
            Sampled { subject, memory, counts: [0; 2] }
        };
        let ranks = Vec::from_iter(subjects.map(sampled));
        let samples_left = if ranks.iter().any(|it| it.memory.is_some()) { SAMPLES } else { 1 };
        Self { number, with_stacks, ranks, samples_left, due: Instant::now() }
    }

    /// Takes a sample if one is due, and returns whether that was the last.
    pub fn step(&mut self) -> bool {
        if self.due <= Instant::now() {
            self.ranks.iter_mut().for_each(|rank| _ = rank.sample());
            self.samples_left -= 1;
            let chance = (tutti_launch_protocol::random_word() % 1000) as u32;
            self.due = Instant::now() + PAUSE / 2 + PAUSE * chance / 1000;
        }
        self.samples_left == 0
    }

    pub fn finish(self) -> Report {
        let mut unwinder = self.with_stacks.then(Unwinder::default);
        let view = |Sampled { subject, counts: [outside, inside], .. }| RankView {
            rank: subject.rank as u32,
            process: subject.process.as_raw_nonzero().get(),
            share_in_mpi: (inside + outside > 0)
                .then(|| f64::from(inside) / f64::from(inside + outside)),
            stack: unwinder.as_mut().map(|unwinder| unwinder.stack_of(subject.process)),
        };
        Report::Surveyed { number: self.number, ranks: self.ranks.into_iter().map(view).collect() }
    }
}

impl Sampled {
    fn sample(&mut self) -> Option<()> {
        let mut bytes = [0; 8];
        self.memory.as_ref()?.read_exact_at(&mut bytes, self.subject.presence?).ok()?;
        self.counts[usize::from(bytes != [0; 8])] += 1;
        Some(())
    }
}
