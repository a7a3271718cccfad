//! All ranks' records, with their sites and groups numbered alike.

use crate::Error;
use crate::diagnosis::{Spot, Symbols};
use std::collections::HashMap;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use tutti_launch_protocol::profile::{Doing, Place, Record, Run};

pub struct Job {
    pub size: u32,
    /// In order of rank. Some may be missing.
    pub records: Vec<Record>,
    /// For each record, the job's number for each of its sites. Intervals have those numbers already.
    pub site_numbers: Vec<Vec<u32>>,
    pub sites: Vec<Site>,
    pub groups: Vec<Vec<Run>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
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

pub fn record_files(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(Record::folder_in(folder)).into_iter().flatten().flatten();
    let is_rank = |path: &PathBuf| {
        path.file_name().and_then(|name| name.to_str()).is_some_and(|it| it.parse::<u32>().is_ok())
    };
    entries.map(|entry| entry.path()).filter(is_rank).collect()
}

impl Job {
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let load =
            |path: PathBuf| Record::load(&path).map_err(|why| format!("{}: {why}", path.display()));
        let mut records =
            record_files(folder).into_iter().map(load).collect::<Result<Vec<_>, _>>()?;
        records.sort_by_key(|record| record.rank);
        let Some(&Record { job, size, .. }) = records.first() else {
            let folder = Record::folder_in(folder);
            return Err(format!(
                "no rank has left a record in {}: they ended at once, or cannot see that folder",
                folder.display()
            )
            .into());
        };
        // The rest are of an earlier job that had more ranks.
        records.retain(|record| record.job == job);

        let (mut symbols, mut names) = (Symbols::default(), HashMap::new());
        let (mut sites, mut groups) = (Numbering::default(), Numbering::default());
        let mut site_numbers = Vec::new();
        for record in &mut records {
            let number_of = |site: &tutti_launch_protocol::profile::Site| {
                let name = || name_of(&site.place, &mut symbols);
                let place = names.entry(site.place.clone()).or_insert_with(name).clone();
                sites.number_of(Site { call: site.call.clone(), place })
            };
            let own_sites = Vec::from_iter(record.sites.iter().map(number_of));
            let own_groups = Vec::from_iter(record.groups.drain(..).map(|it| groups.number_of(it)));
            for interval in &mut record.intervals {
                let of = |site: u32| own_sites[site as usize];
                interval.doing = match interval.doing {
                    Doing::Computing { after, before } => {
                        Doing::Computing { after: of(after), before: before.map(of) }
                    }
                    Doing::Alone { site } => Doing::Alone { site: of(site) },
                    Doing::Together { site, group } => {
                        Doing::Together { site: of(site), group: own_groups[group as usize] }
                    }
                };
            }
            site_numbers.push(own_sites);
        }
        Ok(Self { size, records, site_numbers, sites: sites.in_order, groups: groups.in_order })
    }

    pub fn is_complete(&self) -> bool {
        self.records.len() == self.size as usize && self.records.iter().all(|it| it.is_final)
    }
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

struct Numbering<T> {
    numbers: HashMap<T, u32>,
    in_order: Vec<T>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { numbers: HashMap::new(), in_order: Vec::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbering<T> {
    fn number_of(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with_key(|value| {
            self.in_order.push(value.clone());
            self.in_order.len() as u32 - 1
        })
    }
}
