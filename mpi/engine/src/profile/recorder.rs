//! This rank's figures. Times are in cycles until a record is made.

use super::arguments::{Arguments, Sent};
use super::caller::{Caller, Key};
use super::clock::{self, Clock, cycles};
use super::recent::RecentMap;
use super::timeline::Timeline;
use super::trace::Tracer;
use super::{Role, recorder};
use crate::request::Request;
use crate::{Engine, Handle};
use std::path::{Path, PathBuf};
use tutti_abi::Peer;
use tutti_core::Runtime;
use tutti_launch_protocol::profile::{Doing, Place, Record, Run, Site, Traffic};

/// Polls count as one wait if they are fewer cycles apart than this, or than this part of the wait so
/// far, which an interrupt may take.
const GAP_IN_A_LOOP: u64 = 4000;
const PART_OF_A_LOOP: u64 = 8;

pub struct Recorder {
    pub folder: PathBuf,
    pub callers: RecentMap<Key, Caller>,
    /// Its totals are in cycles, and it lacks what the other fields have.
    record: Record,
    /// The place of each peer in the record.
    traffic_of: RecentMap<u32, u32>,
    /// So many of the record's peers have had their transports looked up.
    named_peers: usize,
    /// What each request was last made for.
    pub operations: Operations,
    pub timeline: Timeline,
    pub tracer: Option<Tracer>,
    /// Since when the profile has been on, and how long the thread had then waited for a core.
    on_since: Option<(u64, u64)>,
    /// The site of the last call to return, and when it did.
    last_return: (u32, u64),
    /// Whether the timeline's last interval ends with that call.
    pub has_kept_last: bool,
    /// When that call began, or the loop of polls that it is in.
    loop_start: u64,
    /// The latest call to begin, until some call returns.
    current: Option<(u32, u64)>,
    pub current_arguments: Arguments,
    pub current_requests: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Operation {
    pub arguments: Arguments,
    /// By each start of a persistent request. The program may have freed the type by then.
    pub sent: Option<Sent>,
}

/// By the places of their requests.
#[derive(Default)]
pub struct Operations(Vec<Operation>);

impl Operations {
    #[inline(always)]
    pub fn get(&self, request: u32) -> Option<&Operation> {
        self.0.get(Handle::<Request>::new(request).place()?)
    }

    #[inline(always)]
    pub fn entry(&mut self, request: u32) -> Option<&mut Operation> {
        let place = Handle::<Request>::new(request).place()?;
        if place >= self.0.len() {
            self.0.resize(place + 1, Operation { arguments: Arguments::NONE, sent: None });
        }
        self.0.get_mut(place)
    }
}

/// The ranks that could hold a call up. `None` if it needs none.
pub type Needs = Option<Vec<Run>>;

pub fn needs_of(operations: &[Arguments]) -> Needs {
    Engine::with(|mpi| {
        let mut ranks = Vec::new();
        let alone = operations.iter().filter(|it| it.add_needs(mpi, &mut ranks)).count();
        (alone == 0 || !ranks.is_empty()).then(|| Run::holding(ranks))
    })
}

/// For the peers that are new in the record.
pub fn name_transports() -> Option<()> {
    loop {
        let mut locked = recorder()?;
        let place = locked.named_peers;
        let peer = locked.record.traffic.get(place)?.peer;
        locked.named_peers += 1;
        drop(locked);
        let name = Engine::with(|mpi| mpi.runtime.get()?.transport_to(Peer(peer)));
        recorder()?.record.traffic[place].transport = name;
    }
}

impl Recorder {
    pub fn new(runtime: &Runtime, folder: &Path) -> Self {
        let (job, params) = (runtime.job(), runtime.params());
        let offset = if job.hosts > 1 { clock::offset_to_time_of_day() } else { 0 };
        let (clock, now) = (Clock::new(offset), cycles());
        let adapters = std::fs::read_dir("/sys/class/infiniband");
        let record = Record {
            job: runtime.identity(Peer(0)),
            rank: job.rank,
            size: job.size,
            host: runtime.host_name().into(),
            command: std::env::args_os().map(|word| word.to_string_lossy().into()).collect(),
            has_adapter: adapters.is_ok_and(|mut all| all.next().is_some()),
            sizes: vec![0; u64::BITS as usize + 1],
            ..Record::default()
        };
        let mut recorder = Self {
            folder: folder.into(),
            callers: RecentMap::new(),
            record,
            traffic_of: RecentMap::new(),
            named_peers: 0,
            operations: Operations::default(),
            timeline: Timeline::new(clock, now, job.size),
            tracer: params
                .mpi_trace
                .then(|| Tracer::new(params.mpi_trace_events / job.size as usize)),
            on_since: Some((now, time_without_a_core())),
            last_return: (0, now),
            has_kept_last: false,
            loop_start: now,
            current: None,
            current_arguments: Arguments::NONE,
            current_requests: Vec::new(),
        };
        recorder.add_site("the start", Place::Unknown);
        recorder
    }

