//! What a rank that spawns a job says to the `mpiexec` that it starts for it, over a [`crate::Link`]
//! that is the latter's standard input: one [`Order`], answered by [`Report`]s.

use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;

/// The only argument of such an `mpiexec`.
pub const FLAG: &str = "--spawned";
/// Holds the port at which a spawned job's parents wait for it.
pub const PARENT_VARIABLE: &str = "TUTTI_PARENT";

/// It may come with the parent's shared memory.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub programs: Vec<Program>,
    /// Whether the job goes on if the rank that spawned it dies.
    pub outlives_parent: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Program {
    pub ranks: usize,
    pub words: Vec<OsString>,
    pub folder: Option<PathBuf>,
    /// Each is `NAME=VALUE`.
    pub variables: Vec<String>,
    /// As for `--host` and `--hostfile`. With neither, it runs on its parent's host.
    pub hosts: Option<String>,
    pub host_file: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    /// Why the job failed.
    Cause(String),
    /// The last of these is the job's.
    Status(u8),
}
