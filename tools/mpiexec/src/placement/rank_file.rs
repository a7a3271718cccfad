//! Rank files, whose lines such as `rank 3=node2 slot=1:0-3` give each rank its host and cores.

use super::Machine;
use super::machine::pick;
use crate::hosts::{self, Entry, Name};
use crate::options::MOST_RANKS;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tutti_topology::{Cpus, Level, cpus};

/// One rank's cores, as a file gives them. Only the rank's host can tell which CPUs they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    /// The file and line.
    place: String,
    terms: Vec<Term>,
    /// Whether the numbers are the kernel's, for CPUs.
    is_physical: bool,
}

/// `[SOCKETS:]CORES[:THREADS]`. An empty list stands for all.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Term {
    /// `None` counts cores across the host.
    sockets: Option<Vec<usize>>,
    cores: Vec<usize>,
    threads: Vec<usize>,
}

impl Pin {
    /// Reads `10-12`, `1:0-2`, `0:*` or `0:0,1;1:4`. After a socket, a comma adds cores of it.
    pub fn parse(text: &str, place: &str, is_physical: bool) -> Result<Self, String> {
        let wrong =
            || format!("{place}: \"{text}\" is not a list of cores, such as 0-3,8 or 1:0-3");
        let numbers = |word: &str| match word.trim_start_matches(['S', 's', 'C', 'c']) {
            "*" => Ok(Vec::new()),
            range => cpus::parse(range).map_err(|_| wrong()),
        };
        let mut terms = Vec::new();
        for group in text.split(';') {
            let mut sockets = None;
            for item in group.split(',') {
                let (socket, cores, threads) = match item.split(':').collect::<Vec<_>>()[..] {
                    [socket] if socket.starts_with(['S', 's']) => (Some(socket), "*", "*"),
                    [cores] => (None, cores, "*"),
                    [socket, cores] if !is_physical => (Some(socket), cores, "*"),
                    [socket, cores, threads] if !is_physical => (Some(socket), cores, threads),
                    _ => return Err(wrong()),
                };
                sockets = socket.map(numbers).transpose()?.or(sockets);
                terms.push(Term {
                    sockets: sockets.clone(),
                    cores: numbers(cores)?,
                    threads: numbers(threads)?,
                });
            }
        }
        Ok(Self { place: place.into(), terms, is_physical })
    }
}

/// The host and the cores of each rank that the file has, from 0 to the last.
pub fn read(path: &str, is_physical: bool) -> Result<Vec<(Entry, Option<Pin>)>, String> {
    let mut ranks = BTreeMap::new();
    for (place, line) in hosts::lines(path)? {
        let (rank, entry, cores) =
            parse_line(&line, &place).map_err(|why| format!("{place}: {why}"))?;
        let pin = cores.map(|cores| Pin::parse(&cores, &place, is_physical)).transpose()?;
        if let Some((earlier, _)) = ranks.insert(rank, (entry, pin)) {
            return Err(format!("{place}: rank {rank} is at {} already; keep one", earlier.place));
        }
    }
    if let Some((lacked, (rank, (entry, _)))) = ranks.iter().enumerate().find(|(at, it)| at != it.0)
    {
        return Err(format!("{}: here is rank {rank}, but no line has rank {lacked}", entry.place));
    }
    match ranks.is_empty() {
        true => Err(format!("{path} names no rank; write lines such as `rank 0=node1 slot=0-3`")),
        false => Ok(ranks.into_values().collect()),
    }
}

fn parse_line(line: &str, place: &str) -> Result<(usize, Entry, Option<String>), String> {
    const FORM: &str = "expected `rank N=HOST slot=CORES`";
    let words = hosts::words(&line.split(',').map(str::trim).collect::<Vec<_>>().join(","));
    let [keyword, assignment, rest @ ..] = &words[..] else { return Err(FORM.into()) };
    let (rank, host) = assignment.split_once('=').ok_or(FORM)?;
    let rank =
        rank.parse().ok().filter(|&it| it < MOST_RANKS && keyword.eq_ignore_ascii_case("rank"));
    let (rank, mut entry, mut cores) = (rank.ok_or(FORM)?, Entry::parse(host, place)?, None);
    if entry.is_excluded
        || entry.slots.is_some()
        || !matches!(entry.name, Name::Host(_) | Name::Nth(_))
    {
        return Err(format!("\"{host}\" is not a host's name, or +nN"));
    }
    for word in rest {
        match word.split_once('=').map(|(key, value)| (key.to_ascii_lowercase(), value)) {
            Some((key, list)) if ["slot", "slots"].contains(&&*key) && cores.is_none() => {
                cores = Some(list.into());
            }
            Some((key, _)) if key.starts_with("user") || key == "port" => entry.take(word)?,
            _ => return Err(format!("{FORM}, not \"{word}\"")),
        }
    }
    Ok((rank, entry, cores))
}

/// A host's cores by their logical numbers.
pub struct Numbering<'a> {
    machine: &'a Machine,
    sockets: Vec<Cpus>,
    cores: Vec<Cpus>,
}

impl<'a> Numbering<'a> {
    pub fn new(machine: &'a Machine, unit: Level) -> Self {
        let [sockets, cores] = [Level::Package, unit].map(|level| machine.topology.numbered(level));
        Self { machine, sockets, cores }
    }

    pub fn cpus(&self, pin: &Pin) -> Result<Cpus, String> {
        let of_term = |term: &Term| match pin.is_physical && !term.cores.is_empty() {
            true => self.machine.check(&term.cores).map(|()| term.cores.clone()),
            false => self.of_logical(term),
        };
        let cpus = pin.terms.iter().map(of_term).collect::<Result<Vec<_>, _>>();
        Ok(cpus.map_err(|why| format!("{}: {why}", pin.place))?.concat())
    }

    fn of_logical(&self, term: &Term) -> Result<Cpus, String> {
        let some = |objects: &[Cpus], numbers: &[usize], kind| match numbers {
            [] => Ok(objects.to_vec()),
            _ => pick(objects, numbers, kind),
        };
        let mut cores = Vec::new();
        match &term.sockets {
            None => cores = some(&self.cores, &term.cores, "core")?,
            Some(numbers) => {
                for socket in some(&self.sockets, numbers, "socket")? {
                    let own = self.cores.iter().filter(|core| socket.contains(&core[0]));
                    cores.extend(some(
                        &own.cloned().collect::<Vec<_>>(),
                        &term.cores,
                        "socket's core",
                    )?);
                }
            }
        }
        let mut cpus = Cpus::new();
        for core in cores {
            let threads: Vec<_> = core.into_iter().map(|cpu| vec![cpu]).collect();
            cpus.extend(some(&threads, &term.threads, "core's thread")?.concat());
        }
        Ok(cpus)
    }
}
