//! The timeline, in the Trace Event Format that Perfetto opens.

use super::job::Job;
use serde_json::{Value, json};
use std::collections::HashMap;

/// `None` unless the job was traced.
pub fn events_of(job: &Job) -> Option<String> {
    let traces = || job.records.iter().filter_map(|it| Some((it, it.trace.as_ref()?)));
    let origin =
        traces().map(|(_, trace)| trace.calls.first().map_or(u64::MAX, |it| it.1)).min()?;
    let microseconds = |nanoseconds: u64| nanoseconds as f64 / 1e3;
    let moment = |time: u64| microseconds(time.saturating_sub(origin));
    let (mut lines, mut sends) = (Vec::new(), HashMap::new());
    let mut add = |rank: u32, mut event: Value| {
        (event["pid"], event["tid"]) = ((rank + 1).into(), (rank + 1).into());
        lines.push(event.to_string());
    };
    for (record, trace) in traces() {
        let name = format!("rank {} on {}", record.rank, record.host);
        add(record.rank, json!({"ph": "M", "name": "process_name", "args": {"name": name}}));
        for &(site, start, end) in &trace.calls {
            let (site, length) =
                (&job.sites[site as usize], microseconds(end.saturating_sub(start)));
            add(
                record.rank,
                json!({"ph": "X", "name": site.call, "ts": moment(start), "dur": length, "args": {"at": site.place}}),
            );
        }
        sends.extend(
            trace.sends.iter().map(|it| ((record.rank, it.peer, it.tag, it.number), it.time)),
        );
    }
    let receives =
        traces().flat_map(|(record, trace)| trace.receives.iter().map(|it| (record.rank, it)));
    for (id, (rank, receive)) in receives.enumerate() {
        let Some(&sent) = sends.get(&(receive.peer, rank, receive.tag, receive.number)) else {
            continue;
        };
        // An arrow's ends must lie within their calls.
        for (rank, phase, time) in [(receive.peer, "s", sent + 1), (rank, "f", receive.time - 1)] {
            add(
                rank,
                json!({"ph": phase, "bp": "e", "cat": "message", "name": "message", "id": id, "ts": moment(time)}),
            );
        }
    }
    Some(format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{}\n]}}\n", lines.join(",\n")))
}
