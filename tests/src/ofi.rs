//! The libfabrics and providers that btl-ofi is tested on.

use crate::foreign::{built, from_pypi, peer, source};
use crate::{Run, Tree, verbs};
use std::path::PathBuf;
use std::sync::LazyLock;

/// The providers that `tests/programs/ofi/strict.c` can play.
pub const PROFILES: [&str; 5] = ["cxi", "efa", "efa-direct", "opx", "psm3"];

static STRICT: LazyLock<PathBuf> = LazyLock::new(|| {
    built(
        Run::new("cc")
            .args(["-O1", "-Wall", "-Werror", "-shared", "-fPIC"])
            .arg(source("ofi/strict.c")),
    )
});

/// Later releases have no psm3.
static INTEL: LazyLock<PathBuf> =
    LazyLock::new(|| from_pypi("psm3", "impi-rt==2021.18.1").join("lib"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// `tcp;ofi_rxm` of the system's libfabric, with its atomics.
    Tcp,
    /// `tcp;ofi_rxm` of conda-forge's libfabric.
    NewestTcp,
    /// The system's, held to the rules of one of [`PROFILES`].
    Strict(&'static str),
    /// Intel's psm3, over sockets between the hosts of the test cluster.
    Psm3,
    /// `verbs;ofi_rxm` of the system's libfabric.
    Verbs,
}

impl Provider {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "tcp" => Some(Self::Tcp),
            "newest" => Some(Self::NewestTcp),
            "psm3" => Some(Self::Psm3),
            "verbs" => Some(Self::Verbs),
            _ => PROFILES
                .into_iter()
                .find(|&it| name.strip_prefix("strict-") == Some(it))
                .map(Self::Strict),
        }
    }

    /// In the environment, so that a test's own settings win.
    pub fn settings(self, command: Run) -> Run {
        let set = |command: Run, name, value: &str| {
            command.env(&format!("TUTTI_MCA_btl_ofi_{name}"), value)
        };
        let library = |command, path: PathBuf| set(command, "library", path.to_str().unwrap());
        let only = |command, provider| set(command, "provider_include", provider);
        match self {
            Self::Tcp => set(only(command, "tcp;ofi_rxm"), "remote_memory", "atomics"),
            Self::NewestTcp => {
                library(only(command, "tcp;ofi_rxm"), peer("openmpi").join("lib/libfabric.so.1"))
            }
            Self::Strict(profile) => {
                library(command, STRICT.clone()).env("STRICT_PROFILE", profile)
            }
            Self::Psm3 => {
                let folder = &*INTEL;
                let command = library(only(command, "psm3"), folder.join("libfabric.so.1"))
                    .env("FI_PROVIDER_PATH", folder);
                command
                    .env("PSM3_HAL", "sockets")
                    .env("PSM3_NIC", "eth0")
                    .env("PSM3_DEVICES", "self,shm,nic")
            }
            // Soft-RoCE's queues are too short for the usual 256.
            Self::Verbs => only(command, "verbs;ofi_rxm").env("FI_UNIVERSE_SIZE", "4"),
        }
    }

    /// A tool of the tree under test, in a network namespace of its own, since libfabric looks at every
    /// interface that it sees.
    pub fn tool(self, name: &str) -> Run {
        self.settings(crate::fabric::on_own_loopback(Tree::staged().prefix.join("bin").join(name)))
    }

    pub fn mpiexec(self, ranks: usize) -> Run {
        let job = match self {
            Self::Psm3 => {
                self.settings(crate::fabric::patient(crate::Fabric::Cluster.mpiexec(ranks)))
            }
            Self::Verbs => self.settings(crate::fabric::patient(verbs::mpiexec(ranks))),
            _ => self.tool("mpiexec").args(["-n", &ranks.to_string()]),
        };
        job.env("TUTTI_MCA_btl", "self,ofi")
    }
}
