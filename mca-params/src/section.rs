//! Parts of a file that apply only on some hosts, or in some partitions.

use crate::setting::excerpt;
use crate::{Settings, Source, nearest, pattern};
use serde::{Deserialize, Serialize};

/// What a condition asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// The host's name.
    Host,
    /// The job's partition or queue.
    Partition,
    /// The instruction set, such as `aarch64`.
    Arch,
    /// The processor's model name.
    Cpu,
    /// An RDMA device or a network interface, or its driver.
    Adapter,
    /// A file that exists.
    Path,
}

impl Fact {
    const ALL: [(&str, Self); 6] = [
        ("host", Self::Host),
        ("partition", Self::Partition),
        ("arch", Self::Arch),
        ("cpu", Self::Cpu),
        ("adapter", Self::Adapter),
        ("path", Self::Path),
    ];

    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|&(_, fact)| fact).ok_or_else(|| match Self::meant_by(name) {
            Some(guess) => format!("there is no condition {name}; did you mean {guess}?"),
            None => format!("there is no condition \"{}\"; use {}", excerpt(name), Self::names()),
        })
    }

    /// The name that `name` is likely a slip for.
    pub(crate) fn meant_by(name: &str) -> Option<&'static str> {
        nearest(name, Self::ALL.map(|(name, _)| name))
    }

    fn names() -> String {
        Self::ALL.map(|(name, _)| name).join(", ")
    }
}

/// Such as `host=n[01-16],gpu*`, or `adapter=^mlx*`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub fact: Fact,
    /// It holds if no pattern fits, and not if any does.
    pub negated: bool,
    /// For [`crate::matches`].
    pub patterns: Vec<String>,
}

impl Condition {
    pub(crate) fn parse(name: &str, list: &str) -> Result<Self, String> {
        let (fact, list) = (Fact::named(name)?, list.trim());
        let patterns = list.strip_prefix('^').unwrap_or(list);
        if patterns.contains('^') {
            return Err("^ goes once, at the front, and excludes every name after it".into());
        }
        let patterns = pattern::split(patterns)?;
        if patterns.is_empty() {
            return Err(format!("the condition {name} has no value"));
        }
        if fact == Fact::Path && !patterns.iter().all(|path| path.starts_with('/')) {
            return Err("the condition path takes paths that start with /".into());
        }
        if fact == Fact::Host && patterns.iter().any(|host| host.contains(char::is_whitespace)) {
            return Err("the names of hosts are separated by commas".into());
        }
        Ok(Self { fact, negated: list.starts_with('^'), patterns })
    }
}

/// Settings that apply where all the conditions hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub conditions: Vec<Condition>,
    /// Where it begins.
    pub source: Source,
    pub settings: Settings,
}

impl Section {
    pub(crate) fn new(conditions: Vec<Condition>, source: Source) -> Result<Self, String> {
        if conditions.is_empty() {
            return Err(format!("this section needs a condition on one of {}", Fact::names()));
        }
        let is_repeated = |(index, one): (usize, &Condition)| {
            let is_twin = |other: &Condition| other.fact == one.fact && !other.negated;
            let has_one_value = !matches!(one.fact, Fact::Adapter | Fact::Path);
            has_one_value && !one.negated && conditions[..index].iter().any(is_twin)
        };
        if conditions.iter().enumerate().any(is_repeated) {
            return Err("all conditions must hold; to allow several names, write host=a,b".into());
        }
        Ok(Self { conditions, source, settings: Settings::default() })
    }
}
