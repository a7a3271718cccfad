//! `tutti tune`: tries other values of the switch points on this machine, and keeps those that win.

mod knobs;
mod quiet;
mod verdict;

use crate::Error;
use indicatif::{ProgressBar, ProgressStyle};
use knobs::{KNOBS, Knob, RULES};
use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use tutti_catalog::Catalog;
use verdict::ROUNDS;

/// No round begins that would be likely to end later than this.
const TIME_LIMIT: Duration = Duration::from_secs(52);
/// For collectives. More would take longer, and tell little more.
const MOST_RANKS: usize = 16;

#[derive(clap::Args)]
pub struct Request {
    /// The parameter file to write
    #[arg(short, long, default_value = "tuned.conf")]
    output: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
}

struct Bench<'a> {
    prefix: &'a Path,
    cores: usize,
    /// What has won so far, which later knobs are tried on top of.
    chosen: Vec<(&'static str, &'static str)>,
    rules: Vec<String>,
    deadline: Instant,
    progress: ProgressBar,
}

pub fn run(request: Request, prefix: &Path, out: &mut impl Write) -> Result<(), Error> {
    let Request { output, force } = request;
    let path = output.display();
    if output.exists() && !force {
        return Err(
            format!("{path} exists. Name another file with --output, or add --force").into()
        );
    }
    let cores = std::thread::available_parallelism()?.get();
    if cores < 2 {
        return Err("tuning needs two cores, and this process may use one".into());
    }
    // A minute's work should not be lost for want of a folder.
    let folder = output.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
    tempfile::tempfile_in(folder).map_err(|why| format!("cannot write {path}: {why}"))?;

    quiet::require(cores.min(MOST_RANKS))?;

    let catalog = Catalog::for_tool(prefix, Vec::new(), Vec::new())?;
    let knobs: Vec<_> = KNOBS
        .iter()
        .filter(|it| it.least_ranks <= cores && catalog.param(it.name).is_some())
        .collect();
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}% {msg}")?;
    let progress = ProgressBar::new((knobs.len() * ROUNDS) as u64).with_style(style);
    let deadline = Instant::now() + TIME_LIMIT;
    let mut bench =
        Bench { prefix, cores, chosen: Vec::new(), rules: Vec::new(), deadline, progress };
    let mut text = format!("# Measured by `tutti tune` on {cores} cores.\n");
    for knob in knobs {
        text += &bench.tune(knob)?;
    }
    bench.progress.finish_and_clear();
    quiet::require(cores.min(MOST_RANKS))?;
    if !bench.rules.is_empty() {
        text += &format!("{RULES} = {}\n", bench.rules.join(", "));
    }

    let mut options = OpenOptions::new();
    let file = options.write(true).create(force).truncate(force).create_new(!force).open(&output);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(|why| format!("cannot write {path}: {why}. It was to be:\n{text}"))?;
    let site = prefix.join("etc/tutti/mca-params.d/40-tuned.conf");
    Ok(writeln!(out, "{text}\nTo install it: install -D -m 644 {path} {}", site.display())?)
}

impl Bench<'_> {
    /// Returns the file's lines for it.
    fn tune(&mut self, knob: &Knob) -> Result<String, Error> {
        self.progress.set_message(knob.name);
        // For each value, the ratios of the cases' times in each round.
        let mut ratios = vec![Vec::new(); knob.values.len()];
        let mut last_round = Duration::ZERO;
        for round in 0..ROUNDS {
            let start = Instant::now();
            if start + last_round > self.deadline {
                return Ok(format!("# {} is left alone: there was no time for it.\n", knob.name));
            }
            // Each takes its turn at going first, so that a drift favours none.
            let mut times = vec![Vec::new(); 1 + knob.values.len()];
            for turn in (0..times.len()).map(|turn| (turn + round) % (1 + knob.values.len())) {
                times[turn] = self.time(knob, turn.checked_sub(1).map(|it| knob.values[it]))?;
            }
            for (rounds, tried) in ratios.iter_mut().zip(&times[1..]) {
                rounds
                    .push(times[0].iter().zip(tried).map(|(usual, tried)| usual / tried).collect());
            }
            last_round = start.elapsed();
            self.progress.inc(1);
        }
        let gains = ratios
            .iter()
            .zip(knob.values)
            .filter_map(|(it, value)| Some((verdict::gain(it)?, *value)));
        let Some((gain, value)) = gains.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            let tried = knob.values.join(" or ");
            return Ok(format!("# {} is left alone: no clear gain from {tried}.\n", knob.name));
        };
        if knob.name == RULES {
            // It says nothing of other numbers of ranks, or of networks.
            self.rules.push(format!("{value} ranks={} hosts=1", self.ranks_for(knob)));
            return Ok(format!(
                "# {RULES}: {value} is {gain:.2} times as fast on {}.\n",
                knob.cases
            ));
        }
        self.chosen.push((knob.name, value));
        Ok(format!("# {gain:.2} times as fast on {}.\n{} = {value}\n", knob.cases, knob.name))
    }

    fn ranks_for(&self, knob: &Knob) -> usize {
        if knob.name.starts_with("bcol") { self.cores.min(MOST_RANKS) } else { 2 }
    }

    /// The time of each of the knob's cases.
    fn time(&self, knob: &Knob, value: Option<&'static str>) -> Result<Vec<f64>, Error> {
        let only_messages = (knob.name == RULES).then_some(("bcol", "basic"));
        let tried = value.map(|value| (knob.name, value));
        let (ranks, settings) =
            (self.ranks_for(knob), self.chosen.iter().copied().chain(only_messages).chain(tried));
        let finished = Command::new(self.prefix.join("bin/mpiexec"))
            .args(["-n", &ranks.to_string(), "--host", "localhost", "--timeout", "20"])
            .args(settings.flat_map(|(name, value)| ["--mca", name, value]))
            .arg(self.prefix.join("lib/tutti/mpibench"))
            .arg("--brief")
            .args(knob.cases.split(' '))
            .stdin(Stdio::null())
            .output()?;
        let lines = String::from_utf8_lossy(&finished.stdout).into_owned();
        let times: Vec<f64> =
            lines.lines().filter_map(|line| line.split(' ').nth(1)?.parse().ok()).collect();
        if !finished.status.success() || times.len() != knob.cases.split(' ').count() {
            let why = String::from_utf8_lossy(&finished.stderr);
            return Err(format!("the benchmark for {} failed:\n{why}", knob.name).into());
        }
        Ok(times)
    }
}
