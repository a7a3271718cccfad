//! The machine as Linux describes it. Each file costs some microseconds, and a large host has
//! thousands, so none is read before it is needed.

use crate::{Cpus, Level, Source, cpus};
use std::cell::OnceCell;
use std::fs;
use std::path::PathBuf;

const CPU: &str = "devices/system/cpu";
const NODE: &str = "devices/system/node";

#[derive(Default)]
pub(crate) struct Sysfs {
    root: PathBuf,
    threads: OnceCell<Option<Threads>>,
    /// The memory nodes that have CPUs, by number.
    nodes: OnceCell<Vec<(usize, Cpus)>>,
    #[cfg(test)]
    pub reads: std::sync::Arc<std::sync::atomic::AtomicUsize>,
}

/// The rule by which the hardware threads of every core are numbered.
#[derive(Clone, Copy)]
struct Threads {
    per_core: usize,
    /// From one of a core's threads to the next.
    stride: usize,
}

impl Threads {
    fn of(self, cpu: usize) -> Cpus {
        let first = cpu - cpu / self.stride % self.per_core * self.stride;
        (0..self.per_core).map(|thread| first + thread * self.stride).collect()
    }
}

impl Sysfs {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), ..Self::default() }
    }

    pub fn online(&self) -> Option<Cpus> {
        self.list(&format!("{CPU}/online"))
    }

    fn read(&self, path: &str) -> Option<String> {
        #[cfg(test)]
        self.reads.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        fs::read_to_string(self.root.join(path)).ok()
    }

    fn list(&self, path: &str) -> Option<Cpus> {
        cpus::parse(&self.read(path)?).ok()
    }

    fn siblings(&self, cpu: usize) -> Option<Cpus> {
        self.list(&format!("{CPU}/cpu{cpu}/topology/thread_siblings_list"))
    }

    /// Saves a read for each core, where the first, a middle and the last core follow one of the two
    /// usual rules. Hosts with cores of two kinds, or with CPUs that are offline, do not.
    fn threads(&self) -> Option<Threads> {
        if self.list(&format!("{CPU}/smt/active")) == Some(vec![0]) {
            return Some(Threads { per_core: 1, stride: 1 });
        }
        let (online, first) = (self.online()?, self.siblings(0)?);
        let rule = Threads { per_core: first.len(), stride: *first.get(1)? };
        let count = online.len();
        let is_usual = rule.stride == 1 || rule.stride * rule.per_core == count;
        let holds = |cpu| self.siblings(cpu) == Some(rule.of(cpu));
        let is_whole = online[count - 1] == count - 1 && first == rule.of(0);
        (is_usual && is_whole && holds(count / 3) && holds(count - 1)).then_some(rule)
    }

    fn node_of(&self, cpu: usize) -> Option<&(usize, Cpus)> {
        let nodes = self.nodes.get_or_init(|| {
            let numbers = self.list(&format!("{NODE}/has_cpu")).unwrap_or_default();
            let node = |it| Some((it, self.list(&format!("{NODE}/node{it}/cpulist"))?));
            numbers.into_iter().filter_map(node).collect()
        });
        nodes.iter().find(|(_, cpus)| cpus.binary_search(&cpu).is_ok())
    }

    /// A cache for data. Its folder's number is usually its level, with L1's data in 0.
    fn cache(&self, cpu: usize, level: usize) -> Option<Cpus> {
        let folder = |index| format!("{CPU}/cpu{cpu}/cache/index{index}");
        let has = |index, file, wanted: &str| {
            self.read(&format!("{}/{file}", folder(index))).is_some_and(|it| it.trim() == wanted)
        };
        let index = (0..=level).rev().find(|&index| {
            has(index, "level", &level.to_string()) && !has(index, "type", "Instruction")
        })?;
        self.list(&format!("{}/shared_cpu_list", folder(index)))
    }
}

impl Source for Sysfs {
    fn sharing(&self, level: Level, cpu: usize) -> Option<Cpus> {
        match level {
            Level::Thread => Some(vec![cpu]),
            Level::Core => match self.threads.get_or_init(|| self.threads()) {
                Some(rule) => Some(rule.of(cpu)),
                None => self.siblings(cpu),
            },
            Level::L1Cache => self.cache(cpu, 1),
            Level::L2Cache => self.cache(cpu, 2),
            Level::L3Cache => self.cache(cpu, 3),
            Level::Numa => self.node_of(cpu).map(|(_, cpus)| cpus.clone()),
            Level::Package => self.list(&format!("{CPU}/cpu{cpu}/topology/core_siblings_list")),
            Level::Machine => self.online(),
        }
    }

    fn memory_node(&self, cpu: usize) -> Option<usize> {
        self.node_of(cpu).map(|&(number, _)| number)
    }

    fn near(&self, device: &str) -> Option<Cpus> {
        let in_class = |class| self.list(&format!("class/{class}/{device}/device/local_cpulist"));
        in_class("infiniband").or_else(|| in_class("net"))
    }

    fn adapters(&self) -> Vec<String> {
        let entries = self.root.join("class/infiniband").read_dir().into_iter().flatten().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|it| it.file_name().into_string().ok()).collect();
        names.sort();
        names
    }
}
