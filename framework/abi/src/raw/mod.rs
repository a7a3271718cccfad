//! The binary interface: every type and function that crosses between libraries.
//!
//! Each table's entries take the [`Instance`] that its `open` returned. All are `unsafe` for the
//! same reasons: the instance is open and in no other call, and pointers are valid as described.

mod accelerator;
mod bcol;
mod btl;
mod data;
mod host;
mod one_sided;
mod pmi;
mod pml;

pub use accelerator::*;
pub use bcol::*;
pub use btl::*;
pub use data::*;
pub use host::*;
pub use one_sided::*;
pub use pmi::*;
pub use pml::*;

use abi_stable::StableAbi;
use abi_stable::std_types::{RResult, RString};
use std::ffi::c_void;

/// The symbol under which a component exports its `abi_stable` library header.
pub const ROOT_SYMBOL: &str = "tutti_component";

/// The ELF section that holds a component's manifest.
pub const MANIFEST_SECTION: &str = ".tutti.manifest";

/// A value, or the reason for its absence in words for the user.
pub type Answer<T> = RResult<T, RString>;

/// State that only its maker can interpret.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Instance(pub *mut c_void);

impl Instance {
    /// Gives `value` a home on the heap until [`Self::into_inner`].
    pub fn new<T>(value: T) -> Self {
        Self(Box::into_raw(Box::new(value)).cast())
    }

    /// Points at `value`, which stays its owner's.
    pub fn borrowing<T>(value: *const T) -> Self {
        Self(value.cast_mut().cast())
    }

    /// # Safety
    /// It points at a live `T` that nothing borrows mutably during `'a`.
    #[inline(always)]
    pub unsafe fn get<'a, T>(self) -> &'a T {
        // SAFETY: the caller's promise.
        unsafe { &*self.0.cast() }
    }

    /// # Safety
    /// It points at a live `T` that nothing else borrows during `'a`.
    #[inline(always)]
    pub unsafe fn get_mut<'a, T>(self) -> &'a mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.cast() }
    }

    /// # Safety
    /// It came from [`Self::new`] with a `T`, and is not used again.
    pub unsafe fn into_inner<T>(self) -> Box<T> {
        // SAFETY: the caller's promise.
        unsafe { Box::from_raw(self.0.cast()) }
    }
}

/// A process, as this one numbers them: densely, from zero. More may appear at any time, and another
/// process may number them differently. [`crate::PeerMap`] is a table of them.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Peer(pub u32);

impl Peer {
    /// In a receive: whichever process sends.
    pub const ANY: Self = Self(u32::MAX);

    /// The peer's place in a table.
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How an operation stands. A value that a receiver does not know is to be read as a failure.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Outcome(pub u32);

impl Outcome {
    /// Finished.
    pub const DONE: Self = Self(0);
    /// Started, and not yet finished.
    pub const PENDING: Self = Self(1);
    /// Nothing was done for lack of room. Poll, then try again.
    pub const NO_ROOM: Self = Self(2);
    /// Nothing was done, and trying again will not help. Do it another way.
    pub const DECLINED: Self = Self(3);
    /// Withdrawn before it matched.
    pub const CANCELLED: Self = Self(4);
    /// The message was longer than the buffer, which holds its start, or any part of that.
    pub const TRUNCATED: Self = Self(5);
    /// No transport leads to the peer.
    pub const UNREACHABLE: Self = Self(6);
    /// The peer or the way to it has failed, and the core has been told why.
    pub const PEER_FAILED: Self = Self(7);
    /// Memory ran out.
    pub const NO_MEMORY: Self = Self(8);
    /// The communicator was revoked.
    pub const REVOKED: Self = Self(9);
    /// Another rank has not taken part in the collective, as its own arguments were refused.
    pub const ABSTAINED: Self = Self(10);

    /// `Ok` for [`Self::DONE`] alone.
    #[inline]
    pub fn into_result(self) -> Result<(), Self> {
        if self == Self::DONE { Ok(()) } else { Err(self) }
    }
}

impl From<Result<(), Outcome>> for Outcome {
    #[inline]
    fn from(result: Result<(), Outcome>) -> Self {
        result.err().unwrap_or(Self::DONE)
    }
}

/// How long the process may sleep before a component needs another poll, in microseconds.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sleep(pub u32);

impl Sleep {
    /// There is work to do now.
    pub const NOT_NOW: Self = Self(0);
    /// Something is awaited that will wake nobody, such as room in a peer's queue.
    pub const BRIEFLY: Self = Self(1000);
    /// Whatever happens next will ring the doorbell or make a watched descriptor readable.
    pub const UNTIL_WOKEN: Self = Self(u32::MAX);
}

/// Makes a table's reference the root of a framework's libraries.
macro_rules! root_of_framework {
    ($root:ident, $framework:literal) => {
        impl abi_stable::library::RootModule for $root {
            abi_stable::declare_root_module_statics! { $root }
            const BASE_NAME: &'static str = $framework;
            const NAME: &'static str = $framework;
            const VERSION_STRINGS: abi_stable::sabi_types::VersionStrings =
                abi_stable::package_version_strings!();
        }
    };
}
use root_of_framework;
