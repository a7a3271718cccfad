//! Verbs objects that free themselves in the right order.
//!
//! Only registering memory and posting are unsafe, since the device then uses memory behind the
//! compiler's back. Debug builds assert what adapters refuse and Soft-RoCE forgives.

mod choice;
mod completion;
mod device;
mod event;
mod port;
mod queue_pair;

pub use choice::{PortChoice, nearest};
pub use completion::{Completion, CompletionQueue};
pub use device::{Access, Device, MemoryRegion, device_names};
pub use event::Trouble;
pub use port::{Address, Path, Port, Service};
pub use queue_pair::{Operation, QueuePair, Reliability, Remote, Shape, SharedQueue};
pub use rdma_core_sys::ibv_sge as Span;

use rdma_core_sys::Functions;
use std::sync::LazyLock;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use libibverbs: {0}. Install rdma-core 35 or later")]
    Library(String),
    #[error("cannot {action} on {device}: {cause}")]
    Call { action: &'static str, device: String, cause: std::io::Error },
    #[error(
        "cannot pin {bytes} more bytes on {device}: the locked-memory limit is {limit} KiB. \
         Raise it with `ulimit -l unlimited`"
    )]
    LockedMemory { device: String, bytes: usize, limit: u64 },
}

pub type Result<T> = std::result::Result<T, Error>;

/// Opened on first use: a process can have only one libibverbs, and UCX may bring its own.
fn library() -> Result<&'static Functions> {
    static LIBRARY: LazyLock<std::result::Result<Functions, String>> = LazyLock::new(|| {
        // SAFETY: the signatures are those of that library's header.
        let functions = unsafe { Functions::open(rdma_core_sys::LIBRARY) };
        let functions = functions.map_err(|error| error.to_string())?;
        // SAFETY: nothing is registered yet. Older kernels let a child take pinned pages away.
        unsafe {
            if (functions.ibv_is_fork_initialized)() != rdma_core_sys::IBV_FORK_UNNEEDED {
                (functions.ibv_fork_init)();
            }
        }
        Ok(functions)
    });
    LIBRARY.as_ref().map_err(|why| Error::Library(why.clone()))
}

impl Error {
    /// Whether the call may succeed once something has been freed.
    pub fn is_lack_of_memory(&self) -> bool {
        match self {
            Self::Library(_) => false,
            Self::Call { cause, .. } => cause.kind() == std::io::ErrorKind::OutOfMemory,
            Self::LockedMemory { .. } => true,
        }
    }
}
