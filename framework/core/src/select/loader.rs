//! Opening a component's library, and checking that it has our layouts.
//!
//! `abi_stable`'s own loader is not used: it takes every library for the first one of its kind, and
//! refuses an older component once a table has grown.

use crate::error::{Error, Result};
use abi_stable::abi_stability::abi_checking::{
    AbiInstabilityErrors, CheckingGlobals, check_layout_compatibility_with_globals,
};
use abi_stable::library::{AbiHeaderRef, RootModule};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::path::Path;
use tutti_abi::__private::DIGEST;
use tutti_abi::raw::{
    AcceleratorRef, BcolRef, BtlRef, HostHandle, Instance, PmiRef, PmlRef, ROOT_SYMBOL,
};

/// A framework's table.
pub trait Root: RootModule + Copy {
    fn open_with(self, host: HostHandle) -> Result<Instance>;
}

macro_rules! roots {
    ($($root:ty),*) => {$(
        impl Root for $root {
            fn open_with(self, host: HostHandle) -> Result<Instance> {
                // SAFETY: the handle is the core's own, and lives for ever.
                unsafe { self.open()(host) }.into_result().map_err(|why| Error::Reported(why.into()))
            }
        }
    )*};
}
roots!(AcceleratorRef, BcolRef, BtlRef, PmiRef, PmlRef);

pub fn load<R: Root>(path: &Path) -> Result<R> {
    let (header, digest) = header_and_digest(path)?;
    let header = header.upgrade().map_err(|error| Error::ForeignHeader {
        path: path.into(),
        why: error.to_string().trim().replace('\n', " "),
    })?;
    let (theirs, ours) = (header.version_strings(), R::VERSION_STRINGS);
    let refusal = |problem| Error::OtherInterface {
        path: path.into(),
        theirs: theirs.to_string(),
        ours: ours.to_string(),
        problem,
    };
    let (Ok(their_version), Ok(our_version)) = (theirs.parsed(), ours.parsed()) else {
        return Err(refusal("that is no version".into()));
    };
    if their_version.major != our_version.major {
        return Err(refusal("the major versions differ".into()));
    }
    let layout = header.layout().ok_or_else(|| refusal("it describes no layout".into()))?;
    // Either side's tables may have entries at their end that the other's lack.
    let extends = |older, newer| {
        check_layout_compatibility_with_globals(older, newer, &CheckingGlobals::new())
    };
    // Comparing layouts that come from one source would take a fifth of a rank's start.
    if digest != Some(DIGEST) || layout.name() != R::LAYOUT.name() {
        extends(R::LAYOUT, layout)
            .or_else(|errors| extends(layout, R::LAYOUT).map_err(|_| errors))
            .map_err(|errors| refusal(summary(&errors)))?;
    }
    // SAFETY: the layouts were just found to agree, or the digest shows that they have one source.
    unsafe { header.unchecked_layout() }.map_err(|error| refusal(error.to_string()))
}

fn header_and_digest(path: &Path) -> Result<(AbiHeaderRef, Option<u64>)> {
    // `$ORIGIN` would otherwise be the folder of the link, and not that of any bundled library.
    let real = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
    let path = real.as_deref().unwrap_or(path);
    // SAFETY: a component is trusted as the program is, and the catalog has seen that it is whole.
    let library = unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) };
    // It is never unloaded: its tables, thread-locals and exit handlers may be used to the end.
    let library = std::mem::ManuallyDrop::new(library.map_err(with_cure)?);
    let registry = tutti_quiet_thread::REGISTRY_SYMBOL.to_bytes_with_nul();
    // SAFETY: a component that has this name has it for a registry.
    if let Ok(registry) = unsafe { library.get::<tutti_quiet_thread::Registry>(registry) } {
        tutti_quiet_thread::include(*registry);
    }
    // SAFETY: a component exports a library header under this name, and `upgrade` checks its magic.
    let symbol = unsafe { library.get::<AbiHeaderRef>(ROOT_SYMBOL.as_bytes()) };
    let header = *symbol.map_err(|_| Error::NotAComponent(path.into()))?;
    let name = tutti_abi::digest_symbol!().as_bytes();
    // SAFETY: a component that has this name has it for a `u64`.
    let digest = unsafe { library.get::<*const u64>(name).map(|it| **it) };
    Ok((header, digest.ok()))
}

fn with_cure(error: libloading::Error) -> Error {
    match error.to_string().contains("failed to map segment") {
        true => Error::LibraryNotMapped(error),
        false => Error::Library(error),
    }
}

/// The full report runs to a thousand lines. This names the innermost types that differ.
fn summary(errors: &AbiInstabilityErrors) -> String {
    let places = errors.errors.iter().filter_map(|error| {
        let path: Vec<_> = error.stack_trace.iter().map(|step| step.expected.to_string()).collect();
        let line = path.last()?.lines().find(|line| line.contains("type:"))?;
        Some(line.split_once("type:")?.1.trim().to_owned())
    });
    let mut places: Vec<_> = places.collect();
    places.dedup();
    places.truncate(3);
    if places.is_empty() {
        return "the layout of its table differs".into();
    }
    format!("the layout of {} differs", places.join(", "))
}
