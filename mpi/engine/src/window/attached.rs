//! The memory that a program has attached to a dynamic window, and any window's on a device.

use super::place::Run;
use crate::{Result, fail};
use std::collections::BTreeMap;
use std::ops::Range;
use tutti_device::Place;

#[derive(Default)]
pub(super) struct Attached {
    /// Lengths, by address.
    regions: BTreeMap<usize, usize>,
    /// The addresses of regions of no bytes, which overlap nothing.
    empty: Vec<usize>,
    /// The lengths and places of those on devices, by address.
    on_devices: BTreeMap<usize, (usize, Place)>,
}

impl Attached {
    pub fn add(&mut self, start: usize, len: usize, place: Option<Place>) -> Result<()> {
        if len == 0 {
            self.empty.push(start);
            return Ok(());
        }
        let before_end = self.regions.range(..start.saturating_add(len)).next_back();
        if let Some((&other, &len)) = before_end.filter(|&(other, len)| other + len > start) {
            return Err(fail!(
                ERR_RMA_ATTACH,
                "the memory overlaps the {len} bytes attached at {other:#x}; detach those first"
            ));
        }
        self.regions.insert(start, len);
        self.on_devices.extend(place.map(|place| (start, (len, place))));
        Ok(())
    }

    /// Says whether a region began there. An empty one goes first, lest a lawful access be refused.
    pub fn remove(&mut self, start: usize) -> bool {
        let empty = self.empty.iter().position(|&it| it == start);
        if empty.is_none() {
            self.on_devices.remove(&start);
        }
        empty.map(|at| self.empty.swap_remove(at)).or_else(|| self.regions.remove(&start)).is_some()
    }

    /// That of the first of `runs`, counted from `base`, which is on a device.
    #[inline]
    pub fn place_of(&self, base: usize, runs: &[Run]) -> Option<Place> {
        (!self.on_devices.is_empty()).then_some(())?;
        let region_of = |run: &Run| {
            let (&start, (len, place)) =
                self.on_devices.range(..base + run.at + run.len).next_back()?;
            (start + len > base + run.at).then_some((start..start + len, place))
        };
        let (region, place) = runs.iter().find_map(region_of)?;
        let mut place = place.clone();
        place.is_whole = runs
            .iter()
            .all(|it| region.start <= base + it.at && base + it.at + it.len <= region.end);
        Some(place)
    }

    pub fn covers(&self, Range { start: mut at, end }: Range<usize>) -> bool {
        while at < end {
            match self.regions.range(..=at).next_back() {
                Some((start, len)) if start + len > at => at = start + len,
                _ => return false,
            }
        }
        true
    }
}
