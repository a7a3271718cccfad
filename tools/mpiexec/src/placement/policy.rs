//! The words of `--map-by`, `--bind-to` and `--rank-by`.

use crate::options::count;
use serde::{Deserialize, Serialize};
use tutti_topology::{Cpus, Level, StandIn, cpus};

/// How the ranks of a host are laid out on its CPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Ranks are dealt out to the groups of this level. `None` leaves it to the binding.
    pub map_by: Option<Level>,
    /// Ranks for each of those groups, from `ppr:N`.
    pub per_group: Option<usize>,
    /// Whether neighbouring ranks go to different groups. `None` leaves it to the mapping.
    pub round_robin: Option<bool>,
    /// Whether a hardware thread counts as a core.
    pub counts_threads: bool,
    pub cores_per_rank: Option<usize>,
    /// The device whose cores are used first. Empty is the first adapter.
    pub near: Option<String>,
    pub binding: Binding,
    /// Whether ranks may share CPUs where the binding has too few.
    pub overloads: bool,
    /// Whether ranks of a fixed width are set as far apart as they can be.
    pub spreads: bool,
    /// The only cores to use, by their logical numbers. Empty allows all.
    pub cpu_list: Vec<usize>,
    /// By the kernel's numbers.
    pub excluded: Cpus,
    pub stand_in: Option<StandIn>,
    /// The settings that all this comes from, for messages.
    pub origin: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Binding {
    /// An equal share of the cores for each rank.
    #[default]
    Share,
    /// So many objects of a level.
    To(Level, usize),
    /// One set for each rank, by the kernel's numbers.
    Given(Vec<Cpus>),
    /// One core of the CPU list for each rank, in the list's order.
    Listed,
    /// One CPU for each rank, in the kernel's order.
    Numbered,
}

impl Binding {
    pub const NONE: Self = Self::To(Level::Machine, 1);
}

/// What `--map-by` and `--rank-by` say about hosts.
#[derive(Debug, Default)]
pub struct Spread {
    /// Whether hosts get equally many ranks, rather than being filled one after another.
    pub is_balanced: bool,
    /// Whether neighbouring ranks go to different hosts.
    pub in_turn: bool,
    pub oversubscribe: Option<bool>,
    pub no_local: bool,
    pub by_file: Option<FileKind>,
    pub file: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// `seq`: a host for each rank.
    Sequence,
    Ranks,
}

const LEVELS: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket";

impl Policy {
    pub fn unit(&self) -> Level {
        if self.counts_threads { Level::Thread } else { Level::Core }
    }

    pub fn set_map_by(&mut self, text: &str, spread: &mut Spread) -> Result<(), String> {
        let mut words = words(text).into_iter().peekable();
        // A modifier may stand alone.
        let mut object = words.next_if(|(_, value)| value.is_none()).unwrap_or_default().0;
        if object == "ppr" {
            self.per_group = Some(count(&words.next().unwrap_or_default().0)?);
            object = words.next().ok_or("write ppr:N:WHAT, such as ppr:2:socket")?.0;
        }
        let is_ppr = self.per_group.is_some();
        match (&*object, level(&object)) {
            (_, Some(level)) if is_ppr || level > Level::Core && level < Level::Machine => {
                self.map_by = Some(level);
            }
            (_, Some(Level::Thread | Level::Core)) => self.map_by = Some(Level::Machine),
            ("slot", _) => self.map_by = Some(Level::Machine),
            ("node", _) => (spread.is_balanced, spread.in_turn) = (true, true),
            ("" | "machine" | "board", _) if !is_ppr => {}
            ("seq", _) if !is_ppr => spread.by_file = Some(FileKind::Sequence),
            ("rankfile" | "rank_file", _) if !is_ppr => spread.by_file = Some(FileKind::Ranks),
            ("dist", _) if !is_ppr => {
                (self.near, self.map_by) = (Some("".into()), Some(Level::Machine))
            }
            _ => {
                return Err(format!("use slot, node, {LEVELS}, seq, rankfile, dist or ppr:N:WHAT"));
            }
        }
        self.counts_threads |= level(&object) == Some(Level::Thread);
        self.set_modifiers(&words.collect::<Vec<_>>(), spread)
    }

