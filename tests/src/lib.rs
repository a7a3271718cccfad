//! Builds and runs MPI programs with an installed Tutti, as a user would.
//!
//! The tree under test is `$TUTTI_PREFIX`, or else the one that `make stage` installs.

pub mod foreign;
pub mod gpu;
pub mod ofi;
pub mod profile;
pub mod vendor;
pub mod verbs;

mod fabric;
mod launchers;
mod run;
mod scripts;
mod tree;

pub use fabric::{Fabric, Ugni, cluster, on_own_loopback, with_ucc, with_ucx};
pub use launchers::{each_mpiexec, other_launchers, script_under, under_each_launcher};
pub use run::{Finished, Run, eventually, per_round};
pub use scripts::{command_line, folder_with};
pub use tree::{Tree, compile, mpiexec, ranks_of, repository, tool};
