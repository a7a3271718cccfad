//! The command line, in Open MPI's spellings and in Hydra's.
//!
//! It is read by hand: long flags may have one dash, and `:` starts the flags over.

mod flags;

pub use flags::help;

use crate::remote::Route;
use crate::streams::{Reader, Streams, Tag};
use flags::{Flag, ROWS, Row};
use mca_params::{Export, Setting, nearest, parse_duration};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use tutti_launch_protocol::InitialErrhandler;

/// Linux has no more process ids than this.
pub const MOST_RANKS: usize = 1 << 22;

#[derive(Debug)]
pub enum Command {
    Help,
    Version,
    Launch(Box<Options>),
}

#[derive(Debug, Default)]
pub struct Options {
    pub programs: Vec<Program>,
    pub settings: Vec<Setting>,
    pub tune_files: Vec<PathBuf>,
    pub exports: Vec<Export>,
    pub inherited: Option<Inherited>,
    pub hosts: Vec<String>,
    pub host_files: Vec<PathBuf>,
    pub per_host: Option<usize>,
    pub cores_per_rank: Option<usize>,
    pub rank_by: Option<String>,
    pub use_threads: bool,
    pub no_oversubscribe: bool,
    pub report_bindings: bool,
    pub do_not_launch: bool,
    pub streams: Streams,
    pub route: Route,
    pub timeout: Option<Duration>,
    pub quiet: bool,
    /// Names that were given to another MPI's launcher.
    pub ignored: Vec<String>,
    /// The shared memory of the job that has spawned this one.
    pub memory: Option<std::os::fd::OwnedFd>,
}

/// One of the parts that `:` separates.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Program {
    pub ranks: Option<usize>,
    /// The program and its arguments.
    pub words: Vec<OsString>,
    pub folder: Option<PathBuf>,
    /// Folders that are searched for the program before the `PATH`.
    pub path: Vec<PathBuf>,
    pub exports: Vec<Export>,
    /// `None` leaves it to the flags for all programs.
    pub inherited: Option<Inherited>,
    /// Whether its file names the library that `mpicc` links, which needs no auditor to be found.
    pub is_native: bool,
}

/// Which of `mpiexec`'s own variables a program gets.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Inherited {
    All,
    Only(Vec<String>),
}

impl Inherited {
    /// Adds the names of a list to those that an earlier flag gave.
    fn extend(chosen: &mut Option<Self>, list: &str) {
        let mut names =
            if let Some(Self::Only(names)) = chosen.take() { names } else { Vec::new() };
        names.extend(list.split(',').filter(|name| !name.is_empty()).map(String::from));
        *chosen = Some(Self::Only(names));
    }
}

