//! The job as the launcher has settled it, and one host's part of it.

use crate::Error;
use crate::options::Program;
use crate::placement::{self, Bound, Claim, Cpus, Layout, Policy};
use crate::settings::Settings;
use crate::streams::Streams;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::iter::repeat_n;
use std::time::Duration;

/// The ranks that this process starts.
pub struct Plan {
    /// Each has all its exports, the job's first.
    pub programs: Vec<Program>,
    pub ranks: Vec<Seat>,
    /// Set if there is but one, whose keeper this process is.
    pub part: Option<Part>,
    /// How many ranks could usefully run.
    pub universe: usize,
    /// The library folder, which goes in front of each rank's `LD_LIBRARY_PATH`.
    pub libraries: OsString,
    /// The variable that carries the parameters.
    pub handover: (String, String),
    pub streams: Streams,
    pub timeout: Option<Duration>,
    /// Shared memory that the ranks are to use, instead of their own.
    pub memory: Option<std::os::fd::OwnedFd>,
    /// Shows other jobs, for as long as it lives, which CPUs the ranks are bound to.
    pub _claim: Option<Claim>,
}

/// What a rank runs, and where.
pub struct Seat {
    pub program: usize,
    /// `None` leaves it unbound.
    pub cpus: Option<Cpus>,
}

/// One rank's place in a job that spans hosts.
#[derive(Clone, Copy)]
pub struct Part {
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    pub local_size: usize,
}

/// The job, as far as it can be settled without a look at the hosts.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    /// Each has its number of ranks.
    pub programs: Vec<Program>,
    pub layout: Layout,
    pub policy: Policy,
    pub reports_bindings: bool,
    pub universe: usize,
    pub libraries: OsString,
    pub settings: Settings,
    pub streams: Streams,
}

impl Orders {
    /// The plan for one rank on this machine, or else for all of them.
    pub fn into_plan(self, part: Option<Part>) -> Result<Plan, Error> {
        let host = part.and_then(|part| self.layout.hosts().nth(part.rank)).unwrap_or(0);
        let reports = self.reports_bindings && part.is_none_or(|part| part.local_rank == 0);
        let Bound { cpus: mut bindings, claim } =
            placement::bind_host(&self.policy, &self.layout, host, reports)?;
        if let Some(part) = part {
            bindings = vec![bindings.swap_remove(part.local_rank)];
        }
        let first = part.map_or(0, |part| part.rank);
        let programs = self.programs.iter().enumerate();
        let programs = programs.flat_map(|(index, each)| repeat_n(index, each.ranks.unwrap_or(0)));
        let seats = programs.skip(first).zip(bindings);
        let ranks: Vec<_> = seats.map(|(program, cpus)| Seat { program, cpus }).collect();
        let mut folders =
            ranks.iter().filter_map(|seat| self.programs[seat.program].folder.as_ref());
        if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
            return Err(format!("--wdir {}: there is no such folder", folder.display()).into());
        }
        let Self { mut programs, universe, libraries, settings, streams, .. } = self;
        let settings = settings.on_this_host(&tutti_catalog::prefix_of_tool()?)?;
        settings.add_exports(&mut programs);
        settings.notices.iter().for_each(|notice| crate::say(notice));
        Ok(Plan {
            programs,
            ranks,
            part,
            universe,
            libraries,
            handover: settings.handover,
            streams,
            timeout: None,
            memory: None,
            _claim: claim,
        })
    }
}

impl Plan {
    /// Where one of [`Self::ranks`] is in the job.
    pub fn part(&self, index: usize) -> Part {
        let size = self.ranks.len();
        self.part.unwrap_or(Part { rank: index, size, local_rank: index, local_size: size })
    }
}
