//! The job as the launcher has settled it, and one host's part of it.

use crate::Error;
use crate::options::Program;
use crate::placement::{self, Bound, Claim, Cpus, Layout, Policy};
use crate::settings::Settings;
use crate::streams::{Reader, Streams};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::iter::repeat_n;
use std::path::PathBuf;

/// The ranks that one host's agent starts.
#[derive(Default)]
pub struct Plan {
    /// Each has all its exports, the job's first.
    pub programs: Vec<Program>,
    /// In rank order.
    pub ranks: Vec<RankOrders>,
    /// Tells the job from others.
    pub job: u32,
    /// The job's ranks and hosts.
    pub size: usize,
    pub hosts: usize,
    /// Where each rank is, as `PMI_process_mapping` gives it.
    pub mapping: String,
    /// How many ranks could usefully run.
    pub universe: usize,
    /// Whether the supervisor is another process.
    pub is_remote: bool,
    /// The library folder, which goes in front of each rank's `LD_LIBRARY_PATH`.
    pub libraries: OsString,
    /// The variable that carries the parameters.
    pub handover: (String, String),
    pub streams: Streams,
    pub is_line_buffered: bool,
    /// The folder in which profiled ranks leave their records.
    pub profile: Option<PathBuf>,
    /// Whether the machine is made up, so that ranks are told their CPUs and not bound.
    pub is_made_up: bool,
    /// Shared memory that the ranks are to use, instead of their own.
    pub memory: Option<std::os::fd::OwnedFd>,
    /// Shows other jobs, for as long as it lives, which CPUs the ranks are bound to.
    pub _claim: Option<Claim>,
}

/// What a rank runs, and where.
pub struct RankOrders {
    pub rank: usize,
    pub program: usize,
    /// `None` leaves it unbound.
    pub cpus: Option<Cpus>,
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
    pub settings: Settings,
    pub job: u32,
    pub is_line_buffered: bool,
    pub streams: Streams,
    pub profile: Option<PathBuf>,
}

impl Orders {
    /// The plan for this machine, which is `host` of the layout.
    pub fn into_plan(self, host: usize) -> Result<Plan, Error> {
        let Bound { cpus, is_made_up, claim } =
            placement::bind_host(&self.policy, &self.layout, host, self.reports_bindings)?;
        let programs = self.programs.iter().enumerate();
        let programs = programs.flat_map(|(index, each)| repeat_n(index, each.ranks.unwrap_or(0)));
        let here = self.layout.hosts().zip(programs.enumerate()).filter(|&(at, _)| at == host);
        let local_ranks =
            here.zip(cpus).map(|((_, (rank, program)), cpus)| RankOrders { rank, program, cpus });
        let ranks: Vec<_> = local_ranks.collect();
        let mut folders = ranks.iter().filter_map(|it| self.programs[it.program].folder.as_ref());
        if let Some(folder) = folders.find(|folder| !folder.is_dir()) {
            return Err(format!("--wdir {}: there is no such folder", folder.display()).into());
        }
        let Self {
            mut programs,
            layout,
            universe,
            settings,
            streams,
            job,
            is_line_buffered,
            profile,
            ..
        } = self;
        let prefix = tutti_catalog::prefix_of_tool()?;
        let settings = settings.on_this_host(&prefix)?;
        settings.add_exports(&mut programs);
        settings.notices.iter().for_each(|notice| crate::say(notice));
        Ok(Plan {
            programs,
            ranks,
            job,
            size: layout.size(),
            hosts: layout.counts.len(),
            mapping: layout.process_mapping(),
            universe,
            is_remote: false,
            libraries: prefix.join("lib").into(),
            handover: settings.handover,
            streams,
            is_line_buffered,
            profile,
            is_made_up,
            memory: None,
            _claim: claim,
        })
    }
}

impl Plan {
    /// A rank's place in [`Self::ranks`].
    pub fn local_rank_of(&self, rank: u32) -> Option<usize> {
        self.ranks.binary_search_by_key(&(rank as usize), |it| it.rank).ok()
    }

    /// Otherwise the one reader shares the launcher's own standard input.
    pub fn has_input_forwarded(&self) -> bool {
        self.is_remote || self.streams.reader == Reader::All
    }
}
