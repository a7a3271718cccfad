//! How settings travel: from `mpiexec` to each host, which adds its site's files, and from there to
//! the ranks, which read no file.

use crate::{Catalog, Error, machine, search};
use mca_params::{Export, Inputs, Layer, Notice, Setting, Severity, Source};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::Path;

const VARIABLE: &str = "TUTTI_SETTINGS";
/// Linux's limit on one variable, less room for its name.
pub(crate) const MOST_VARIABLE_BYTES: usize = (128 << 10) - 64;

/// What a host gives its ranks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Handover {
    /// For each parameter, the winners among the site's layers and among the user's, less the
    /// environment.
    pub settings: Vec<Setting>,
    /// Settings in the launcher's environment, about which it has said what there is to say.
    pub seen: Vec<Setting>,
    /// The user's files, for jobs that are spawned on other hosts. Left out if they are long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Inputs>,
    /// Likewise the `-x` options of this host's site files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exports: Vec<(Export, Source)>,
}

impl Handover {
    /// What this process's launcher left for it, if anything.
    pub fn received() -> Result<Option<Self>, Error> {
        let Ok(text) = std::env::var(VARIABLE) else { return Ok(None) };
        serde_json::from_str(&text).map_err(|why| Error::Handover { variable: VARIABLE, why })
    }

    /// For a job that a rank spawns. `own` is from the rank's environment.
    pub fn inputs(&mut self, own: &[Setting]) -> Inputs {
        let mut inputs = self.inputs.take().unwrap_or_else(|| {
            let users = self.settings.iter().filter(|it| !it.source.layer().is_sites());
            Inputs { direct: users.cloned().collect(), ..Inputs::default() }
        });
        inputs.direct.extend_from_slice(own);
        inputs
    }

    fn text(&self) -> String {
        // Strings and numbers always serialise.
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// What `mpiexec` gives each host.
#[derive(Serialize, Deserialize)]
pub struct JobSettings {
    inputs: Inputs,
    /// The notices of `mpiexec` itself, which are not repeated.
    said: Vec<String>,
    /// The parameters by which it has placed the ranks, with their values.
    placement: Vec<(String, String)>,
}

impl JobSettings {
    /// These settings with this host's files and sections. Its notices are only the new ones.
    pub fn on_this_host(&self, prefix: &Path) -> Result<Catalog, Error> {
        let folders = search::folders(prefix);
        let mut catalog =
            Catalog::gather(prefix, self.inputs.clone(), &folders, &machine::applies)?;
        for (name, value) in &self.placement {
            let is_in_file = |source: &Source| matches!(source, Source::File { .. });
            let param = catalog.registry.get(name);
            if let Some(param) = param.filter(|it| it.value != *value && is_in_file(&it.source)) {
                let message = format!(
                    "{name} = {} has no effect: ranks are placed by the settings of the host on \
                     which mpiexec runs",
                    param.spell(&param.value)
                );
                catalog.notices.push(Notice::warning(&param.source, message));
            }
        }
        catalog.notices.retain(|notice| !self.said.contains(&notice.to_string()));
        Ok(catalog)
    }
}

impl Catalog {
    pub fn job_settings(&self) -> JobSettings {
        let placement = self.params().iter().filter(|param| crate::is_placement(param));
        JobSettings {
            inputs: self.inputs.clone(),
            said: self.notices(Severity::Remark),
            placement: placement.map(|it| (it.name.clone(), it.value.clone())).collect(),
        }
    }

    /// The name and value of the variable from which [`Self::for_rank`] learns these settings.
    pub fn handover(&self) -> Result<(&'static str, String), Error> {
        let is_inherited = |setting: &Setting| setting.source.layer() == Layer::Environment;
        let (seen, mut settings): (Vec<_>, Vec<_>) =
            self.settings.values.iter().cloned().partition(is_inherited);
        settings.sort_by_key(|setting| setting.source.layer());
        settings.reverse();
        let (mut taken, home) = (HashSet::new(), search::home());
        settings.retain_mut(|setting| {
            let Some(param) = self.registry.get(&setting.name) else { return false };
            setting.value = param.joined(&setting.value, home.as_deref());
            taken.insert((&param.name, setting.source.layer().is_sites()))
        });
        let mut inputs = Some(self.inputs.clone()).filter(|inputs| !inputs.copies.is_empty());
        inputs.iter_mut().for_each(|inputs| inputs.direct.retain(|it| !is_inherited(it)));
        let mut exports = self.settings.exports.clone();
        exports.retain(|(_, source)| source.layer().is_sites());
        let mut handover = Handover { settings, seen, inputs, exports };
        let mut text = handover.text();
        if text.len() > MOST_VARIABLE_BYTES / 2 {
            (handover.inputs, handover.exports) = Default::default();
            text = handover.text();
        }
        let all = handover.settings.iter().chain(&handover.seen);
        match all.max_by_key(|setting| setting.value.len()) {
            Some(Setting { name, value, source }) if text.len() > MOST_VARIABLE_BYTES => {
                let message = format!(
                    "the settings are over the 128 KiB that ranks can be handed; shorten {name}, \
                     which has {} bytes",
                    value.len()
                );
                Err(mca_params::Error::at(source.clone(), message).into())
            }
            _ => Ok((VARIABLE, text)),
        }
    }
}

/// The places in `own` that the launcher cannot have commented on.
pub(crate) fn unseen(own: &[Setting], seen: &[Setting]) -> Vec<Source> {
    own.iter()
        .filter(|setting| !seen.contains(setting))
        .map(|setting| setting.source.clone())
        .collect()
}
