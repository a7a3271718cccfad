//! What the user might do about it. Each piece needs evidence, and a cost that is worth the trouble.

use super::job::Job;
use super::report::{Finding, Report, some_ranks};

/// The part of all ranks' time that a cause must cost.
const WORTHWHILE: f64 = 0.1;
/// Late ranks must compute so many times as long as those that wait for them. Less may be chance.
const IMBALANCE: f64 = 1.2;
const TINY_BYTES: u64 = 255;
/// Of a rank, in a second.
const MANY_MESSAGES: f64 = 20_000.0;

pub fn on(job: &Job, report: &Report) -> Vec<String> {
    let lateness = report.findings.first().and_then(|finding| lateness(report, finding));
    let is_moving = report.share_in_mpi - report.share_waiting >= WORTHWHILE;
    let of_data = is_moving.then(|| [slow_transport(job), tiny_messages(report)]);
    let all = [shared_cores(report), lateness].into_iter().chain(of_data.into_iter().flatten());
    all.flatten().collect()
}

fn lateness(report: &Report, finding: &Finding) -> Option<String> {
    let Finding { late_ranks, waiting_ranks, call, .. } = finding;
    // A chain of waits has one cause, and a finding for each site.
    let alike = report
        .findings
        .iter()
        .filter(|it| (&it.late_ranks, &it.late_at) == (late_ranks, &finding.late_at));
    let late =
        (alike.map(|it| it.share).sum::<f64>() >= WORTHWHILE).then(|| some_ranks(late_ranks))?;
    if finding.is_in_a_call {
        return Some(format!(
            "a slow file: the others wait while it is used by {late}. Let all ranks share the work, or use a non-blocking call"
        ));
    }
    let computing = |ranks: &[u32]| {
        let chosen = report.ranks.iter().filter(|it| ranks.binary_search(&it.rank).is_ok());
        chosen.map(|it| it.seconds - it.seconds_in_mpi).sum::<f64>() / ranks.len() as f64
    };
    let (more, less) = (computing(late_ranks), computing(waiting_ranks));
    let [more_text, less_text] = [more, less].map(super::report::duration);
    let evidence = (more >= IMBALANCE * less).then(|| {
        format!("{late} computed for {more_text}, and those that waited for {less_text}")
    })?;
    Some(match call.trim_start_matches("MPI_") {
        "Recv" | "Probe" | "Mprobe" | "Iprobe" | "Improbe" => {
            format!("a late sender: {evidence}. Send sooner, or let the receiver work meanwhile")
        }
        "Send" | "Ssend" => {
            format!("a late receiver: {evidence}. Post the receive sooner, or use MPI_Isend")
        }
        _ => format!("imbalance: {evidence}. Divide the work more evenly"),
    })
}

fn shared_cores(report: &Report) -> Option<String> {
    let starved =
        report.ranks.iter().filter(|it| it.seconds_without_a_core >= 2.0 * WORTHWHILE * it.seconds);
    let (ranks, shares): (Vec<_>, Vec<_>) =
        starved.map(|it| (it.rank, it.seconds_without_a_core / it.seconds)).unzip();
    let percent = 100.0 * shares.iter().sum::<f64>() / ranks.len() as f64;
    (!ranks.is_empty()).then(|| {
        format!("shared cores: {} had no core for {percent:.0}% of the time. Start fewer ranks or threads, or see --report-bindings", some_ranks(&ranks))
    })
}

fn tiny_messages(report: &Report) -> Option<String> {
    let count = |most| {
        report.sizes.iter().filter(|it| it.most_bytes <= most).map(|it| it.messages).sum::<u64>()
    };
    let (tiny, time) = (count(TINY_BYTES), report.ranks.iter().map(|it| it.seconds).sum::<f64>());
    (tiny as f64 >= MANY_MESSAGES * time && 10 * tiny >= 9 * count(u64::MAX)).then(|| {
        format!(
            "many tiny messages: {tiny} had under {} bytes. Send fewer, longer ones",
            TINY_BYTES + 1
        )
    })
}

fn slow_transport(job: &Job) -> Option<String> {
    let record_of = |rank| {
        job.records.binary_search_by_key(&rank, |it| it.rank).ok().map(|it| &job.records[it])
    };
    let by_tcp = job.records.iter().flat_map(|from| {
        let traffic = from.traffic.iter().filter(|it| it.transport.as_deref() == Some("tcp"));
        traffic.filter_map(move |it| Some((from, record_of(it.peer)?)))
    });
    let better = by_tcp.filter_map(|(from, to)| match from.host == to.host {
        true => Some("ranks of one host, which could use shared memory"),
        false => (from.has_adapter && to.has_adapter).then_some("hosts that have RDMA adapters"),
    });
    Some(format!("a slow transport: TCP was used between {}. --explain says why", better.max()?))
}
