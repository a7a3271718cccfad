//! Passes what a launcher has read to its ranks, so that files are read once for a job.

use crate::{Catalog, Error};
use mca_params::{Layer, Setting, Source};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;

const VARIABLE: &str = "TUTTI_SETTINGS";

#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    /// For each parameter, the winner among the layers other than the environment.
    pub settings: Vec<Setting>,
    /// Settings in the launcher's environment, about which it has said what there is to say.
    pub seen: Vec<Setting>,
}

impl Handover {
    /// What this process's launcher left for it, if anything.
    pub fn received() -> Result<Option<Self>, Error> {
        let Ok(text) = std::env::var(VARIABLE) else { return Ok(None) };
        serde_json::from_str(&text).map_err(|why| Error::Handover { variable: VARIABLE, why })
    }
}

impl Catalog {
    /// The name and value of the variable from which [`Self::for_rank`] learns these settings.
    pub fn handover(&self) -> (&'static str, String) {
        let (seen, mut settings): (Vec<_>, Vec<_>) = (self.settings.values.iter().cloned())
            .partition(|setting| setting.source.layer() == Layer::Environment);
        let mut taken = HashSet::new();
        settings.reverse();
        settings.retain(|setting| {
            self.registry.get(&setting.name).is_some_and(|param| taken.insert(&param.name))
        });
        // Strings and numbers always serialise.
        (VARIABLE, serde_json::to_string(&Handover { settings, seen }).unwrap_or_default())
    }
}

/// The places in `own` that the launcher cannot have commented on.
pub(crate) fn unseen(own: &[Setting], seen: &[Setting]) -> Vec<Source> {
    own.iter()
        .filter(|setting| !seen.contains(setting))
        .map(|setting| setting.source.clone())
        .collect()
}
