//! What each rank of a profiled job leaves in the profile's folder, for `mpiexec` to read.
//!
//! All ranks note what they are doing at the same moments, the *ticks*, so a reader can see for whom each
//! was waiting. Times are nanoseconds on rank 0's clock, and ranks are those of the job.

use crate::frame::Frame;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Holds the folder, if `mpiexec` will make the report.
pub const FOLDER_VARIABLE: &str = "TUTTI_PROFILE_FOLDER";
/// Has `mpiexec` make the report on a folder. With [`AWAIT_FLAG`] it first lets the ranks finish.
pub const REPORT_FLAG: &str = "--profile-report";
pub const AWAIT_FLAG: &str = "--await-ranks";
/// Rises with any change to [`Record`].
const VERSION: u8 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    /// The same on all ranks, and in no other job.
    pub job: u64,
    pub rank: u32,
    pub size: u32,
    pub host: String,
    pub command: Vec<String>,
    /// Whether the host has an RDMA adapter.
    pub has_adapter: bool,
    pub is_final: bool,
    /// By how much its times may differ from rank 0's.
    pub clock_error: u64,
    /// The time for which the profile was on, and two parts of that.
    pub time: u64,
    pub time_in_mpi: u64,
    pub time_without_a_core: u64,
    /// The first stands for the start.
    pub sites: Vec<Site>,
    /// Messages sent, by the number of bits in their lengths.
    pub sizes: Vec<u64>,
    pub traffic: Vec<Traffic>,
    pub ticks: Ticks,
    /// Those that hold a tick, in order.
    pub intervals: Vec<Interval>,
    pub groups: Vec<Vec<Run>>,
    pub trace: Option<Trace>,
}

/// A place from which a function is called.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub call: String,
    pub place: Place,
    pub calls: u64,
    pub time: u64,
    pub bytes: u64,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Place {
    ReturnAddress(Frame),
    /// As in "solver.py:42".
    Line(String),
    Unknown,
}

/// What has been sent to one peer.
#[derive(Clone, Serialize, Deserialize)]
pub struct Traffic {
    pub peer: u32,
    pub messages: u64,
    pub bytes: u64,
    /// The BTL, if the PML uses any.
    pub transport: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
    /// Whether it still went on when the record was made.
    pub is_open: bool,
    pub doing: Doing,
}

/// Sites go by their numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doing {
    Computing {
        after: u32,
        before: Option<u32>,
    },
    /// In a call that needs no other rank, such as a write to a file.
    Alone {
        site: u32,
    },
    /// In a call that some rank of that group may hold up.
    Together {
        site: u32,
        group: u32,
    },
}

/// Evenly spaced ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Run {
    pub first: u32,
    pub step: u32,
    pub len: u32,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Trace {
    /// Each call's site, start and end.
    pub calls: Vec<(u32, u64, u64)>,
    pub sends: Vec<Endpoint>,
    pub receives: Vec<Endpoint>,
    /// Whether it has reached its bound.
    pub is_cut: bool,
}

/// One end of a message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Endpoint {
    pub peer: u32,
    pub tag: i32,
    /// Among those with that peer and tag, in the order of their starts.
    pub number: u64,
    /// Within the call that starts a send, or completes a receive.
    pub time: u64,
}

impl Record {
    /// A reader never sees half of it.
    pub fn save(&self, folder: &Path) -> io::Result<()> {
        let path = Self::folder_in(folder).join(self.rank.to_string());
        let bytes = postcard::to_extend(self, vec![VERSION]).map_err(|why| why.to_string());
        fs::write(path.with_extension("new"), bytes.map_err(io::Error::other)?)?;
        fs::rename(path.with_extension("new"), path)
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        let bytes = fs::read(path)?;
        let record = bytes.strip_prefix(&[VERSION]).and_then(|it| postcard::from_bytes(it).ok());
        record.ok_or_else(|| io::Error::other("it is no record of this release of Tutti"))
    }

    /// Where the ranks' records are.
    pub fn folder_in(folder: &Path) -> PathBuf {
        folder.join("ranks")
    }

