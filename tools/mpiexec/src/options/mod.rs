//! The command line, in the spellings of Open MPI, Hydra and Intel MPI.
//!
//! It is read by hand: long flags may have one dash, and `:` starts the flags over.

mod app_file;
mod directives;
mod flags;
mod pinning;
mod variables;

pub use flags::{Form, help, setting};

use crate::remote::Route;
use crate::streams::{Reader, Streams, Tag};
use flags::{Flag, ROWS, Row};
use mca_params::{Export, Setting, nearest, parse_duration};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::iter::Peekable;
use std::path::PathBuf;
use std::time::Duration;
use tutti_catalog::RuntimeParams;
use tutti_launch_protocol::InitialErrhandler;
use tutti_topology::Cpus;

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
    /// The job's hosts: those that are named before the first program.
    pub hosts: Vec<Naming>,
    /// For each program, the hosts that are named for it alone.
    pub own_hosts: Vec<Vec<Naming>>,
    /// The batch system that the job expects, by Hydra's name for it.
    pub scheduler: Option<String>,
    /// Each rank's host, in Hydra's syntax.
    pub rank_map: Option<String>,
    /// By the kernel's numbers.
    pub excluded_cpus: Cpus,
    /// `MPI_UNIVERSE_SIZE`, if it is not to be the hosts' slots.
    pub universe: Option<usize>,
    pub shows_topology: bool,
    pub do_not_launch: bool,
    pub streams: Streams,
    pub route: Route,
    pub timeout: Option<Duration>,
    pub quiet: bool,
    /// Names that were given to another MPI's launcher.
    pub ignored: Vec<String>,
    /// Lines for the user about flags and variables that have no effect.
    pub notices: Vec<String>,
    /// The folder and the search path of programs that have none of their own.
    pub for_all: Program,
    /// The shared memory of the job that has spawned this one.
    pub memory: Option<std::os::fd::OwnedFd>,
}

/// The argument of one flag that names hosts.
#[derive(Clone, Debug)]
pub struct Naming {
    pub text: String,
    pub form: Form,
    /// Whether they come on top of the allocation or the host file, and are not chosen from it.
    pub is_added: bool,
}

/// One of the parts that `:` separates.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

/// A program whose flags are being read.
#[derive(Clone, Default)]
struct ProgramFlags {
    program: Program,
    hosts: Vec<Naming>,
    /// Whether it is the first of the command line, whose hosts and `-x` are the whole job's.
    is_first: bool,
    app_file: Option<PathBuf>,
}

impl Options {
    pub fn parse(words: impl IntoIterator<Item = OsString>) -> Result<Command, String> {
        let mut words = words.into_iter().peekable();
        let mut options = Self::default();
        loop {
            let mut part =
                ProgramFlags { is_first: options.programs.is_empty(), ..ProgramFlags::default() };
            if let Some(command) = options.read_part(&mut words, &mut part)? {
                return Ok(command);
            }
            match (part.app_file.take(), part.program.words.first()) {
                (Some(file), None) => options.read_app_file(&file, part)?,
                (None, Some(_)) => options.add(part),
                (Some(file), Some(name)) => {
                    let (file, name) = (file.display(), name.display());
                    return Err(format!(
                        "{file} lists the programs; put {name} in it, or after a :"
                    ));
                }
                (None, None) => {
                    return Err(
                        "no program is named. Try `mpiexec -n 4 ./program`, or --help".into()
                    );
                }
            }
            if words.next().is_none() {
                break;
            }
        }
        for program in &mut options.programs {
            program.folder = program.folder.take().or(options.for_all.folder.clone());
            program.path.extend(options.for_all.path.iter().cloned());
        }
        options.take_variables()?;
        Ok(Command::Launch(Box::new(options)))
    }

    /// Reads flags, and then a program up to the next `:`. Some flags are a command of their own.
    fn read_part(
        &mut self,
        words: &mut Peekable<impl Iterator<Item = OsString>>,
        part: &mut ProgramFlags,
    ) -> Result<Option<Command>, String> {
        while let Some(word) = words.next_if(|word| word.as_encoded_bytes().starts_with(b"-")) {
            if word == "--" {
                break;
            }
            let word = text(word)?;
            let (row, arguments) = flag_with_arguments(&word, words)?;
            let typed = word.split('=').next().unwrap_or("");
            match row.flag {
                Flag::Help => return Ok(Some(Command::Help)),
                Flag::Version => return Ok(Some(Command::Version)),
                Flag::Ignored(why) => self.notice(format!("{typed} is ignored: {why}")),
                flag => (self.take(flag, &arguments, part))
                    .map_err(|why| format!("{typed} {}: {why}", arguments.join(" ")))?,
            }
        }
        part.program.words.extend(std::iter::from_fn(|| words.next_if(|word| word != ":")));
        Ok(None)
    }

    fn add(&mut self, part: ProgramFlags) {
        self.programs.push(part.program);
        self.own_hosts.push(part.hosts);
    }

    fn set(&mut self, name: &str, value: &str) {
        self.settings.push(Setting::on_command_line(name, value));
    }

