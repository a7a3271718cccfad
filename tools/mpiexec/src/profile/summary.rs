//! The few lines that a profiled job ends with.

use super::report::{Report, duration};
use std::path::Path;

const MOST_SITES: usize = 8;
const MOST_FINDINGS: usize = 4;
const LONGEST_PLACE: usize = 48;

pub fn text(report: &Report, page: &Path, trace: Option<&Path>) -> String {
    let Report { size, seconds, share_in_mpi, share_waiting, .. } = *report;
    let mut lines = vec![format!(
        "mpiexec: profile of {size} rank(s) over {}: {:.0}% in MPI, and {:.0}% waiting for late ranks",
        duration(seconds),
        100.0 * share_in_mpi,
        100.0 * share_waiting,
    )];
    match size as usize - report.ranks.len() {
        0 if report.is_complete => {}
        0 => lines.push("  some ranks did not finish, and their last moments are missing".into()),
        missing => lines.push(format!(
            "  {missing} rank(s) left no record: they ended at once, or cannot see the folder"
        )),
    }
    let total = report.ranks.iter().map(|rank| rank.seconds).sum::<f64>().max(1e-9);
    let row = |[share, waiting, moving, calls]: [&str; 4], site: &str| {
        format!("  {share:>7} {waiting:>8} {moving:>8} {calls:>11}  {site}")
    };
    lines.push(row(["of time", "waiting", "moving", "calls"], "call site"));
    for site in report.sites.iter().take(MOST_SITES) {
        let percent = |seconds: f64| format!("{:.1}%", 100.0 * seconds / total);
        let [share, waiting, moving] =
            [site.seconds, site.seconds_waiting, site.seconds - site.seconds_waiting].map(percent);
        let place =
            site.place.as_ref().map(|it| format!(" at {it:.LONGEST_PLACE$}")).unwrap_or_default();
        lines.push(row(
            [&share, &waiting, &moving, &site.calls.to_string()],
            &format!("{}{place}", site.call),
        ));
    }
    lines.extend(report.findings.iter().take(MOST_FINDINGS).map(|it| format!("  {}", it.text)));
    lines.extend(report.advice.iter().map(|advice| format!("  advice: {advice}")));
    lines.push(format!("  the full report: {}", page.display()));
    let cut = if report.is_trace_cut { "; it ends early, at mpi_trace_events" } else { "" };
    lines
        .extend(trace.map(|path| format!("  the timeline, for Perfetto: {}{cut}", path.display())));
    // A file's name may hold anything.
    Vec::from_iter(lines.iter().map(|line| line.replace(char::is_control, "?"))).join("\n")
}
