//! A description that takes the place of the machine.

use crate::sysfs::Sysfs;
use crate::{Topology, cpus, synthetic, xml};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::{env, fs};

/// Tells a rank its CPUs on a machine that is made up, where it cannot be bound to them.
pub const CPUS_VARIABLE: &str = "TUTTI_CPUS";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StandIn {
    /// The parameter or variable that names it, with its value.
    origin: String,
    form: Form,
    /// Whether it describes the machine that it is used on. `None` leaves that to its CPUs.
    is_real: Option<bool>,
    /// Whether a host that lacks the file is to describe itself.
    is_optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Form {
    Xml(PathBuf),
    Synthetic(String),
}

impl StandIn {
    /// Holds the launcher's choice for its ranks, whatever their folder and variables.
    pub const VARIABLE: &str = "TUTTI_TOPOLOGY";

    /// From the values of `hwloc_base_topo_file` and `hwloc_base_topo_synthetic`, or else from
    /// hwloc's own variables.
    pub fn named(file: &str, synthetic: &str) -> Option<Self> {
        let variable = |name| env::var(name).unwrap_or_default();
        let choices = [
            ("hwloc_base_topo_synthetic", synthetic.into(), false),
            ("hwloc_base_topo_file", file.into(), true),
            ("HWLOC_SYNTHETIC", variable("HWLOC_SYNTHETIC"), false),
            ("HWLOC_XMLFILE", variable("HWLOC_XMLFILE"), true),
        ];
        let (name, value, is_file) = choices.into_iter().find(|(_, value, _)| !value.is_empty())?;
        Some(Self {
            origin: format!("{name}={value}"),
            form: match is_file {
                true => Form::Xml(std::path::absolute(&value).unwrap_or_else(|_| value.into())),
                false => Form::Synthetic(value),
            },
            is_real: variable("HWLOC_THISSYSTEM").parse::<i32>().ok().map(|flag| flag != 0),
            is_optional: false,
        })
    }

    /// What this process's launcher has chosen, or else as [`Self::named`].
    pub fn inherited(file: &str, synthetic: &str) -> Option<Self> {
        let handed = env::var(Self::VARIABLE).ok().and_then(|it| serde_json::from_str(&it).ok());
        handed.unwrap_or_else(|| Self::named(file, synthetic))
    }

    /// The value for [`Self::VARIABLE`].
    pub fn handover(choice: Option<&Self>) -> String {
        // A path that is not UTF-8 fails, and leaves each rank to its own settings.
        serde_json::to_string(&choice).unwrap_or_default()
    }

    /// For other hosts, once it is known how it fits the launcher's. A machine that is made up here
    /// is made up everywhere. A file about this host may be one that only this host has.
    pub fn after_use(self, here: &Topology) -> Self {
        match here.is_real() {
            true => Self { is_optional: true, ..self },
            false => Self { is_real: Some(false), ..self },
        }
    }

    pub(crate) fn load(&self) -> Result<Topology, String> {
        let machine = match &self.form {
            Form::Xml(path) if self.is_optional && !path.exists() => {
                return Ok(Topology::this_machine());
            }
            Form::Xml(path) => fs::read_to_string(path)
                .map_err(|why| format!("cannot read this file: {why}"))
                .and_then(|text| xml::parse(&text)),
            Form::Synthetic(text) => synthetic::parse(text),
        };
        let machine = machine.map_err(|why| format!("{self}: {why}"))?;
        let usable: Vec<_> =
            cpus::allowed().into_iter().filter(|cpu| machine.cpus.contains(cpu)).collect();
        let is_real = self.is_real.unwrap_or_else(|| {
            let online = Sysfs::at("/sys").online().unwrap_or_else(cpus::allowed);
            !usable.is_empty() && machine.cpus.iter().all(|cpu| online.contains(cpu))
        });
        if is_real && usable.is_empty() {
            return Err(format!(
                "{self}: this job may use none of its CPUs; unset HWLOC_THISSYSTEM"
            ));
        }
        let allowed = if is_real { usable } else { machine.cpus.clone() };
        Ok(Topology { source: Box::new(machine), allowed, is_real })
    }

    /// A synthetic machine that is never taken for this one.
    pub fn made_up(description: &str) -> Self {
        let (origin, form) = (format!("\"{description}\""), Form::Synthetic(description.into()));
        Self { origin, form, is_real: Some(false), is_optional: false }
    }
}

impl std::fmt::Display for StandIn {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.origin)
    }
}
