//! What a check has exercised, over all the ranks of all its jobs.

use std::fmt::Write;

/// Features by topic, in the order in which they were first named.
#[derive(Default)]
pub struct Coverage(Vec<Feature>);

struct Feature {
    topic: String,
    name: String,
    is_exercised: bool,
}

impl Coverage {
    /// Reads the [`Self::lines`] of any number of ranks.
    pub fn of(lines: &str) -> Self {
        let mut coverage = Self::default();
        for line in lines.lines() {
            if let [flag, topic, name] = line.split('\t').collect::<Vec<_>>()[..] {
                coverage.note(topic, name, flag == "true");
            }
        }
        coverage
    }

    /// The trial on several channels does not count, since other components may have carried it.
    pub fn is_nothing_exercised(&self) -> bool {
        self.0.iter().all(|feature| !feature.is_exercised || feature.topic == "threads")
    }

    /// A line for each topic of which some feature was never exercised.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps: Vec<(&str, Vec<&str>)> = Vec::new();
        for Feature { topic, name, .. } in self.0.iter().filter(|it| !it.is_exercised) {
            match gaps.iter_mut().find(|(known, _)| known == topic) {
                Some((_, names)) => names.push(name),
                None => gaps.push((topic, vec![name])),
            }
        }
        gaps.into_iter().map(|(topic, names)| format!("{topic}: {}", names.join(", "))).collect()
    }

    pub(crate) fn note(&mut self, topic: &str, name: &str, is_exercised: bool) {
        match self.0.iter_mut().find(|it| it.name == name && it.topic == topic) {
            Some(known) => known.is_exercised |= is_exercised,
            None => self.0.push(Feature { topic: topic.into(), name: name.into(), is_exercised }),
        }
    }

    pub(crate) fn lines(&self) -> String {
        self.0.iter().fold(String::new(), |mut lines, Feature { topic, name, is_exercised }| {
            _ = writeln!(lines, "{is_exercised}\t{topic}\t{name}");
            lines
        })
    }
}
