//! Host lists and host files, in the syntax of Open MPI, Hydra and Intel MPI.

use super::ranges;
use crate::options::MOST_RANKS;
use std::net::Ipv6Addr;

/// A line of a host file, or an item of a list.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    pub name: Name,
    /// The file and line, or the flag or variable.
    pub place: String,
    pub is_excluded: bool,
    pub slots: Option<usize>,
    pub max_slots: Option<usize>,
    pub user: Option<String>,
    pub port: Option<u16>,
    /// As for `--bind-to`.
    pub binding: Option<String>,
    /// A word with no key: a number of slots, or in a file for `--map-by seq` the rank's cores.
    pub bare: Option<String>,
    /// The keys that have no effect.
    pub ignored: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Name {
    Host(String),
    /// `+n2`: by its place in the allocation or the host file.
    Nth(usize),
    /// `+e:2`: so many of the hosts that nothing has taken yet.
    Empty(usize),
    /// `+e`
    #[default]
    AllEmpty,
}

impl Entry {
    /// Reads `[^][USER@]HOST[:SLOTS]`, where `HOST` is a name, an address, `+nN` or `+e`.
    pub fn parse(word: &str, place: &str) -> Result<Self, String> {
        let mut entry = Self { place: place.into(), ..Self::default() };
        let excluded = word.strip_prefix("!^").or(word.strip_prefix('^'));
        entry.is_excluded = excluded.is_some();
        let mut word = excluded.unwrap_or(word);
        if let Some((user, host)) = word.split_once('@') {
            (entry.user, word) = (Some(checked(user, "user")?), host);
        }
        let is_ipv6 = word.split('%').next().is_some_and(|it| it.parse::<Ipv6Addr>().is_ok());
        let (name, count) = word.split_once(':').filter(|_| !is_ipv6).unwrap_or((word, "*"));
        let count = (!["*", "auto"].contains(&count)).then(|| number(count)).transpose()?;
        (entry.name, entry.slots) = match name.strip_prefix("+n").or(name.strip_prefix("+N")) {
            Some(index) => (Name::Nth(number(index)?), count),
            None if name.eq_ignore_ascii_case("+e") => {
                (count.map_or(Name::AllEmpty, Name::Empty), None)
            }
            None => (Name::Host(checked(name, "host")?), count),
        };
        Ok(entry)
    }

    /// Takes `KEY=VALUE`, or a word with no key.
    pub fn take(&mut self, word: &str) -> Result<(), String> {
        let Some((key, value)) = word.split_once('=') else {
            return match self.bare.replace(word.into()) {
                None if word.starts_with(|first: char| first.is_ascii_digit()) => Ok(()),
                _ => Err(format!("expected HOST, HOST:N or HOST slots=N, not \"{word}\"")),
            };
        };
        let set = |field: &mut Option<usize>| match field.replace(number(value)?) {
            Some(old) if Some(old) != *field => {
                Err(format!("{word} contradicts the {old} before it"))
            }
            _ => Ok(()),
        };
        match &*key.to_ascii_lowercase().replace('-', "_") {
            "slots" | "slot" | "cpu" | "count" => set(&mut self.slots)?,
            "max_slots" | "slots_max" | "max_cpu" | "cpu_max" | "max_count" | "count_max" => {
                set(&mut self.max_slots)?
            }
            "username" | "user_name" | "user" => self.user = Some(checked(value, "user")?),
            "port" => self.port = Some(value.parse().map_err(|_| format!("{word} is no port"))?),
            "binding" => self.binding = Some(value.into()),
            "boards" | "sockets" | "sockets_per_board" | "cores" | "cores_per_socket" | "ifhn" => {
                self.ignored.push(key.to_ascii_lowercase());
            }
            _ => {
                return Err(format!(
                    "{key}= is not slots=, max_slots=, username=, port= or binding="
                ));
            }
        }
        match (self.slots, self.max_slots) {
            (Some(slots), Some(most)) if slots > most => {
                Err(format!("slots={slots} is more than max_slots={most}; lower it"))
            }
            _ => Ok(()),
        }
    }

