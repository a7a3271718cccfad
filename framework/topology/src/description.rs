//! A machine that is known in full, from a file or a synthetic description.

use crate::{Cpus, Level, Source};
use std::collections::HashMap;

#[derive(Default)]
pub(crate) struct Description {
    /// In rising order.
    pub cpus: Cpus,
    pub devices: Vec<Device>,
    objects: Vec<Object>,
    /// For a level and a CPU, a place in `objects`.
    holders: HashMap<(Level, usize), usize>,
}

struct Object {
    /// The kernel's number for it.
    number: usize,
    cpus: Cpus,
}

pub(crate) struct Device {
    pub name: String,
    pub is_adapter: bool,
    pub cpus: Cpus,
}

impl Description {
    /// Of the objects of one level that list a CPU, the smallest and then the lowest in number
    /// holds it: a GPU's or high-bandwidth memory node lists the CPUs of the node next to it.
    pub fn add(&mut self, level: Level, number: usize, mut cpus: Cpus) {
        cpus.sort_unstable();
        for &cpu in &cpus {
            let holder = self.holders.entry((level, cpu)).or_insert(self.objects.len());
            let is_beaten = |old: &Object| (cpus.len(), number) < (old.cpus.len(), old.number);
            if self.objects.get(*holder).is_some_and(is_beaten) {
                *holder = self.objects.len();
            }
        }
        self.objects.push(Object { number, cpus });
    }

    fn holder(&self, level: Level, cpu: usize) -> Option<&Object> {
        self.holders.get(&(level, cpu)).map(|&place| &self.objects[place])
    }
}

impl Source for Description {
    fn sharing(&self, level: Level, cpu: usize) -> Option<Cpus> {
        self.holder(level, cpu).map(|object| object.cpus.clone())
    }

    fn memory_node(&self, cpu: usize) -> Option<usize> {
        self.holder(Level::Numa, cpu).map(|node| node.number)
    }

    fn near(&self, device: &str) -> Option<Cpus> {
        self.devices.iter().find(|it| it.name == device).map(|it| it.cpus.clone())
    }

    fn adapters(&self) -> Vec<String> {
        self.devices.iter().filter(|it| it.is_adapter).map(|it| it.name.clone()).collect()
    }
}
