//! This rank's figures. Times are in cycles until a record is made.

use super::arguments::{Arguments, Resolved};
use super::caller::{Caller, Key};
use super::clock::{self, Clock, cycles};
use super::timeline::Timeline;
use super::trace::Tracer;
use super::{Function, Requests, Role, recorder};
use crate::request::Request;
use crate::{Engine, Handle};
use parking_lot::MappedMutexGuard;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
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
    pub callers: FxHashMap<Key, Caller>,
    /// Its totals are in cycles, and it lacks what the other fields have.
    record: Record,
    traffic: FxHashMap<u32, Traffic>,
    /// What each request was last made for.
    operations: Operations,
    timeline: Timeline,
    tracer: Option<Tracer>,
    /// Since when the profile has been on, and how long the thread had then waited for a core.
    on_since: Option<(u64, u64)>,
    /// The site of the last call to return, and when it did.
    last_return: (u32, u64),
    /// Whether the timeline's last interval ends with that call.
    has_kept_last: bool,
    /// When that call began, or the loop of polls that it is in.
    loop_start: u64,
    /// The latest call to begin, until some call returns.
    current: Option<(u32, u64, Arguments)>,
    current_requests: Vec<u32>,
}

/// By the places of their requests.
#[derive(Default)]
struct Operations(Vec<Arguments>);

impl Operations {
    fn get(&self, request: u32) -> Option<&Arguments> {
        self.0.get(Handle::<Request>::new(request).place()?)
    }

    #[inline(always)]
    fn insert(&mut self, request: u32, arguments: &Arguments) -> Option<()> {
        let place = Handle::<Request>::new(request).place()?;
        if place >= self.0.len() {
            self.0.resize(place + 1, Arguments::NONE);
        }
        self.0.get_mut(place).map(|known| *known = *arguments)
    }
}

/// The ranks that could hold a call up. `None` if it needs none.
type Needs = Option<Vec<Run>>;

fn needs_of(operations: &[Arguments]) -> Needs {
    Engine::with(|mpi| {
        let mut ranks = Vec::new();
        let alone = operations.iter().filter(|it| it.add_needs(mpi, &mut ranks)).count();
        (alone == 0 || !ranks.is_empty()).then(|| Run::holding(ranks))
    })
}

/// Runs `body`, which is a call from `site`.
#[inline(always)]
pub fn record(
    mut locked: MappedMutexGuard<'static, Recorder>,
    (function, site): (&Function, u32),
    arguments: &Arguments,
    requests: &Requests<'_>,
    body: &mut dyn FnMut() -> i32,
) -> i32 {
    let (role, count) = (function.role, if requests.are_made { 0 } else { requests.count });
    let mut given = SmallVec::<[u32; 16]>::new();
    (0..count).for_each(|index| given.push((requests.get)(index).number()));
    // A probe has a source, but receives nothing.
    let is_traced = locked.tracer.is_some() && !function.name.ends_with("robe");
    let (start, is_looping) = locked.begin(site, role, arguments, &given);
    drop(locked);
    // These leave no object to ask afterwards.
    let is_last_use = matches!(role, Role::Release | Role::Finalize);
    let early_needs = is_last_use.then(|| Box::new(needs_of(&[*arguments])));
    let code = body();
    let end = cycles();

    let is_done = code == 0 && role != Role::Preparation;
    let has_data = arguments.data.is_some() || arguments.from.is_some() && is_traced;
    let mut operation = Resolved::default();
    if is_done && has_data {
        arguments.resolve_into(&mut operation);
    }
    let made = (code == 0 && requests.are_made).then(|| (requests.get)(0).number());
    let Some(mut locked) = recorder() else { return code };
    let (span, is_due) = locked.end(site, (start, end), is_looping);
    made.map(|request| locked.operations.insert(request, arguments));
    let new_peer = (is_done && has_data)
        .then(|| locked.note_start(site, &operation, made, (start, end)))
        .flatten();
    if is_due || !given.is_empty() && (role == Role::Start || locked.tracer.is_some()) {
        let is_complete = |index| role == Role::Wait || (requests.get)(index) == Handle::NULL;
        let call = Ended { site, role, span, early_needs, is_due, is_done };
        call.note_the_rest(locked, arguments, &given, &is_complete);
    } else {
        drop(locked);
    }
    new_peer.and_then(name_transport);
    code
}

struct Ended {
    site: u32,
    role: Role,
    span: (u64, u64),
    early_needs: Option<Box<Needs>>,
    /// Whether it may hold a tick.
    is_due: bool,
    is_done: bool,
}

