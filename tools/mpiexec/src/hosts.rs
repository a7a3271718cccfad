//! Host lists and host files, in Open MPI's syntax and in MPICH's.

use crate::options::count;
use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: String,
    pub slots: Option<usize>,
}

impl Host {
    /// Reads `NAME` or `NAME:SLOTS`.
    fn parse(word: &str) -> Result<Self, String> {
        let is_ipv6 = word.parse::<std::net::Ipv6Addr>().is_ok();
        let (name, slots) = match word.rsplit_once(':').filter(|_| !is_ipv6) {
            Some((name, slots)) => (name, Some(count(slots)?)),
            None => (word, None),
        };
        Ok(Self { name: name.into(), slots })
    }

    pub fn is_this_machine(&self) -> bool {
        let (name, own) = (self.name.to_ascii_lowercase(), own_name().to_ascii_lowercase());
        let is_short_for = |short: &str, full: &str| full.split('.').next() == Some(short);
        name == "localhost"
            || name.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
            || name == own
            || is_short_for(&name, &own)
            || is_short_for(&own, &name)
    }
}

pub fn own_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Reads `a:4,b`. A host with no number has one slot each time that it is named.
pub fn parse_list(list: &str) -> Result<Vec<Host>, String> {
    let words = list.split(',').map(str::trim).filter(|word| !word.is_empty());
    words
        .map(|word| Host::parse(word).map(|host| Host { slots: host.slots.or(Some(1)), ..host }))
        .collect::<Result<_, _>>()
        .map_err(|why| format!("--host {list}: {why}"))
}

pub fn read_file(path: &Path) -> Result<Vec<Host>, String> {
    let name = path.display();
    let text = mca_params::file::read_text(path).map_err(|why| format!("{name}: {why}"))?;
    parse_file(&text).map_err(|(line, why)| format!("{name}:{line}: {why}"))
}

fn parse_file(text: &str) -> Result<Vec<Host>, (usize, String)> {
    let hosts = (1..).zip(text.lines()).filter_map(|(number, line)| {
        let line = line.split('#').next().unwrap_or("").replace('=', " ");
        let words: Vec<_> = line.split_whitespace().collect();
        let (first, rest) = words.split_first()?;
        Some(parse_line(first, rest).map_err(|why| (number, why)))
    });
    hosts.collect()
}

fn parse_line(first: &str, rest: &[&str]) -> Result<Host, String> {
    let mut host = Host::parse(first)?;
    for pair in rest.chunks(2) {
        match pair {
            ["slots" | "cpu" | "count", slots] => host.slots = Some(count(slots)?),
            ["max_slots" | "max-slots", slots] => host.slots = host.slots.or(Some(count(slots)?)),
            _ => return Err(format!("expected HOST, HOST:N or HOST slots=N, not \"{}\"", pair[0])),
        }
    }
    Ok(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_syntaxes_give_the_same_hosts() {
        let hosts = parse_file("# rack 1\na slots=4 max_slots=8\n\nb:2 # spare\n::1\n").unwrap();
        let found: Vec<_> = hosts.iter().map(|host| (&*host.name, host.slots)).collect();
        assert_eq!(found, [("a", Some(4)), ("b", Some(2)), ("::1", None)]);
    }

    #[test]
    fn a_bad_line_is_named() {
        assert_eq!(parse_file("a\nb slots=many\n").unwrap_err().0, 2);
        assert_eq!(parse_file("a slot=2\n").unwrap_err().0, 1);
    }
}