    pub fn restart_clock(&mut self, offset_and_error: Option<(u64, u64)>) {
        if let Some(measured) = offset_and_error {
            (self.timeline.clock.offset, self.record.clock_error) = measured;
        }
        if self.record.sites.len() == 1 {
            self.on_since = None;
            self.switch(true);
        }
    }

    pub fn add_site(&mut self, call: &str, place: Place) -> u32 {
        self.record.sites.push(Site { call: call.into(), place, calls: 0, time: 0, bytes: 0 });
        self.record.sites.len() as u32 - 1
    }

    /// An exit amid a call leaves that call open.
    pub fn finish(&mut self) {
        if self.current.is_none() {
            self.switch(false);
        }
    }

    pub fn switch(&mut self, is_on: bool) {
        let (now, delay) = (cycles(), time_without_a_core());
        match (self.on_since, is_on) {
            (None, true) => (self.on_since, self.last_return.1) = (Some((now, delay)), now),
            (Some(since), false) => {
                let (after, start) = self.last_return;
                self.timeline.note((start, now), Doing::Computing { after, before: None });
                self.record.time += now - since.0;
                self.record.time_without_a_core += delay.saturating_sub(since.1);
                (self.on_since, self.has_kept_last) = (None, false);
            }
            _ => {}
        }
    }

    /// Returns when the call counts as having begun, and whether it goes on with a loop of polls.
    #[inline(always)]
    pub fn begin(&mut self, site: u32, role: Role) -> (u64, bool) {
        let (now, (after, since)) = (cycles(), self.last_return);
        let longest_gap =
            || GAP_IN_A_LOOP.max(since.saturating_sub(self.loop_start) / PART_OF_A_LOOP);
        let is_looping =
            role == Role::Poll && after == site && now.wrapping_sub(since) < longest_gap();
        self.loop_start = if is_looping { self.loop_start } else { now };
        if now >= self.timeline.next_tick && !is_looping && self.current.is_none() {
            self.timeline.note((since, now), Doing::Computing { after, before: Some(site) });
        }
        let start = if is_looping { since } else { now };
        self.current = Some((site, start));
        (start, is_looping)
    }

    /// Returns the part of the call that no other thread's covers, and whether that may hold a tick.
    #[inline(always)]
    pub fn end(
        &mut self,
        site: u32,
        (start, end): (u64, u64),
        is_looping: bool,
    ) -> ((u64, u64), bool) {
        let figures = &mut self.record.sites[site as usize];
        figures.calls += 1;
        figures.time += end.saturating_sub(start);
        let span = (start.max(self.last_return.1), end.max(self.last_return.1));
        self.record.time_in_mpi += span.1.saturating_sub(span.0);
        (self.last_return, self.current) = ((site, span.1), None);
        self.has_kept_last &= is_looping;
        if self.has_kept_last {
            self.timeline.extend(end);
        }
        (span, end >= self.timeline.next_tick && !self.has_kept_last)
    }

