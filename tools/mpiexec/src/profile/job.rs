//! Ranks' records, merged: each host's agent merges its own, and `mpiexec` merges the hosts'.

use crate::diagnosis::{Spot, Symbols};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::Hash;
use std::path::PathBuf;
use tutti_launch_protocol::profile::{Doing, Place, Record, Run};

/// All of a job's ranks, or some of them.
#[derive(Serialize, Deserialize)]
pub struct Job {
    identity: u64,
    pub size: u32,
    pub command: Vec<String>,
    /// What cannot be summed. Sites and groups go by the numbers here.
    pub records: Vec<Record>,
    pub sites: Numbering<Site>,
    /// The calls, nanoseconds and bytes of each site.
    pub totals: Vec<[u64; 3]>,
    pub groups: Numbering<Vec<Run>>,
    /// As [`Record::sizes`].
    pub sizes: Vec<u64>,
}

impl std::fmt::Debug for Job {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the profile of {} rank(s)", self.records.len())
    }
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Site {
    pub call: String,
    /// A line, or else a function, or else an offset in a file.
    pub place: Option<String>,
}

impl Site {
    pub fn name(&self) -> &str {
        self.place.as_ref().unwrap_or(&self.call)
    }
}

impl Job {
    /// Merges the records in those files into `whole`, and leaves that in order of rank.
    pub fn read(files: Vec<PathBuf>, whole: &mut Option<Self>) -> Result<(), String> {
        let (mut symbols, mut names) = (Symbols::default(), HashMap::new());
        for path in files {
            let record = Record::load(&path).map_err(|why| format!("{}: {why}", path.display()))?;
            let name = |place: &Place| {
                names.entry(place.clone()).or_insert_with(|| name_of(place, &mut symbols)).clone()
            };
            Self::of_rank(record, name).merge_into(whole);
        }
        if let Some(Self { records, .. }) = whole {
            records.sort_by_key(|record| record.rank);
            records.dedup_by_key(|record| record.rank);
        }
        Ok(())
    }

    fn of_rank(mut record: Record, mut name: impl FnMut(&Place) -> Option<String>) -> Self {
        let split = |it: tutti_launch_protocol::profile::Site| {
            (Site { call: it.call, place: name(&it.place) }, [it.calls, it.time, it.bytes])
        };
        let (sites, totals) = std::mem::take(&mut record.sites).into_iter().map(split).unzip();
        Self {
            identity: record.job,
            size: record.size,
            command: std::mem::take(&mut record.command),
            sites: Numbering::of(sites),
            totals,
            groups: Numbering::of(std::mem::take(&mut record.groups)),
            sizes: std::mem::take(&mut record.sizes),
            records: vec![record],
        }
    }

    pub fn merge_into(mut self, whole: &mut Option<Self>) {
        let whole = whole.get_or_insert_with(|| Self {
            command: Vec::new(),
            records: Vec::new(),
            sites: Numbering::of(Vec::new()),
            totals: Vec::new(),
            groups: Numbering::of(Vec::new()),
            sizes: vec![0; self.sizes.len()],
            ..self
        });
        // Otherwise it is of an earlier job that had more ranks.
        if self.identity != whole.identity {
            return;
        }
        if whole.command.is_empty() || self.records.iter().any(|record| record.rank == 0) {
            whole.command = self.command;
        }
        let (sites, groups) = (whole.sites.take_in(self.sites), whole.groups.take_in(self.groups));
        whole.totals.resize(whole.sites.len(), [0; 3]);
        sites
            .iter()
            .zip(&self.totals)
            .for_each(|(&site, it)| add(&mut whole.totals[site as usize], it));
        add(&mut whole.sizes, &self.sizes);
        self.records.iter_mut().for_each(|record| renumber(record, &sites, &groups));
        whole.records.append(&mut self.records);
    }

    pub fn is_complete(&self) -> bool {
        self.records.len() == self.size as usize && self.records.iter().all(|it| it.is_final)
    }
}

fn add(sums: &mut [u64], more: &[u64]) {
    sums.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
}

fn renumber(record: &mut Record, sites: &[u32], groups: &[u32]) {
    let of = |site: u32| sites[site as usize];
    for interval in &mut record.intervals {
        interval.doing = match interval.doing {
            Doing::Computing { after, before } => {
                Doing::Computing { after: of(after), before: before.map(of) }
            }
            Doing::Alone { site } => Doing::Alone { site: of(site) },
            Doing::Together { site, group } => {
                Doing::Together { site: of(site), group: groups[group as usize] }
            }
        };
    }
    record.trace.iter_mut().flat_map(|trace| &mut trace.calls).for_each(|call| call.0 = of(call.0));
}

fn name_of(place: &Place, symbols: &mut Symbols) -> Option<String> {
    let frame = match place {
        Place::ReturnAddress(frame) => frame,
        Place::Line(line) => return Some(line.clone()),
        Place::Unknown => return None,
    };
    let Spot { function, line } = symbols.look_up(frame, true);
    let without_parameters =
        |name: String| name.split('(').find(|it| !it.is_empty()).map(String::from);
    let in_file = || Some(format!("{}+{:#x}", frame.file.file_name()?.display(), frame.offset));
    line.or_else(|| function.and_then(without_parameters)).or_else(in_file)
}

/// Values, each known by its place in a list.
#[derive(Serialize, Deserialize)]
pub struct Numbering<T> {
    in_order: Vec<T>,
    /// Kept only by the one that others are merged into.
    #[serde(skip, default = "HashMap::new")]
    numbers: HashMap<T, u32>,
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn of(in_order: Vec<T>) -> Self {
        Self { in_order, numbers: HashMap::new() }
    }

    /// Returns the number here of each of `other`'s values.
    fn take_in(&mut self, other: Self) -> Vec<u32> {
        let number_of = |value: T| {
            *self.numbers.entry(value).or_insert_with_key(|value| {
                self.in_order.push(value.clone());
                self.in_order.len() as u32 - 1
            })
        };
        other.in_order.into_iter().map(number_of).collect()
    }
}

impl<T> std::ops::Deref for Numbering<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.in_order
    }
}
