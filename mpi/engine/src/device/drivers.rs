//! Which GPU drivers the process has loaded, and the accelerators that go with them.

use crate::{Engine, Result};
use std::cell::Cell;
use tutti_catalog::Component;
use tutti_core::{Runtime, lock};
use tutti_device::{Accelerator, Flag, Marker, Settings};

/// It outlasts the job, as the components do.
pub(crate) struct Devices {
    /// Raised unless every buffer is known to be the host's.
    are_possible: Cell<Flag>,
    /// Raised if a library may have been loaded since the last look.
    has_news: Cell<Flag>,
    marker: Cell<Option<Marker>>,
    /// The installation has gone, so every call has to look.
    lacks_marker: Cell<bool>,
    drivers: Cell<&'static [&'static Driver]>,
}

/// One that the process has loaded.
pub(crate) struct Driver {
    /// Its component's.
    pub name: String,
    /// Or else why it is not open.
    pub accelerator: std::result::Result<Accelerator, String>,
}

impl Devices {
    pub const fn new() -> Self {
        Self {
            are_possible: Cell::new(Flag::RAISED),
            has_news: Cell::new(Flag::RAISED),
            marker: Cell::new(None),
            lacks_marker: Cell::new(false),
            drivers: Cell::new(&[]),
        }
    }

    /// Whether a buffer has to be asked about.
    #[inline(always)]
    pub fn are_possible(&self) -> bool {
        self.are_possible.get().is_raised()
    }

    /// By falling priority. Other threads may come in meanwhile.
    pub fn drivers(&self, mpi: &Engine) -> Result<&'static [&'static Driver]> {
        if self.has_news.get().is_raised() {
            self.look(mpi.runtime()?);
        }
        Ok(self.drivers.get())
    }

    #[cold]
    fn look(&self, runtime: &Runtime) {
        lock::widen();
        if !self.lacks_marker.get() {
            self.move_marker();
        }
        let (catalog, mut drivers) = (runtime.catalog(), self.drivers.get().to_vec());
        let mut components = Vec::from_iter(catalog.components_of("accelerator"));
        components.sort_by_key(|it| -catalog.priority(it));
        for component in components {
            let is_known = drivers.iter().any(|it| it.name == component.name);
            if !is_known && has_loaded_driver_of(component) {
                let (name, accelerator) = (component.name.clone(), open(runtime, &component.name));
                drivers.push(Box::leak(Box::new(Driver { name, accelerator })));
                self.drivers.set(drivers.clone().leak());
            }
        }
        self.are_possible.set(if drivers.is_empty() { self.has_news.get() } else { Flag::RAISED });
    }

    fn move_marker(&self) {
        [&self.are_possible, &self.has_news].iter().for_each(|flag| flag.set(Flag::RAISED));
        let old = self.marker.take();
        // A constructor in another thread's `dlopen` may be about to call MPI.
        let new = lock::released(move || {
            drop(old);
            Marker::append(&tutti_core::installation().join("lib/tutti/marker"))
        });
        // SAFETY: both flags are replaced, with all channels held, before a marker is dropped.
        self.has_news.set(new.as_ref().map_or(Flag::RAISED, |it| unsafe { it.flag() }));
        self.are_possible.set(Flag::RAISED);
        self.lacks_marker.set(new.is_none());
        self.marker.set(new);
    }
}

pub(super) fn has_loaded_driver_of(component: &Component) -> bool {
    component.driver().is_none_or(|library| tutti_loader::loaded(library).is_some())
}

fn open(runtime: &Runtime, name: &str) -> std::result::Result<Accelerator, String> {
    let params = runtime.params();
    let settings = Settings {
        chunk: params.accelerator_base_chunk,
        chunks: params.accelerator_base_chunks,
        ipc_bytes: params.accelerator_base_ipc_bytes,
    };
    let list = runtime.catalog().param("accelerator").map(|list| list.describe());
    let is_off =
        || format!("accelerator {name} is turned off by {}; allow it", list.unwrap_or_default());
    let driver = runtime.open_accelerator(name).map_err(|why| why.to_string())?;
    driver.map(|driver| Accelerator::new(driver, settings)).ok_or_else(is_off)
}
