//! The words of `--map-by`, `--bind-to` and `--rank-by`.

use super::Level;
use crate::options::count;
use serde::{Deserialize, Serialize};

/// How ranks are to be laid out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Ranks are dealt out to the groups of this level.
    pub map_by: Level,
    /// Ranks for each of those groups, from `ppr:N`.
    pub per_group: Option<usize>,
    /// Whether neighbouring ranks go to different groups.
    pub round_robin: bool,
    /// Whether neighbouring ranks go to different hosts.
    pub by_host: bool,
    /// What counts as a core.
    pub unit: Level,
    pub units_per_rank: Option<usize>,
    /// `None` gives each rank an equal share.
    pub bind_to: Option<Level>,
    pub oversubscribe: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            map_by: Level::Machine,
            per_group: None,
            round_robin: true,
            by_host: false,
            unit: Level::Core,
            units_per_rank: None,
            bind_to: None,
            oversubscribe: true,
        }
    }
}

impl Policy {
    pub fn set_map_by(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let mut parts = text.split([':', ',']);
        let mut object = parts.next().unwrap_or("");
        if object == "ppr" {
            self.per_group = Some(count(parts.next().unwrap_or(""))?);
            self.round_robin = false;
            object = parts.next().ok_or("write ppr:N:WHAT, such as ppr:2:socket")?;
        }
        match level(object) {
            Some(Level::Thread) if self.per_group.is_none() => self.unit = Level::Thread,
            Some(Level::Thread) => (self.unit, self.map_by) = (Level::Thread, Level::Thread),
            Some(Level::Core) if self.per_group.is_none() => {}
            Some(level) => self.map_by = level,
            None if object == "node" => self.by_host = self.per_group.is_none(),
            None if matches!(object, "" | "slot") => {}
            None => return Err("use slot, node, hwthread, core, numa, socket or ppr:N:WHAT".into()),
        }
        for modifier in parts {
            match modifier.split_once('=').unwrap_or((modifier, "")) {
                ("pe", cores) => self.units_per_rank = Some(count(cores)?),
                ("hwtcpus", "") => self.unit = Level::Thread,
                ("nooversubscribe", "") => self.oversubscribe = false,
                ("oversubscribe" | "span" | "corecpus", "") => {}
                _ => return Err(format!("{modifier} is not PE=N, HWTCPUS or [NO]OVERSUBSCRIBE")),
            }
        }
        Ok(())
    }

    pub fn set_bind_to(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let mut parts = text.split([':', ',']);
        self.bind_to = match parts.next().unwrap_or("") {
            "" => None,
            "none" => Some(Level::Machine),
            object => Some(level(object).ok_or("use none, hwthread, core, numa or socket")?),
        };
        for modifier in parts {
            match modifier {
                "overload-allowed" | "if-supported" => {}
                // Hydra's `core:2`.
                cores => self.units_per_rank = Some(count(cores)?),
            }
        }
        Ok(())
    }

    pub fn set_rank_by(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let order = text.split(':').next().unwrap_or("");
        self.by_host = order == "node";
        self.round_robin = match order {
            "slot" | "fill" | "core" | "hwthread" => false,
            "span" | "node" | "socket" | "package" | "numa" => true,
            _ => return Err("use slot, fill, core, span, node, socket or numa".into()),
        };
        Ok(())
    }
}

fn level(word: &str) -> Option<Level> {
    match word {
        "hwthread" => Some(Level::Thread),
        "core" => Some(Level::Core),
        "numa" => Some(Level::Numa),
        "socket" | "package" => Some(Level::Package),
        _ => None,
    }
}
