//! Notices about settings that no launcher has printed. Hosts may have files of their own, so the
//! first rank of each host prints what rank 0 does not.

use crate::error::Result;
use crate::process::Process;
use crate::report::{self, print};
use std::hash::{DefaultHasher, Hash, Hasher};
use tutti_abi::Peer;
use tutti_catalog::Catalog;

const KEY: &str = "notices";

fn digest(notice: &str) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    notice.hash(&mut hasher);
    hasher.finish().to_le_bytes()
}

/// Call it before the modex.
pub fn publish(catalog: &Catalog, process: &Process) {
    let (job, notices) = (process.launcher.job(), catalog.launch_notices());
    if job.rank == 0 && job.hosts > 1 && !notices.is_empty() {
        process.modex.publish(KEY, &Vec::from_iter(notices.iter().flat_map(|it| digest(it))));
    }
}

pub fn print_new(catalog: &Catalog, process: &Process) -> Result<()> {
    let (rank, notices) = (process.launcher.job().rank, catalog.launch_notices());
    if notices.is_empty() || process.host_ranks()[0] != rank {
        return Ok(());
    }
    let (said, host) = match rank {
        0 => (Vec::new(), String::new()),
        _ => (
            process.modex.lookup(Peer(0), KEY)?.unwrap_or_default(),
            format!("on {}: ", report::host_name()),
        ),
    };
    let is_new = |notice: &&String| !said.as_chunks().0.contains(&digest(notice));
    notices.iter().filter(is_new).for_each(|notice| print(&format!("tutti: {host}{notice}\n")));
    Ok(())
}
