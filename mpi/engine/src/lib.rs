//! What MPI's calls mean, with a module for each chapter of the standard.
//!
//! The bindings' table names a function here for each C function. It takes the [`Engine`] and the
//! call's inputs, already checked as far as their kinds allow, and returns the outputs.
//!
//! All state is under the core's locks, and so is plain `Rc`, `Cell` and `RefCell`. Other threads
//! enter during a wait, a callback or a file call: never hold a borrow across one. Most calls hold all
//! channels, and [`channel`] has the rules for those that hold one.

pub mod attribute;
pub mod channel;
pub mod collective;
pub mod comm;
pub mod datatype;
pub mod device;
pub mod dynamic;
pub mod environment;
pub mod errhandler;
pub mod error_code;
pub mod fault;
pub mod file;
pub mod fortran;
pub mod group;
pub mod hardware;
pub mod info;
pub mod op;
pub mod p2p;
pub mod partitioned;
pub mod profile;
pub mod request;
pub mod session;
pub mod status;
pub mod stream;
pub mod tool;
pub mod topology;
pub mod window;

mod arguments;
mod check;
mod diagnosis;
mod error;
mod handle;
mod lifetime;
mod state;

pub use arguments::{Array, Codec, Text, not_null};
pub use collective::Operands;
pub use comm::{Comm, Leader};
pub use datatype::{Region, Regions};
pub use diagnosis::name_calls_with;
pub use errhandler::Subject;
pub use error::{Error, Result};
pub use handle::{Handle, OrNull};
pub use partitioned::Partitions;
pub use state::Engine;
pub use status::{Status, Statuses};
pub use tool::Label;
pub use window::Remote;

/// Runs the slow side of a hot function. What `work` captures is gathered on that side alone,
/// whereas a struct that is passed to a function has to live in memory on the fast side too.
#[cold]
#[inline(never)]
fn out_of_line<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Runs one of the program's callbacks with no lock held. `callback` makes that call and nothing else.
fn call_program<T>(callback: impl FnOnce() -> T) -> T {
    // SAFETY: the program's code reaches the engine only through calls that take the locks again.
    unsafe { tutti_core::lock::released_unchecked(callback) }
}

/// The standard ABI's constants, without their `MPI_`. The engine speaks in these values.
pub mod constants {
    include!(concat!(env!("OUT_DIR"), "/constants.rs"));

    /// The number of the predefined handle that C calls `name`.
    pub(crate) const fn number_of(name: &str, among: &[(u32, &str)]) -> u32 {
        let (name, mut index, mut matched) = (name.as_bytes(), 0, 0);
        while matched < name.len() {
            let candidate = among[index].1.as_bytes();
            if candidate.len() == name.len() && candidate[matched] == name[matched] {
                matched += 1;
            } else {
                (index, matched) = (index + 1, 0);
            }
        }
        among[index].0
    }
}

/// Runs `body`, so that its `?` ends no more than it.
#[inline(always)]
pub fn attempt(body: impl FnOnce() -> Result<()>) -> Result<()> {
    body()
}