    /// Makes that, and shows that it can be written. The error is in words for the user.
    pub fn prepare(folder: &Path) -> Result<(), String> {
        let trial = Self::folder_in(folder).join(format!("{:x}.new", crate::random_word()));
        fs::create_dir_all(Self::folder_in(folder))
            .and_then(|()| fs::write(&trial, [VERSION]))
            .and_then(|()| fs::remove_file(&trial))
            .map_err(|why| {
                let cure = "name another with --profile=FOLDER, or in mpi_profile";
                format!("cannot write the profile to {}: {why}; {cure}", folder.display())
            })
    }
}

impl Run {
    pub fn of(rank: u32) -> Self {
        Self { first: rank, step: 1, len: 1 }
    }

    /// As few as hold those ranks.
    pub fn holding(ranks: impl IntoIterator<Item = u32>) -> Vec<Self> {
        let (mut ranks, mut runs) = (Vec::from_iter(ranks), Vec::<Self>::new());
        ranks.sort_unstable();
        ranks.dedup();
        for rank in ranks {
            match runs.last_mut() {
                Some(run) if run.len == 1 => (run.step, run.len) = (rank - run.first, 2),
                Some(run) if rank - run.first == run.len * run.step => run.len += 1,
                _ => runs.push(Self::of(rank)),
            }
        }
        runs
    }

    pub fn ranks(self) -> impl Iterator<Item = u32> {
        (0..self.len).map(move |index| self.first + index * self.step)
    }

    pub fn has(self, rank: u32) -> bool {
        let is_member = |it: u32| it.is_multiple_of(self.step) && it / self.step < self.len;
        rank.checked_sub(self.first).is_some_and(is_member)
    }
}

/// One tick in each span of two to this power of nanoseconds. Its place there is irregular, so that no
/// loop keeps step with it, and the ticks of each power are among those of the power below.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ticks(u32);

impl Default for Ticks {
    fn default() -> Self {
        Self(14)
    }
}

impl Ticks {
    /// The densest of which `time` has at most `most`.
    pub fn at_most(most: u64, time: u64) -> Self {
        Self((time / most).next_power_of_two().ilog2()).max(Self::default())
    }

    pub fn period(self) -> u64 {
        1 << self.0
    }

    /// The first that is later than `time`.
    pub fn after(self, time: u64) -> u64 {
        let this = self.in_span(time >> self.0);
        if this > time { this } else { self.in_span((time >> self.0) + 1) }
    }

    fn in_span(self, span: u64) -> u64 {
        let half = |span: u64, power: u32| {
            let word = (span ^ u64::from(power) << 58).wrapping_mul(0x9e37_79b9_7f4a_7c15);
            2 * span + ((word ^ word >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 63)
        };
        (1..=self.0).rev().fold(span, half)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(count: usize, ticks: Ticks) -> Vec<u64> {
        std::iter::successors(Some(1 << 60), |&it| Some(ticks.after(it)))
            .skip(1)
            .take(count)
            .collect()
    }

    #[test]
    fn sparser_ticks_are_among_the_denser_and_no_loop_keeps_step_with_them() {
        let (dense, sparse) = (first(8000, Ticks(17)), first(2000, Ticks(19)));
        assert!(sparse.iter().all(|tick| dense.binary_search(tick).is_ok()));
        for period in [1000, 1 << 15, 1 << 19, 1 << 20, 3 << 19] {
            let early = sparse.iter().filter(|&tick| tick % period < period / 4).count();
            assert!((440..560).contains(&early), "{early} at {period}");
        }
    }

    #[test]
    fn runs_hold_just_their_ranks() {
        for ranks in [vec![], vec![7], vec![0, 4, 8, 12], vec![1, 2, 3, 9, 20, 31, 32]] {
            let runs = Run::holding(ranks.iter().rev().copied());
            assert!(runs.iter().flat_map(|run| run.ranks()).eq(ranks.iter().copied()));
            assert!((0..40).all(|it| runs.iter().any(|run| run.has(it)) == ranks.contains(&it)));
        }
    }
}
