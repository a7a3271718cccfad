//! Figures that components keep.

use crate::report::locked;
use std::cell::Cell;
use std::sync::Mutex;
use tutti_abi::CounterKind;
use tutti_sync::lock::{Held, Locked};

/// One figure of one component.
pub struct Counter {
    pub name: String,
    pub kind: CounterKind,
    pub help: String,
    /// What each channel has counted, with its number.
    parts: Mutex<Vec<(usize, &'static ChannelCount)>>,
}

/// It has its cache line to itself.
#[repr(align(64))]
struct ChannelCount(Locked<Cell<u64>>);

impl Counter {
    /// Over all channels.
    pub fn value(&self, held: &Held) -> u64 {
        let parts = locked(&self.parts);
        let parts = parts.iter().map(|(_, part)| part.0.get(held).get());
        if self.kind == CounterKind::PEAK {
            parts.fold(0, u64::max)
        } else {
            parts.fold(0, u64::wrapping_add)
        }
    }

    /// For the instance on `channel`, which changes it under that channel's lock.
    pub(crate) fn part(&self, channel: usize) -> *mut u64 {
        let mut parts = locked(&self.parts);
        let known = parts.iter().find(|part| part.0 == channel).map(|part| part.1);
        let part = known.unwrap_or_else(|| {
            let part = &*Box::leak(Box::new(ChannelCount(Locked::new(Cell::new(0)))));
            parts.push((channel, part));
            part
        });
        std::ptr::from_ref(&part.0).cast_mut().cast()
    }
}

#[derive(Default)]
pub struct Counters(Mutex<Vec<&'static Counter>>);

impl Counters {
    /// Asking for a name again gives the same counter.
    pub fn register(&self, name: String, kind: CounterKind, help: &str) -> &'static Counter {
        let mut all = locked(&self.0);
        all.iter().copied().find(|counter| counter.name == name).unwrap_or_else(|| {
            let parts = Mutex::default();
            let counter = &*Box::leak(Box::new(Counter { name, kind, help: help.into(), parts }));
            all.push(counter);
            counter
        })
    }

    /// In the order registered.
    pub fn all(&self) -> Vec<&'static Counter> {
        locked(&self.0).clone()
    }
}