impl Ended {
    #[inline(never)]
    fn note_the_rest(
        self,
        mut locked: MappedMutexGuard<'static, Recorder>,
        arguments: &Arguments,
        given: &[u32],
        is_complete: &dyn Fn(usize) -> bool,
    ) -> Option<()> {
        let end = locked.timeline.clock.time_at(self.span.1);
        if let Some(tracer) =
            locked.tracer.as_mut().filter(|_| self.is_done && self.role != Role::Start)
        {
            let completed = given.iter().enumerate().filter(|&(index, _)| is_complete(index));
            completed.for_each(|(_, &request)| tracer.note_completion(request, end));
        }
        let known = given.iter().filter_map(|it| Some((*it, *locked.operations.get(*it)?)));
        let known: SmallVec<[_; 8]> = known.collect();
        drop(locked);
        for (request, operation) in
            known.iter().filter(|_| self.is_done && self.role == Role::Start)
        {
            let mut resolved = Resolved::default();
            operation.resolve_into(&mut resolved);
            let new_peer = recorder()?.note_start(self.site, &resolved, Some(*request), self.span);
            new_peer.and_then(name_transport);
        }
        if self.is_due {
            let operations = Vec::from_iter(known.iter().map(|it| it.1).chain([*arguments]));
            let needs = self.early_needs.map_or_else(|| needs_of(&operations), |needs| *needs);
            let mut locked = recorder()?;
            let doing = locked.doing(self.site, needs);
            locked.has_kept_last = locked.timeline.note(self.span, doing);
        }
        Some(())
    }
}

#[cold]
fn name_transport(peer: u32) -> Option<()> {
    let name = Engine::with(|mpi| mpi.runtime.get()?.transport_to(Peer(peer)));
    recorder()?.traffic.get_mut(&peer).map(|traffic| traffic.transport = name)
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
        let (callers, traffic, operations, current_requests) = Default::default();
        let mut recorder = Self {
            folder: folder.into(),
            callers,
            record,
            traffic,
            operations,
            timeline: Timeline::new(clock, now, job.size),
            tracer: params
                .mpi_trace
                .then(|| Tracer::new(params.mpi_trace_events / job.size as usize)),
            on_since: Some((now, time_without_a_core())),
            last_return: (0, now),
            has_kept_last: false,
            loop_start: now,
            current: None,
            current_requests,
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
    fn begin(
        &mut self,
        site: u32,
        role: Role,
        arguments: &Arguments,
        requests: &[u32],
    ) -> (u64, bool) {
        self.current_requests.clear();
        self.current_requests.extend_from_slice(requests);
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
        self.current = Some((site, start, *arguments));
        (start, is_looping)
    }

    /// Returns the part of the call that no other thread's covers, and whether that may hold a tick.
    #[inline(always)]
    fn end(&mut self, site: u32, (start, end): (u64, u64), is_looping: bool) -> ((u64, u64), bool) {
        let figures = &mut self.record.sites[site as usize];
        figures.calls += 1;
        figures.time += end.saturating_sub(start);
        let span = (start.max(self.last_return.1), end.max(self.last_return.1));
        self.record.time_in_mpi += span.1.saturating_sub(span.0);
        (self.last_return, self.current) = ((site, span.1), None);
        if let Some(tracer) = &mut self.tracer {
            let times = [start, end].map(|it| self.timeline.clock.time_at(it));
            tracer.note_call(site, times.into(), is_looping);
        }
        self.has_kept_last &= is_looping;
        if self.has_kept_last {
            self.timeline.extend(end);
        }
        (span, end >= self.timeline.next_tick && !self.has_kept_last)
    }

    /// Returns the operation's peer if that is a new one.
    #[inline(always)]
    fn note_start(
        &mut self,
        site: u32,
        operation: &Resolved,
        request: Option<u32>,
        span: (u64, u64),
    ) -> Option<u32> {
        self.record.sites[site as usize].bytes += operation.bytes;
        if let Some(tracer) = &mut self.tracer {
            let times = [span.0, span.1].map(|it| self.timeline.clock.time_at(it));
            tracer.note_start(*operation, request, times.into());
        }
        let peer = operation.to.map(|(peer, _)| peer).filter(|&peer| peer < self.record.size)?;
        self.record.sizes[(u64::BITS - operation.bytes.leading_zeros()) as usize] += 1;
        let traffic = self.traffic.entry(peer).or_insert(Traffic {
            peer,
            messages: 0,
            bytes: 0,
            transport: None,
        });
        traffic.messages += 1;
        traffic.bytes += operation.bytes;
        (traffic.messages == 1).then_some(peer)
    }

    fn doing(&mut self, site: u32, needs: Needs) -> Doing {
        needs.map_or(Doing::Alone { site }, |runs| Doing::Together {
            site,
            group: self.timeline.group_of(runs),
        })
    }

    /// What the call in progress stands for, if it has lasted for so many nanoseconds.
    fn operations_after(&self, time: u64) -> Option<(u64, Vec<Arguments>)> {
        let (_, start, arguments) = self.current?;
        let known = self.current_requests.iter().filter_map(|it| self.operations.get(*it).copied());
        let is_long = self.timeline.clock.duration_of(cycles().saturating_sub(start)) >= time;
        is_long.then(|| (start, known.chain([arguments]).collect()))
    }

    /// `needs` are those of a long call, with its start.
    fn make_record(&mut self, needs: Option<(u64, Needs)>) -> Record {
        let (mut record, now) = (self.record.clone(), cycles());
        let open = self.on_since.map(|(since, delay)| {
            record.time += now - since;
            record.time_without_a_core += time_without_a_core().saturating_sub(delay);
            let Some((site, start, _)) = self.current else {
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
        record.traffic = self.traffic.values().cloned().collect();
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
