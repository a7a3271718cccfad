//! What programs ask and assert about kinds of memory.

use super::drivers::has_loaded_driver_of;
use crate::Engine;
use crate::info::{Hints, Info};
use crate::session::Session;
use std::cell::{Cell, RefCell};
use tutti_catalog::Catalog;

const SUPPORTED: &str = "mpi_memory_alloc_kinds";
const ASSERTED: &str = "mpi_assert_memory_alloc_kinds";

/// The kinds of the accelerators that are allowed. Unless `is_any_wanted`, only those whose drivers are here.
fn of_accelerators(catalog: &Catalog, is_any_wanted: bool) -> impl Iterator<Item = &str> {
    let allowed = catalog.allowed("accelerator");
    let usable = allowed
        .filter(move |it| is_any_wanted || has_loaded_driver_of(it) || it.is_driver_installed());
    usable.map(|it| it.memory_kind())
}

/// For `MPIX_Query_cuda_support` and its kin, which may come before `MPI_Init`.
pub fn is_supported(kind: &str) -> bool {
    let has_it = |catalog: &Catalog| of_accelerators(catalog, false).any(|it| it == kind);
    match Engine::with(|mpi| mpi.lifetime.latest_runtime()) {
        Some(runtime) => has_it(runtime.catalog()),
        None => Catalog::for_rank(&tutti_core::installation()).is_ok_and(|it| has_it(&it)),
    }
}

/// `kind` may have a restrictor, as in `cuda:device`.
fn is_known(catalog: &Catalog, kind: &str) -> bool {
    match kind.split_once(':').unwrap_or((kind, "")) {
        ("system", "") | ("mpi", "" | "alloc_mem" | "win_allocate" | "win_allocate_shared") => true,
        (name, "" | "host" | "device" | "managed" | "shared") => {
            of_accelerators(catalog, true).any(|it| it == name)
        }
        _ => false,
    }
}

fn catalog() -> &'static Catalog {
    Engine::with(|mpi| mpi.lifetime.latest_runtime())
        .expect("there are objects only in a job")
        .catalog()
}

/// Puts the supported kinds in `info`: those that were asked for as they were named, and then the others.
pub(crate) fn report_kinds(info: &Info, session: Option<&Session>) {
    let catalog = catalog();
    let asked = session.and_then(|it| it.memory_kinds.clone()).or_else(|| catalog.value(SUPPORTED));
    let asked = asked.unwrap_or_default();
    let mut kinds = Vec::new();
    let asked = asked.split(',').map(str::trim).filter(|kind| is_known(catalog, kind));
    for kind in asked.chain(["mpi", "system"]).chain(of_accelerators(catalog, false)) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    info.put(SUPPORTED, kinds.join(","));
}

/// The kinds to which the program keeps in its calls on one object.
#[derive(Default)]
pub(crate) struct Asserted {
    kinds: RefCell<Option<String>>,
    is_host_only: Cell<bool>,
}

impl Asserted {
    /// As the standard says, a list with a kind that is not supported asserts nothing.
    pub fn adopt(&self, given: &Hints) {
        let Some(list) = given.as_ref().and_then(|it| it.parsed::<String>(ASSERTED)) else {
            return;
        };
        let (catalog, kinds) = (catalog(), || list.split(',').map(str::trim));
        let is_valid = kinds().all(|kind| is_known(catalog, kind));
        let is_on_host =
            |kind: &str| kind == "system" || kind.starts_with("mpi") || kind.ends_with(":host");
        self.is_host_only.set(is_valid && kinds().all(is_on_host));
        self.kinds.replace(is_valid.then_some(list));
    }

    pub fn is_host_only(&self) -> bool {
        self.is_host_only.get()
    }

    pub fn report(&self, info: &Info) {
        self.kinds.borrow().as_ref().inspect(|kinds| info.put(ASSERTED, kinds));
    }
}