impl Options {
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Command, String> {
        let mut words = words.into_iter().peekable();
        let mut options = Self::default();
        loop {
            let mut program = Program::default();
            while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
                if word == "--" {
                    break;
                }
                let word = text(word)?;
                let (row, arguments) = flag_with_arguments(&word, &mut words)?;
                match row.flag {
                    Flag::Help => return Ok(Command::Help),
                    Flag::Version => return Ok(Command::Version),
                    flag => options.take(flag, &arguments, &mut program).map_err(|why| {
                        let flag = word.split('=').next().unwrap_or("");
                        format!("{flag} {}: {why}", arguments.join(" "))
                    })?,
                }
            }
            program.words.extend(std::iter::from_fn(|| words.next_if(|word| word != ":")));
            if program.words.is_empty() {
                return Err("no program is named. Try `mpiexec -n 4 ./program`, or --help".into());
            }
            options.programs.push(program);
            if words.next().is_none() {
                return Ok(Command::Launch(Box::new(options)));
            }
        }
    }

    fn take(
        &mut self,
        flag: Flag,
        arguments: &[String],
        program: &mut Program,
    ) -> Result<(), String> {
        let argument = |index| arguments.get(index).map_or("", String::as_str);
        let (first, second) = (argument(0), argument(1));
        let mut set = |name, value: &str| self.settings.push(Setting::on_command_line(name, value));
        match flag {
            Flag::Ranks => program.ranks = Some(count(first)?),
            Flag::PerHost => self.per_host = Some(count(first)?),
            Flag::PerPackage => set(MAP_BY, &format!("ppr:{}:socket", count(first)?)),
            Flag::Hosts => self.hosts.push(first.into()),
            Flag::HostFile => self.host_files.push(first.into()),
            Flag::Folder => program.folder = Some(first.into()),
            Flag::Export if self.programs.is_empty() => self.exports.push(Export::parse(first)?),
            Flag::Export => program.exports.push(Export::parse(first)?),
            Flag::SetForAll => self.exports.push(Export::parse(&arguments.join("="))?),
            Flag::SetForOne => program.exports.push(Export::parse(&arguments.join("="))?),
            Flag::InheritForAll => Inherited::extend(&mut self.inherited, first),
            Flag::InheritForOne => Inherited::extend(&mut program.inherited, first),
            Flag::InheritEverything => program.inherited = Some(Inherited::All),
            Flag::InitialErrhandler => {
                let value = Some(first.parse::<InitialErrhandler>()?.name().into());
                let export = Export { name: InitialErrhandler::VARIABLE.into(), value };
                if self.programs.is_empty() { &mut self.exports } else { &mut program.exports }
                    .push(export)
            }
            Flag::Mca => set(first, second),
            Flag::ForeignMca if is_own_parameter(first) => set(first, second),
            Flag::ForeignMca => self.ignored.push(first.into()),
            Flag::Tune => self
                .tune_files
                .extend(first.split(',').filter(|file| !file.is_empty()).map(PathBuf::from)),
            Flag::Explain => set("mpi_explain", "true"),
            Flag::Stats => set("mpi_stats", "true"),
            Flag::Check => set("mpi_check", "true"),
            Flag::WithFt => match first {
                "ulfm" | "mpi" | "yes" | "true" => set("mpi_ft_enable", "true"),
                "no" | "false" => set("mpi_ft_enable", "false"),
                _ => return Err("it must be ulfm or no".into()),
            },
            Flag::BindTo => set("hwloc_base_binding_policy", first),
            Flag::MapBy => set(MAP_BY, first),
            Flag::RankBy => self.rank_by = Some(first.into()),
            Flag::CoresPerRank => self.cores_per_rank = Some(count(first)?),
            Flag::UseThreads => self.use_threads = true,
            Flag::NoOversubscribe => self.no_oversubscribe = true,
            Flag::ReportBindings => self.report_bindings = true,
            Flag::DoNotLaunch => self.do_not_launch = true,
            Flag::Tag => self.streams.tag = Some(Tag::OpenMpi),
            Flag::Label => self.streams.tag = Some(Tag::Pattern("[%r] ".into())),
            Flag::OutputFolder => {
                self.streams.files =
                    ["stdout", "stderr"].map(|name| Some(format!("{first}/1/rank.%r/{name}")));
            }
            Flag::StdoutPattern => self.streams.files[0] = Some(first.into()),
            Flag::StderrPattern => self.streams.files[1] = Some(first.into()),
            Flag::MergeStderr => self.streams.merged = true,
            Flag::Stdin if first == "none" => self.streams.reader = Reader::Nobody,
            Flag::Stdin => {
                self.streams.reader =
                    Reader::Rank(first.parse().map_err(|_| "it must be a rank, or none")?);
            }
            Flag::Timeout => self.timeout = Some(parse_duration(first)?),
            Flag::Quiet => self.quiet = true,
            Flag::Accepted | Flag::Help | Flag::Version => {}
        }
        Ok(())
    }
}

const MAP_BY: &str = "rmaps_base_mapping_policy";

/// Whether a name that was meant for PRRTE is one of this launcher's too.
fn is_own_parameter(name: &str) -> bool {
    ["ing_policy", "sh_agent", "sh_args", "default_hostfile"].iter().any(|end| name.ends_with(end))
}

/// Finds the flag that `word` is, and takes its arguments from after a `=` and from `rest`.
fn flag_with_arguments(
    word: &str,
    rest: &mut impl Iterator<Item = OsString>,
) -> Result<(&'static Row, Vec<String>), String> {
    let bare = word.strip_prefix("--").unwrap_or(&word[1..]);
    let (name, attached) = match bare.split_once('=') {
        Some((name, value)) => (name, Some(value)),
        None if bare.strip_prefix('n').is_some_and(|n| count(n).is_ok()) => ("n", Some(&bare[1..])),
        None => (bare, None),
    };
    let Some(row) = ROWS.iter().find(|row| row.names.contains(&name)) else {
        let known = ROWS.iter().flat_map(|row| row.names).copied();
        return Err(match nearest(name, known).filter(|_| name.len() > 2) {
            Some(guess) => {
                format!("there is no flag {word}; did you mean {}?", flags::dashed(guess))
            }
            None => format!("there is no flag {word}; --help lists them"),
        });
    };
    let mut arguments: Vec<String> = attached.into_iter().map(String::from).collect();
    // Hydra takes `-genv NAME=VALUE` as well as `-genv NAME VALUE`.
    let is_pair = |arguments: &[String]| {
        matches!(row.flag, Flag::SetForAll | Flag::SetForOne)
            && matches!(arguments, [only] if only.contains('='))
    };
    while arguments.len() < row.arguments.len() && !is_pair(&arguments) {
        let missing = || format!("{word} needs {}", row.arguments.join(" and "));
        arguments.push(text(rest.next().ok_or_else(missing)?)?);
    }
    if arguments.len() > row.arguments.len() {
        return Err(format!("{word}: {} takes no value", flags::dashed(name)));
    }
    Ok((row, arguments))
}

fn text(word: OsString) -> Result<String, String> {
    word.into_string().map_err(|word| format!("{} is not valid UTF-8", word.display()))
}

/// A number of ranks, slots or cores.
pub fn count(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|number| (1..=MOST_RANKS).contains(number));
    number.ok_or_else(|| format!("\"{text}\" is not a whole number from 1 to {MOST_RANKS}"))
}
