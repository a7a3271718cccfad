//! Registering the program's memory, through a cache where that is safe.

use crate::fabric::Fabric;
use crate::memory::Pinned;
use crate::params::Params;
use crate::transfer::RegionKey;
use crate::wire::Keys;
use tutti_abi::btl::Region;
use tutti_abi::tracing::info;
use tutti_support::{CacheLimits, RegistrationCache};
use tutti_unmap_watch::Watch;
use tutti_verbs::Access;

pub struct Registry {
    cache: RegistrationCache<Pinned>,
    /// Without it, nothing is kept.
    watch: Option<Watch>,
    /// The watch has a thread, so it is started only by the first long message.
    wants_watch: bool,
}

impl Registry {
    pub fn new(params: &Params) -> Self {
        let limits =
            CacheLimits { entries: params.reg_cache_entries, bytes: params.reg_cache_size };
        let wants_watch = limits.entries > 0 && limits.bytes > 0;
        Self { cache: RegistrationCache::new(limits), watch: None, wants_watch }
    }

    /// Fills in the key. Returns whether the memory could be registered.
    pub fn register(&mut self, fabric: &mut Fabric, region: &mut Region) -> bool {
        if std::mem::take(&mut self.wants_watch) {
            let refused =
                |error: &_| info!("no registration cache, for want of userfaultfd: {error}");
            self.watch = Watch::start().inspect_err(refused).ok();
        }
        if let Some(watch) = &mut self.watch {
            watch.changes(|range| {
                fabric.counters.cache_invalidations.add(self.cache.invalidate(range))
            });
        }
        let range = region.address as usize..(region.address + region.len) as usize;
        let found = self.cache.find(&range).inspect(|_| fabric.counters.cache_hits.add(1));
        let Some(entry) = found.or_else(|| self.pin(fabric, range)) else { return false };
        let remote = self.cache.get(entry).remote_keys;
        region.key = bytemuck::cast(RegionKey { remote, entry: entry as u64, unused: 0 });
        true
    }

    pub fn deregister(&mut self, fabric: &Fabric, region: &Region) {
        fabric
            .counters
            .cache_evictions
            .add(self.cache.release(RegionKey::of(region).entry as usize));
    }

    pub fn local_keys(&self, region: &Region) -> Keys {
        self.cache.get(RegionKey::of(region).entry as usize).local_keys
    }

    fn pin(&mut self, fabric: &mut Fabric, range: std::ops::Range<usize>) -> Option<usize> {
        // The watch comes first, so that no change falls between the two.
        let reusable = self.watch.as_ref().is_some_and(|watch| watch.add(range.clone()));
        loop {
            // SAFETY: the PML opens this memory to the peer. Once it has taken that back, peers
            // have no reason to use the keys.
            match unsafe {
                Pinned::new(&fabric.devices, range.start as _, range.len(), Access::Remote)
            } {
                Ok(pinned) => {
                    fabric.counters.registrations.add(1);
                    return Some(self.cache.insert(range, pinned, reusable));
                }
                Err(error) if error.is_lack_of_memory() && self.cache.evict() => {
                    fabric.counters.cache_evictions.add(1);
                }
                Err(error) => {
                    fabric.counters.registration_failures.add(1);
                    fabric.note_pinning_failure(&error);
                    return None;
                }
            }
        }
    }
}
