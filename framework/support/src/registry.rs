//! Registering the program's memory, through a cache that the kernel's reports keep true.

use crate::{CacheLimits, RegistrationCache};
use std::ops::Range;
use tutti_abi::Host;
use tutti_abi::btl::Region;
use tutti_abi::tracing::info;
use tutti_unmap_watch::Watch;

tutti_abi::counters! {
    struct Counters {
        registrations: "Buffers of the program's that were registered",
        registration_failures: "Buffers that could not be registered, and were copied",
        cache_hits: "Buffers that were registered already",
        cache_evictions: "Registrations ended to keep within a limit",
        cache_invalidations: "Registrations ended because their memory was unmapped",
    }
}

/// Why a device did not register memory.
pub trait Refusal {
    /// Whether ending other registrations might help.
    fn is_shortage(&self) -> bool;
}

/// What a device has made of some memory.
pub enum Pin<R> {
    /// It would serve any later use of that memory.
    Reusable(R),
    /// It allows less than a later use might need.
    Limited(R),
}

/// Dropping an `R` ends its registration.
pub struct Registry<R> {
    cache: RegistrationCache<R>,
    /// Without it, nothing is kept.
    watch: Option<Watch>,
    /// The watch has a thread, so it is started only by the first registration.
    wants_watch: bool,
    counters: Counters,
}

impl<R> Registry<R> {
    pub fn new(host: &Host, limits: CacheLimits) -> Self {
        let wants_watch = limits.entries > 0 && limits.bytes > 0;
        let (cache, counters) = (RegistrationCache::new(limits), Counters::register(host));
        Self { cache, watch: None, wants_watch, counters }
    }

    /// Takes a hold on a registration that covers `region`, and returns its number. If there is
    /// none, `pin` makes it, as an attempt of [`Self::making_room`].
    pub fn acquire<E: Refusal>(
        &mut self,
        region: &Region,
        pin: impl FnMut(usize) -> Result<Pin<R>, E>,
    ) -> Result<usize, E> {
        self.forget_what_was_unmapped();
        let range = region.address as usize..(region.address + region.len) as usize;
        if let Some(number) = self.cache.find(&range) {
            self.counters.cache_hits.add(1);
            return Ok(number);
        }
        // The watch comes first, so that no change falls between the two.
        let is_watched = self.watch.as_ref().is_some_and(|watch| watch.add(range.clone()));
        let pinned = self.making_room(pin);
        let pinned = pinned.inspect_err(|_| self.counters.registration_failures.add(1))?;
        self.counters.registrations.add(1);
        Ok(match pinned {
            Pin::Reusable(registration) => self.cache.insert(range, registration, is_watched),
            Pin::Limited(registration) => self.cache.insert(range, registration, false),
        })
    }

    pub fn get(&self, number: usize) -> &R {
        self.cache.get(number)
    }

    pub fn release(&mut self, number: usize) {
        self.counters.cache_evictions.add(self.cache.release(number));
    }

    /// Repeats `attempt` while it meets a shortage and some unused registration can be ended. It is
    /// told how many registrations there are.
    pub fn making_room<T, E: Refusal>(
        &mut self,
        mut attempt: impl FnMut(usize) -> Result<T, E>,
    ) -> Result<T, E> {
        loop {
            match attempt(self.cache.count()) {
                Err(refusal) if refusal.is_shortage() && self.cache.evict() => {
                    self.counters.cache_evictions.add(1)
                }
                result => return result,
            }
        }
    }

    fn forget_what_was_unmapped(&mut self) {
        if std::mem::take(&mut self.wants_watch) {
            let refused =
                |error: &_| info!("no registration cache, for want of userfaultfd: {error}");
            self.watch = Watch::start().inspect_err(refused).ok();
        }
        if let Some(watch) = &mut self.watch {
            let invalidations = self.counters.cache_invalidations;
            watch.changes(|range: Range<usize>| invalidations.add(self.cache.invalidate(range)));
        }
    }
}
