//! The report of a profiled job, made from the records that its ranks have left in a folder.

mod advice;
mod blame;
mod job;
mod report;
mod summary;
mod trace;

pub use job::Job;

use crate::Error;
use crate::orders::RankOrders;
use report::Report;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tutti_launch_protocol::profile::{AWAIT_FLAG, REPORT_FLAG, Record};

/// How long rank 0's report waits for the others, which leave `MPI_Finalize` when it does.
const PATIENCE: Duration = Duration::from_secs(20);
const OUTPUTS: [&str; 3] = ["report.json", "report.html", "trace.json"];

/// Makes the folder ready for a new job, and returns its whole path. Each spawned job gets one within it.
pub fn prepare(folder: &Path) -> Result<PathBuf, Error> {
    let own = crate::spawned::is_so().then(|| format!("spawned-{}", std::process::id()));
    let folder = std::path::absolute(own.map_or(folder.into(), |own| folder.join(own)))?;
    Record::prepare(&folder)?;
    // What an earlier job has left would pass for this one's.
    let stale = record_files(&folder).into_iter().chain(OUTPUTS.map(|it| folder.join(it)));
    stale.for_each(|path| _ = fs::remove_file(path));
    Ok(folder)
}

/// For an agent, whose host may not share the folder.
pub fn remove_records_of(folder: &Path, ranks: &[RankOrders]) {
    files_of(folder, ranks).for_each(|path| _ = fs::remove_file(path));
}

/// For an agent whose ranks have ended.
pub fn take_records_of(folder: &Path, ranks: &[RankOrders]) -> Option<Job> {
    let mut part = None;
    Job::read(files_of(folder, ranks).filter(|path| path.exists()).collect(), &mut part).ok()?;
    remove_records_of(folder, ranks);
    part
}

fn files_of(folder: &Path, ranks: &[RankOrders]) -> impl Iterator<Item = PathBuf> {
    ranks.iter().map(|it| Record::folder_in(folder).join(it.rank.to_string()))
}

/// In order of rank.
fn record_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(Record::folder_in(folder)).into_iter().flatten().flatten();
    let numbered =
        |it: fs::DirEntry| Some((it.file_name().to_str()?.parse::<u32>().ok()?, it.path()));
    BTreeMap::from_iter(entries.filter_map(numbered)).into_values().collect()
}

/// What the agents have sent, and the records that are still in the folder, such as a lost host's.
fn read(folder: &Path, mut job: Option<Job>) -> Result<Job, Error> {
    Job::read(record_files(folder), &mut job)?;
    let folder = Record::folder_in(folder);
    job.ok_or_else(|| {
        let why = "they ended at once, or cannot see that folder";
        format!("no rank has left a record in {}: {why}", folder.display()).into()
    })
}

/// For a job that has ended. Returns the lines to print.
pub fn conclude(folder: &Path, sent: Option<Job>) -> String {
    let made = read(folder, sent).and_then(|job| write(folder, &job));
    if made.is_ok() {
        remove_records(folder);
    }
    made.unwrap_or_else(|why| format!("mpiexec: no profile: {why}"))
}

/// `mpiexec --profile-report FOLDER`, for a job under another launcher.
pub fn report_on_request(mut words: impl Iterator<Item = std::ffi::OsString>) -> Result<u8, Error> {
    let folder = PathBuf::from(words.next().ok_or(format!("{REPORT_FLAG} needs FOLDER"))?);
    let (awaits, start) = (words.next().is_some_and(|it| it == AWAIT_FLAG), Instant::now());
    let mut job = read(&folder, None)?;
    while awaits && !job.is_complete() && start.elapsed() < PATIENCE {
        std::thread::sleep(start.elapsed().max(Duration::from_millis(20)));
        job = read(&folder, None)?;
    }
    let text = write(&folder, &job)?;
    if job.is_complete() {
        remove_records(&folder);
    }
    writeln!(io::stderr(), "{text}")?;
    Ok(0)
}

fn remove_records(folder: &Path) {
    record_files(folder).into_iter().for_each(|path| _ = fs::remove_file(path));
    _ = fs::remove_dir(Record::folder_in(folder));
}

fn write(folder: &Path, job: &Job) -> Result<String, Error> {
    let report = Report::of(job);
    let [json, html, timeline] = OUTPUTS.map(|name| folder.join(name));
    let save = |path: &Path, text: &str| {
        fs::write(path, text).map_err(|why| format!("cannot write {}: {why}", path.display()))
    };
    save(&json, &serde_json::to_string_pretty(&report)?)?;
    // No name from the program can then end the element that holds the figures.
    let figures = serde_json::to_string(&report)?.replace('<', "\\u003c");
    save(&html, &include_str!("page.html").replacen("FIGURES", &figures, 1))?;
    let trace = trace::events_of(job).map(|events| save(&timeline, &events)).transpose()?;
    Ok(summary::text(&report, &html, trace.map(|()| timeline.as_path())))
}
