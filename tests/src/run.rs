//! A command with a time limit, and what it left behind.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// A command that sees none of the developer's own Tutti or Open MPI settings.
pub struct Run {
    command: Command,
    limit: Duration,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.env("HOME", "/nonexistent").env_remove("XDG_CONFIG_HOME");
        command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).process_group(0);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("OMPI_") || text.starts_with("TUTTI_") {
                command.env_remove(&name);
            }
        }
        Self { command, limit: Duration::from_secs(120) }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(words);
        self
    }

    pub fn mca(self, name: &str, value: impl ToString) -> Self {
        self.args(["--mca", name, &value.to_string()])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn in_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.command.current_dir(folder);
        self
    }

    pub fn stdin(mut self, bytes: &[u8]) -> Self {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        file.rewind().unwrap();
        self.command.stdin(file);
        self
    }

    pub fn limit_seconds(mut self, seconds: u64) -> Self {
        self.limit = Duration::from_secs(seconds);
        self
    }

    /// Runs the command to its end. Running out of time fails the test.
    #[track_caller]
    pub fn finish(self) -> Finished {
        self.finish_after(|_| {})
    }

    /// Like [`Self::finish`], calling `meanwhile` with the process's id once it has started.
    #[track_caller]
    pub fn finish_after(mut self, meanwhile: impl FnOnce(Pid)) -> Finished {
        let (stdout, stderr) = (tempfile::tempfile().unwrap(), tempfile::tempfile().unwrap());
        self.command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let command = format!("{:?}", self.command);
        let mut child = self.command.spawn().unwrap_or_else(|error| panic!("{command}: {error}"));
        let pid = Pid::from_child(&child);
        let outcome = catch_unwind(AssertUnwindSafe(|| meanwhile(pid)));
        let in_time = outcome.is_ok() && ends_within(pid, self.limit);
        if !in_time {
            // A launcher that is asked first takes its ranks with it.
            let _ = kill_process_group(pid, Signal::TERM);
            ends_within(pid, Duration::from_secs(5));
            let _ = kill_process_group(pid, Signal::KILL);
        }
        let status = child.wait().unwrap();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        let finished = Finished { command, status, stdout: text(stdout), stderr: text(stderr) };
        assert!(in_time, "still running after {:?}: {finished}", self.limit);
        finished
    }

    #[track_caller]
    pub fn succeeds(self) -> Finished {
        let finished = self.finish();
        assert!(finished.status.success(), "{finished}");
        finished
    }

    #[track_caller]
    pub fn fails(self) -> Finished {
        let finished = self.finish();
        assert!(!finished.status.success(), "{finished}");
        finished
    }
}

/// Waits for `condition`, and fails the test if that takes too long.
#[track_caller]
pub fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(20);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// What one more round of a program adds to each of `counters`, to the nearest whole number. `job` runs
/// so many rounds under `--stats`. Ranks that a busy machine keeps waiting send pings and enquiries, up
/// to a few for each pair, so `rounds` must be far more than that.
pub fn per_round<const N: usize>(
    rounds: u64,
    counters: [&str; N],
    job: impl Fn(u64) -> Finished,
) -> [u64; N] {
    const WARM_UP: u64 = 10;
    let (few, many) = (job(WARM_UP), job(WARM_UP + rounds));
    counters.map(|name| (many.counter(name) + rounds / 2 - few.counter(name)) / rounds)
}

fn ends_within(pid: Pid, limit: Duration) -> bool {
    let process = pidfd_open(pid, PidfdFlags::empty()).unwrap();
    let limit = Timespec::try_from(limit).unwrap();
    let mut watched = [PollFd::new(&process, PollFlags::IN)];
    rustix::io::retry_on_intr(|| poll(&mut watched, Some(&limit))).unwrap() > 0
}

fn text(mut file: File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A command that has ended.
pub struct Finished {
    command: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Asserts that each of `phrases` is in the output, on either stream.
    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.count(phrase) > 0, "no {phrase:?} in {self}");
        }
        self
    }

    /// Asserts that `lost_peer.c` got an error from a call, whose words have each of `phrases`.
    #[track_caller]
    pub fn returned_an_error(&self, phrases: &[&str]) {
        let mut errors = self.stdout.lines().filter(|line| line.starts_with("the call returned"));
        let is_right = |line: &str| phrases.iter().all(|phrase| line.contains(phrase));
        assert!(errors.any(is_right), "no error with {phrases:?} in {self}");
    }

    /// A figure from `mpiexec --stats`, over the whole job.
    #[track_caller]
    pub fn counter(&self, name: &str) -> u64 {
        self.column_of_stats(name, 0)
    }

    /// The same, of the rank that has the most.
    #[track_caller]
    pub fn highest(&self, name: &str) -> u64 {
        self.column_of_stats(name, 1)
    }

    #[track_caller]
    fn column_of_stats(&self, name: &str, column: usize) -> u64 {
        assert!(self.stderr.contains("tutti: counters"), "no --stats in {self}");
        let figure = |line: &str| {
            let mut words = line.split_whitespace();
            (words.next()? == name).then(|| words.nth(column)?.parse().ok())?
        };
        self.stderr.lines().find_map(figure).unwrap_or(0)
    }

    /// Those of stdout, which ranks write in no fixed order.
    pub fn sorted_lines(&self) -> Vec<&str> {
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    /// How often `phrase` is in the output, on either stream.
    pub fn count(&self, phrase: &str) -> usize {
        self.stdout.matches(phrase).count() + self.stderr.matches(phrase).count()
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { command, status, stdout, stderr } = self;
        write!(out, "{command}\n{status}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
