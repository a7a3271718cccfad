//! Profiled jobs, and the causes that `tests/programs/profile` plants in them.

use crate::{Finished, Run, repository};
use serde_json::Value;
use std::fs;
use std::path::Path;
use tempfile::TempDir;

pub struct Profiled {
    pub job: Finished,
    pub report: Value,
    pub folder: TempDir,
}

impl Profiled {
    /// Runs `mpiexec --profile=FOLDER` with the flags and the program that `rest` adds.
    pub fn run(mpiexec: Run, rest: impl FnOnce(Run) -> Run) -> Self {
        let folder = TempDir::new().unwrap();
        let job = rest(mpiexec.arg(format!("--profile={}", folder.path().display()))).finish();
        Self::read(job, folder)
    }

    pub fn read(job: Finished, folder: TempDir) -> Self {
        let report = json_in(&folder.path().join("report.json")).unwrap_or_else(|| panic!("{job}"));
        assert!(job.stderr.lines().count() <= 25, "{job}");
        Self { job, report, folder }
    }

    /// Asserts that the first finding blames `late` for the wait on the line of `source` that is marked with
    /// `cause`. With `$TUTTI_TEST_QUIET`, which says that nothing else runs, the time there must also be
    /// within 5% of what the ranks have measured themselves.
    #[track_caller]
    pub fn blames(&self, late: u32, source: &str, cause: &str) {
        let (finding, job) = (&self.report["findings"][0], &self.job);
        assert_eq!(finding["late_ranks"], serde_json::json!([late]), "{job}");
        assert_eq!(finding["place"], marked(source, cause), "{job}");
        assert_eq!(job.count(finding["text"].as_str().unwrap()), 1);
        let own = job.stdout.lines().filter_map(|line| {
            let mut words = line.strip_prefix("spent ")?.split_whitespace();
            Some((words.next()?.parse::<u64>().ok()?, words.next()?.parse::<f64>().ok()?))
        });
        let waiting = finding["waiting_ranks"].as_array().unwrap();
        let own: Vec<_> = own.filter(|it| waiting.contains(&it.0.into())).map(|it| it.1).collect();
        let ratio =
            finding["seconds"].as_f64().unwrap() * own.len() as f64 / own.iter().sum::<f64>();
        println!("{cause}: {ratio:.3} of the measured time");
        if std::env::var_os("TUTTI_TEST_QUIET").is_some() && !own.is_empty() {
            assert!((self.least_ratio()..1.05).contains(&ratio), "{ratio} in {job}");
        }
    }

    /// A rank that has been woken may have had to wait for a core, which is no late rank's fault.
    fn least_ratio(&self) -> f64 {
        let share = |it: &Value| {
            it["seconds_without_a_core"].as_f64().unwrap() / it["seconds"].as_f64().unwrap()
        };
        0.95 - self.report["ranks"].as_array().unwrap().iter().map(share).sum::<f64>()
    }
}

pub fn json_in(path: &Path) -> Option<Value> {
    Some(serde_json::from_slice(&fs::read(path).ok()?).unwrap())
}

/// As in "planted.c:24", for the line that ends with a comment of just `mark`.
pub fn marked(source: &str, mark: &str) -> String {
    let text =
        fs::read_to_string(repository().join("tests/programs/profile").join(source)).unwrap();
    let is_marked =
        |line: &str| ["//", "!", "#"].iter().any(|it| line.ends_with(&format!("{it} {mark}")));
    format!("{source}:{}", 1 + text.lines().position(is_marked).unwrap())
}
