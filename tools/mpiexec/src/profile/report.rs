//! The figures of `report.json`, from which the page and the summary are made too.

use super::advice;
use super::blame::{Blame, Parties};
use super::job::Job;
use crate::diagnosis::spell;
use serde::Serialize;
use std::collections::BTreeMap;
use tutti_launch_protocol::profile::Doing;

/// The matrix has no more rows than this.
const MOST_ROWS: u32 = 256;
/// Waits are listed if they are this part of all ranks' time.
const LEAST_SHARE: f64 = 0.01;

#[derive(Serialize)]
pub struct Report {
    format: u32,
    pub command: Vec<String>,
    pub size: u32,
    /// Whether each rank's figures reach to its end.
    pub is_complete: bool,
    pub is_trace_cut: bool,
    /// Of the rank that ran longest. Other times are summed over the ranks, unless they say otherwise.
    pub seconds: f64,
    pub share_in_mpi: f64,
    pub share_waiting: f64,
    /// The dearest first, as are the sites.
    pub findings: Vec<Finding>,
    pub advice: Vec<String>,
    pub sites: Vec<Site>,
    pub ranks: Vec<Rank>,
    pub sizes: Vec<Size>,
    matrix: Matrix,
}

#[derive(Serialize)]
pub struct Finding {
    pub text: String,
    pub waiting_ranks: Vec<u32>,
    pub call: String,
    place: Option<String>,
    pub late_ranks: Vec<u32>,
    /// The sites between which they computed, or the one site of a call that needs no other rank.
    pub late_at: Vec<String>,
    pub is_in_a_call: bool,
    /// The mean of the waiting ranks.
    seconds: f64,
    /// Of all ranks' time.
    pub share: f64,
}

#[derive(Serialize)]
pub struct Site {
    pub call: String,
    pub place: Option<String>,
    pub calls: u64,
    pub bytes: u64,
    pub seconds: f64,
    pub seconds_waiting: f64,
}

#[derive(Serialize)]
pub struct Rank {
    pub rank: u32,
    host: String,
    pub seconds: f64,
    pub seconds_in_mpi: f64,
    seconds_waiting: f64,
    /// For which others have waited for this one.
    seconds_awaited: f64,
    pub seconds_without_a_core: f64,
}

#[derive(Serialize)]
pub struct Size {
    pub most_bytes: u64,
    pub messages: u64,
}

#[derive(Serialize)]
struct Matrix {
    ranks_per_row: u32,
    /// The sender's row, the receiver's, messages and bytes.
    cells: Vec<[u64; 4]>,
}

fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