    fn notice(&mut self, line: String) {
        if !self.notices.contains(&line) {
            self.notices.push(line);
        }
    }

    fn take(
        &mut self,
        flag: Flag,
        arguments: &[String],
        part: &mut ProgramFlags,
    ) -> Result<(), String> {
        let argument = |index| arguments.get(index).map_or("", String::as_str);
        let (first, second) = (argument(0), argument(1));
        let program = &mut part.program;
        let (hosts, exports) = match part.is_first {
            true => (&mut self.hosts, &mut self.exports),
            false => (&mut part.hosts, &mut program.exports),
        };
        match flag {
            Flag::Param(_, "{}") if first.is_empty() => {
                return Err("its value is empty".into());
            }
            Flag::Param(name, value) => self.set(name, &value.replace("{}", first)),
            Flag::Count(name) => self.set(name, &count(first)?.to_string()),
            Flag::Ranks => program.ranks = Some(count(first)?),
            Flag::Hosts(form) => hosts.push(Naming { text: first.into(), form, is_added: false }),
            Flag::AddedHosts(form) => {
                hosts.push(Naming { text: first.into(), form, is_added: true })
            }
            Flag::RankMap => self.rank_map = Some(first.into()),
            Flag::Scheduler => self.scheduler = Some(first.into()),
            Flag::ProgramFile if part.app_file.is_some() => return Err("name one file".into()),
            Flag::ProgramFile => part.app_file = Some(first.into()),
            Flag::Folder => program.folder = Some(first.into()),
            Flag::FolderForAll => self.for_all.folder = Some(first.into()),
            Flag::Path => program.path.extend(std::env::split_paths(first)),
            Flag::PathForAll => self.for_all.path.extend(std::env::split_paths(first)),
            Flag::Export => exports.push(Export::parse(first)?),
            Flag::SetForAll => self.exports.push(Export::parse(&arguments.join("="))?),
            Flag::SetForOne => program.exports.push(Export::parse(&arguments.join("="))?),
            Flag::InheritForAll => Inherited::extend(&mut self.inherited, first),
            Flag::InheritForOne => Inherited::extend(&mut program.inherited, first),
            Flag::InheritEverything => program.inherited = Some(Inherited::All),
            Flag::InitialErrhandler => {
                let value = Some(first.parse::<InitialErrhandler>()?.name().into());
                exports.push(Export { name: InitialErrhandler::VARIABLE.into(), value });
            }
            // As a variable it reaches spawned jobs too.
            Flag::Universe => {
                variables::universe(first)?;
                self.exports.push(Export::parse(&format!("{}={first}", variables::UNIVERSE))?);
            }
            Flag::Mca => self.set(first, second),
            Flag::ForeignMca if variables::own_parameter(first).is_some() => {
                self.set(first, second)
            }
            Flag::ForeignMca => self.ignored.push(first.into()),
            Flag::Tune => self
                .tune_files
                .extend(first.split(',').filter(|file| !file.is_empty()).map(PathBuf::from)),
            Flag::WithFt => match first {
                "ulfm" | "mpi" | "yes" | "true" => self.set("mpi_ft_enable", "true"),
                "no" | "false" => self.set("mpi_ft_enable", "false"),
                _ => return Err("it must be ulfm or no".into()),
            },
            Flag::Profile if first.is_empty() => {
                self.set("mpi_profile", RuntimeParams::PROFILE_FOLDER)
            }
            Flag::Profile => self.set("mpi_profile", first),
            Flag::Display => self.take_display(first)?,
            Flag::RuntimeOptions => self.take_runtime_options(first)?,
            Flag::DoNotLaunch => self.do_not_launch = true,
            Flag::Output(how) => self.take_output(&how.replace("{}", first))?,
            Flag::OutputFolder => self.take_output_folder(first),
            Flag::TagPattern => self.streams.tag = Some(Tag::Pattern(directives::pattern(first)?)),
            Flag::FilePattern(stream) => {
                self.streams.files[stream] = Some(directives::pattern(first)?)
            }
            Flag::ExitCodes => self.streams.exit_codes = true,
            Flag::Stdin => {
                self.streams.reader = match first {
                    "none" => Reader::Nobody,
                    "all" => Reader::All,
                    _ => Reader::Rank(first.parse().map_err(|_| "it must be a rank, all or none")?),
                }
            }
            Flag::Timeout => self.timeout = Some(parse_duration(first)?),
            Flag::Prefix => self.route.prefix = Some(first.into()),
            Flag::Bootstrap => self.route.bootstrap = Some(first.into()),
            Flag::Interface => {
                self.set("oob_tcp_if_include", first);
                self.set("btl_tcp_if_include", first);
            }
            Flag::Quiet => self.quiet = true,
            Flag::Accepted | Flag::Ignored(_) | Flag::Refused(_) | Flag::Help | Flag::Version => {}
        }
        Ok(())
    }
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
    if let Flag::Refused(cure) = row.flag {
        return Err(format!("{word} is not supported: {cure}"));
    }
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
    if arguments.len() > row.arguments.len() && row.flag != Flag::Profile {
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