    /// Takes a word with no key for the number of slots.
    pub fn with_bare_slots(mut self) -> Result<Self, String> {
        if let Some(word) = self.bare.take() {
            self.take(&format!("slots={word}")).map_err(|why| format!("{}: {why}", self.place))?;
        }
        Ok(self)
    }
}

/// A name will be a word of an ssh command line.
fn checked(name: &str, kind: &str) -> Result<String, String> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "-_.:%".contains(letter);
    if name.is_empty() || name.starts_with(['-', '.']) || !name.chars().all(is_allowed) {
        return Err(format!("\"{name}\" is not a {kind} name"));
    }
    Ok(name.into())
}

fn number(text: &str) -> Result<usize, String> {
    let number = text.parse().ok().filter(|&number| number <= MOST_RANKS);
    number.ok_or_else(|| format!("\"{text}\" is not a whole number from 0 to {MOST_RANKS}"))
}

/// Reads `a:4,b,c[1-2]:*`. A host with no number has `slots`.
pub fn parse_list(list: &str, place: &str, slots: Option<usize>) -> Result<Vec<Entry>, String> {
    let entry = |word: &String| {
        let entry = Entry::parse(word, place)?;
        let has_all = word.ends_with(":*") || word.ends_with(":auto") || word.starts_with("+e");
        Ok(Entry { slots: entry.slots.or(slots.filter(|_| !has_all)), ..entry })
    };
    let entries = ranges::expand_all(list).and_then(|words| words.iter().map(entry).collect());
    match entries {
        Ok::<Vec<_>, String>(entries) if entries.is_empty() => {
            Err(format!("{place} names no host; name one, or leave it out"))
        }
        entries => entries.map_err(|why| format!("{place}: {why}")),
    }
}

/// A file's entries, which may be none.
pub fn read_file(path: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    for (place, line) in lines(path)? {
        parse_line(&line, &place, &mut entries).map_err(|why| format!("{place}: {why}"))?;
    }
    Ok(entries)
}

fn parse_line(line: &str, place: &str, entries: &mut Vec<Entry>) -> Result<(), String> {
    let mut words = words(line);
    // A rank file serves as a host file, with a slot for each line.
    if let [keyword, rank, ..] = &words[..]
        && let Some((_, host)) = rank.split_once('=').filter(|_| keyword == "rank")
    {
        words = vec![host.into(), "1".into()];
    }
    for name in ranges::expand_all(&words[0])? {
        let mut entry = Entry::parse(&name, place)?;
        words[1..].iter().try_for_each(|word| entry.take(word))?;
        entries.push(entry);
    }
    Ok(())
}

/// With no blanks around a `=`.
pub fn words(line: &str) -> Vec<String> {
    let tight = line.split('=').map(str::trim).collect::<Vec<_>>().join("=");
    tight.split_whitespace().map(String::from).collect()
}

/// The lines of a file that hold more than comments (`#`, `//` and `/* */`), each after its place.
pub fn lines(path: &str) -> Result<Vec<(String, String)>, String> {
    let text =
        mca_params::file::read_text(path.as_ref()).map_err(|why| format!("{path}: {why}"))?;
    let (mut lines, mut opened) = (Vec::new(), None);
    for (number, mut rest) in (1..).zip(text.lines()) {
        let mut line = String::new();
        loop {
            if opened.is_some() {
                let Some((_, after)) = rest.split_once("*/") else { break };
                (rest, opened) = (after, None);
            }
            let end = ["#", "//", "/*"].iter().filter_map(|mark| rest.find(mark)).min();
            let (kept, comment) = rest.split_at(end.unwrap_or(rest.len()));
            line = format!("{line} {kept}");
            let Some(after) = comment.strip_prefix("/*") else { break };
            (rest, opened) = (after, Some(number));
        }
        if !line.trim().is_empty() {
            lines.push((format!("{path}:{number}"), line));
        }
    }
    opened.map_or(Ok(lines), |number| Err(format!("{path}:{number}: this /* has no */")))
}