/// As in "41 s", "2.3 s" and "12 ms".
pub fn duration(seconds: f64) -> String {
    match seconds {
        9.95.. => format!("{seconds:.0} s"),
        0.9995.. => format!("{seconds:.1} s"),
        0.00995.. => format!("{:.0} ms", seconds * 1e3),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

/// [`spell`], cut short for one line.
pub fn some_ranks(ranks: &[u32]) -> String {
    let all = spell(ranks);
    let end = all.match_indices(',').nth(4).map(|(at, _)| at);
    end.map_or(all.clone(), |end| {
        format!("{} ranks ({},...)", ranks.len(), &all["ranks ".len()..end])
    })
}

impl Report {
    pub fn of(job: &Job) -> Self {
        let (blame, records) = (Blame::of(&job.records, &job.groups), &job.records);
        let (ranks, sites) = (ranks_of(job, &blame), sites_of(job, &blame));
        let total = ranks.iter().map(|rank| rank.seconds).sum::<f64>().max(1e-9);
        let finding =
            |(&key, parties)| Finding::new(job, key, parties, seconds(blame.period), total);
        let mut findings: Vec<_> = blame.waits.iter().map(finding).collect();
        findings.retain(|finding| finding.share >= LEAST_SHARE);
        findings.sort_by(|a, b| b.share.total_cmp(&a.share));
        let size_of =
            |(bits, &messages)| Size { most_bytes: ((1_u128 << bits) - 1) as u64, messages };
        let mut report = Self {
            format: 1,
            command: job.command.clone(),
            size: job.size,
            is_complete: job.is_complete(),
            is_trace_cut: records.iter().any(|it| it.trace.as_ref().is_some_and(|it| it.is_cut)),
            seconds: ranks.iter().map(|rank| rank.seconds).fold(0.0, f64::max),
            share_in_mpi: ranks.iter().map(|rank| rank.seconds_in_mpi).sum::<f64>() / total,
            share_waiting: ranks.iter().map(|rank| rank.seconds_waiting).sum::<f64>() / total,
            findings,
            advice: Vec::new(),
            sites,
            ranks,
            sizes: job
                .sizes
                .iter()
                .enumerate()
                .map(size_of)
                .filter(|size| size.messages > 0)
                .collect(),
            matrix: matrix_of(job),
        };
        report.advice = advice::on(job, &report);
        report
    }
}

impl Finding {
    fn new(
        job: &Job,
        (site, doing): (u32, Doing),
        parties: &Parties,
        period: f64,
        total: f64,
    ) -> Self {
        // Ranks that only now and then play that part are left out.
        let chief = |ticks: &BTreeMap<u32, u64>, part: u64| -> Vec<u32> {
            let most = ticks.values().copied().max().unwrap_or(0);
            ticks.iter().filter(|it| it.1 * part >= most).map(|it| *it.0).collect()
        };
        let (waiting_ranks, late_ranks) = (chief(&parties.waiting, 4), chief(&parties.late, 2));
        let ticks: u64 = waiting_ranks.iter().map(|rank| parties.waiting[rank]).sum();
        let seconds = ticks as f64 * period / waiting_ranks.len() as f64;
        let (at, site) = (|site: u32| &job.sites[site as usize], &job.sites[site as usize]);
        let commonest = parties.doings.iter().max_by_key(|it| it.1).map_or(doing, |it| *it.0);
        let (late_at, whereabouts) = match commonest {
            Doing::Computing { after, before: Some(before) } => (
                vec![after, before],
                format!("between {} and {}", at(after).name(), at(before).name()),
            ),
            Doing::Computing { after, before: None } => {
                (vec![after], format!("after {}", at(after).name()))
            }
            Doing::Alone { site } | Doing::Together { site, .. } => {
                (vec![site], format!("in {} at {}", at(site).call, at(site).name()))
            }
        };
        let text = format!(
            "{} waited {} at {} for {}, which {} {whereabouts}",
            some_ranks(&waiting_ranks),
            duration(seconds),
            site.name(),
            some_ranks(&late_ranks),
            if late_ranks.len() == 1 { "was" } else { "were" },
        );
        Self {
            text,
            waiting_ranks,
            call: site.call.clone(),
            place: site.place.clone(),
            late_ranks,
            late_at: late_at.into_iter().map(|site| at(site).name().into()).collect(),
            is_in_a_call: !matches!(doing, Doing::Computing { .. }),
            seconds,
            share: parties.waiting.values().sum::<u64>() as f64 * period / total,
        }
    }
}

fn ranks_of(job: &Job, blame: &Blame) -> Vec<Rank> {
    let mut ticks = BTreeMap::<u32, [u64; 2]>::new();
    for Parties { waiting, late, .. } in blame.waits.values() {
        for (side, ranks) in [waiting, late].into_iter().enumerate() {
            ranks.iter().for_each(|(&rank, count)| ticks.entry(rank).or_default()[side] += count);
        }
    }
    let rank = |record: &tutti_launch_protocol::profile::Record| {
        let [waiting, awaited] = ticks.get(&record.rank).copied().unwrap_or_default();
        Rank {
            rank: record.rank,
            host: record.host.clone(),
            seconds: seconds(record.time),
            seconds_in_mpi: seconds(record.time_in_mpi),
            seconds_waiting: seconds((waiting * blame.period).min(record.time_in_mpi)),
            seconds_awaited: seconds(awaited * blame.period),
            seconds_without_a_core: seconds(record.time_without_a_core),
        }
    };
    job.records.iter().map(rank).collect()
}

/// A site's time is exact, and the ticks say which part of it was waiting.
fn sites_of(job: &Job, blame: &Blame) -> Vec<Site> {
    let named = |(it, &[calls, time, bytes]): (&super::job::Site, &[u64; 3])| Site {
        call: it.call.clone(),
        place: it.place.clone(),
        calls,
        bytes,
        seconds: seconds(time),
        seconds_waiting: 0.0,
    };
    let mut sites: Vec<_> = job.sites.iter().zip(&job.totals).map(named).collect();
    for (&number, &[all, waiting]) in &blame.in_sites {
        let site = &mut sites[number as usize];
        site.seconds_waiting = site.seconds * waiting as f64 / all as f64;
    }
    sites.retain(|site| site.calls > 0);
    sites.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    sites
}

fn matrix_of(job: &Job) -> Matrix {
    let (ranks_per_row, mut cells) = (job.size.div_ceil(MOST_ROWS), BTreeMap::<_, [u64; 2]>::new());
    for record in &job.records {
        for traffic in &record.traffic {
            let cell = cells
                .entry([record.rank, traffic.peer].map(|it| u64::from(it / ranks_per_row)))
                .or_default();
            *cell = [cell[0] + traffic.messages, cell[1].saturating_add(traffic.bytes)];
        }
    }
    let cells =
        cells.into_iter().map(|([from, to], [messages, bytes])| [from, to, messages, bytes]);
    Matrix { ranks_per_row, cells: cells.collect() }
}