    pub fn set_modifiers(&mut self, words: &[Word], spread: &mut Spread) -> Result<(), String> {
        for (modifier, value) in words {
            match (&**modifier, *value) {
                ("pe", Some(cores)) => self.cores_per_rank = Some(count(cores)?),
                ("pe-list", Some(list)) => self.cpu_list = cpus::parse(list)?,
                ("file", Some(path)) if spread.by_file.is_some() => spread.file = Some(path.into()),
                ("device", Some(name)) if self.near.is_some() => self.near = Some(name.into()),
                ("ordered", None) => self.binding = Binding::Listed,
                ("hwtcpus", None) => self.counts_threads = true,
                ("span", None) => spread.is_balanced = true,
                ("nolocal", None) => spread.no_local = true,
                ("oversubscribe", None) => spread.oversubscribe = Some(true),
                ("nooversubscribe", None) => spread.oversubscribe = Some(false),
                ("corecpus" | "noinherit", None) => {}
                _ => {
                    return Err(format!(
                        "{modifier} is not PE=N, PE-LIST=CORES, ORDERED, HWTCPUS, SPAN, NOLOCAL, \
                         [NO]OVERSUBSCRIBE, or FILE=PATH after seq or rankfile"
                    ));
                }
            }
        }
        Ok(())
    }

    pub fn set_bind_to(&mut self, text: &str) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let mut parts = text.split(':');
        let mut words = parts.next().unwrap_or("").split(',');
        let object = words.next().unwrap_or("");
        self.binding = match object {
            "" => self.binding.clone(),
            "none" | "cpu-list" => Binding::NONE,
            "rr" => Binding::Numbered,
            "user" => {
                let sets = parts.next().unwrap_or("").split(',');
                let sets = sets.map(|set| cpus::parse(&set.replace('+', ",")));
                Binding::Given(sets.collect::<Result<_, _>>()?)
            }
            _ => {
                let cure = || format!("use none, {LEVELS}, cpu-list:ordered, rr or user:CPU,...");
                Binding::To(level(object).ok_or_else(cure)?, 1)
            }
        };
        for modifier in words.chain(parts.flat_map(|part| part.split(','))) {
            match (modifier, &mut self.binding, count(modifier)) {
                ("overload-allowed" | "overload", ..) => self.overloads = true,
                ("if-supported" | "no-overload", ..) => {}
                ("spread", ..) => self.spreads = true,
                ("ordered", binding, _) if object == "cpu-list" => *binding = Binding::Listed,
                // Hydra's `core:2` and `socket:2`.
                (_, Binding::To(level @ (Level::Thread | Level::Core), _), Ok(width)) => {
                    self.counts_threads |= *level == Level::Thread;
                    self.cores_per_rank = Some(width);
                }
                (_, Binding::To(_, objects), Ok(width)) => *objects = width,
                _ => return Err(format!("{modifier} is not a number, overload-allowed or spread")),
            }
        }
        Ok(())
    }

    pub fn set_rank_by(&mut self, text: &str, spread: &mut Spread) -> Result<(), String> {
        let text = text.to_ascii_lowercase();
        let (order, modifier) = text.split_once(':').unwrap_or((&text, "span"));
        let round_robin = match (order, level(order)) {
            ("", _) => return Ok(()),
            ("node", _) => self.round_robin,
            ("slot" | "fill", _) | (_, Some(Level::Thread | Level::Core)) => Some(false),
            ("span", _) | (_, Some(_)) if ["span", "fill"].contains(&modifier) => {
                Some(modifier == "span")
            }
            _ => return Err(format!("use slot, fill, span, node, {LEVELS}")),
        };
        (self.round_robin, spread.in_turn) = (round_robin, order == "node");
        spread.is_balanced |= spread.in_turn;
        Ok(())
    }
}

/// In lower case, with what follows its `=`.
type Word<'a> = (String, Option<&'a str>);

/// Commas separate words as colons do, but not in a file's name or a list of cores.
pub fn words(text: &str) -> Vec<Word<'_>> {
    let has_commas = |part: &str| {
        ["file=", "pe-list="].iter().any(|key| part.to_ascii_lowercase().starts_with(key))
    };
    let words =
        text.split(':').flat_map(|part| part.splitn(if has_commas(part) { 1 } else { 99 }, ','));
    let pairs =
        words.map(|word| word.split_once('=').map_or((word, None), |(key, it)| (key, Some(it))));
    pairs.map(|(key, value)| (key.to_ascii_lowercase(), value)).collect()
}

pub fn level(word: &str) -> Option<Level> {
    Some(match word {
        "hwthread" => Level::Thread,
        "core" => Level::Core,
        "l1" | "l1cache" | "l1dcache" | "l1ucache" => Level::L1Cache,
        "l2" | "l2cache" | "l2dcache" | "l2ucache" => Level::L2Cache,
        "l3" | "l3cache" | "l3dcache" | "l3ucache" => Level::L3Cache,
        "numa" => Level::Numa,
        "socket" | "package" => Level::Package,
        "node" | "machine" | "board" => Level::Machine,
        _ => return None,
    })
}