    #[inline(always)]
    pub fn count(&mut self, site: u32, sent: Option<Sent>) {
        let Some((bytes, peer)) = sent else { return };
        self.record.sites[site as usize].bytes += bytes;
        let Some(peer) = peer.filter(|&peer| peer < self.record.size) else { return };
        self.record.sizes[(u64::BITS - bytes.leading_zeros()) as usize] += 1;
        let place = self.traffic_of.get(peer).unwrap_or_else(|| self.add_peer(peer));
        let traffic = &mut self.record.traffic[place as usize];
        traffic.messages += 1;
        traffic.bytes += bytes;
    }

    #[inline(always)]
    pub fn has_new_peers(&self) -> bool {
        self.named_peers < self.record.traffic.len()
    }

    #[cold]
    fn add_peer(&mut self, peer: u32) -> u32 {
        let place = self.record.traffic.len() as u32;
        self.record.traffic.push(Traffic { peer, messages: 0, bytes: 0, transport: None });
        self.traffic_of.insert(peer, place);
        place
    }

    pub fn doing(&mut self, site: u32, needs: Needs) -> Doing {
        needs.map_or(Doing::Alone { site }, |runs| Doing::Together {
            site,
            group: self.timeline.group_of(runs),
        })
    }

    /// What the call in progress stands for, if it has lasted for so many nanoseconds.
    fn operations_after(&self, time: u64) -> Option<(u64, Vec<Arguments>)> {
        let (_, start) = self.current?;
        let known =
            self.current_requests.iter().filter_map(|it| Some(self.operations.get(*it)?.arguments));
        let is_long = self.timeline.clock.duration_of(cycles().saturating_sub(start)) >= time;
        is_long.then(|| (start, known.chain([self.current_arguments]).collect()))
    }

    /// `needs` are those of a long call, with its start.
    fn make_record(&mut self, needs: Option<(u64, Needs)>) -> Record {
        let (mut record, now) = (self.record.clone(), cycles());
        let open = self.on_since.map(|(since, delay)| {
            record.time += now - since;
            record.time_without_a_core += time_without_a_core().saturating_sub(delay);
            let Some((site, start)) = self.current else {
                let (after, start) = self.last_return;
                return self
                    .timeline
                    .interval((start, now), Doing::Computing { after, before: None });
            };
            record.sites[site as usize].calls += 1;
            record.sites[site as usize].time += now.saturating_sub(start);
            record.time_in_mpi += now.saturating_sub(start);
            let needs = needs.filter(|it| it.0 == start).map_or(Some(Vec::new()), |it| it.1);
            let doing = self.doing(site, needs);
            self.timeline.interval((start, now), doing)
        });
        self.timeline.fill_in(&mut record, open);
        let totals = [&mut record.time, &mut record.time_in_mpi];
        for time in record.sites.iter_mut().map(|site| &mut site.time).chain(totals) {
            *time = self.timeline.clock.duration_of(*time);
        }
        record.trace = self.tracer.as_ref().map(|tracer| tracer.trace.clone());
        record
    }
}

/// All that is known so far. The engine is asked only about a call that has lasted `long` nanoseconds, so
/// that a thread that is busy in it keeps its lock.
pub fn snapshot(long: u64) -> Option<(PathBuf, Record)> {
    let operations = recorder()?.operations_after(long);
    let needs = operations.map(|(start, operations)| (start, needs_of(&operations)));
    let mut locked = recorder()?;
    Some((locked.folder.clone(), locked.make_record(needs)))
}

/// Nanoseconds for which the main thread has been ready to run, and has not run.
fn time_without_a_core() -> u64 {
    let figures = std::fs::read_to_string("/proc/self/schedstat").unwrap_or_default();
    figures.split_whitespace().nth(1).and_then(|it| it.parse().ok()).unwrap_or(0)
}
