//! The hints that files use. A value that makes no sense is ignored, as the standard asks.

use super::filesystem::FileSystem;
use super::lustre::Striping;
use crate::Comm;
use crate::info::{Hints, Info};
use std::collections::BTreeMap;

const LARGEST_BUFFER: usize = 1 << 30;
/// Where a write only copies to the page cache, several ranks share the copying.
const LOCAL_AGGREGATORS: usize = 8;

/// All ranks use rank 0's.
#[repr(C)]
#[derive(Clone, Copy, bytemuck::NoUninit)]
pub(super) struct Tuning {
    pub collective_buffering: bool,
    /// Whether the file and all its ranks are on one host.
    pub is_local: bool,
    padding: [u8; 6],
    /// The most that an aggregator reads or writes in one round.
    pub cb_buffer_size: usize,
    /// What the aggregators' shares of the file are aligned to.
    pub cb_block_size: usize,
    /// How many ranks are aggregators.
    pub cb_nodes: usize,
    /// The most that one rank reads at once to pick pieces out of, or gathers for one write.
    pub ind_rd_buffer_size: usize,
}

impl Tuning {
    pub fn new(
        comm: &Comm,
        system: FileSystem,
        block_size: usize,
        striping: Option<Striping>,
    ) -> Self {
        let hosts = local_ranks(comm).filter(|&rank| rank == 0).count();
        let is_local = system == FileSystem::Local && hosts == 1;
        // Aggregators that share a stripe take its lock from each other.
        let block_size = striping.map_or(block_size, |striping| striping.unit as usize);
        Self {
            collective_buffering: true,
            is_local,
            padding: [0; 6],
            cb_buffer_size: 16 << 20,
            cb_block_size: block_size.clamp(1, LARGEST_BUFFER),
            cb_nodes: if is_local { comm.size().min(LOCAL_AGGREGATORS) } else { hosts },
            ind_rd_buffer_size: 4 << 20,
        }
    }

    pub fn with(self, comm: &Comm, hints: &Hints) -> Self {
        let Some(hints) = hints else { return self };
        let count = |key, old, most: usize| {
            hints.parsed(key).filter(|&new: &usize| new > 0).map_or(old, |new| new.min(most))
        };
        Self {
            collective_buffering: hints
                .parsed("collective_buffering")
                .unwrap_or(self.collective_buffering),
            cb_buffer_size: count("cb_buffer_size", self.cb_buffer_size, LARGEST_BUFFER),
            cb_block_size: count("cb_block_size", self.cb_block_size, LARGEST_BUFFER),
            cb_nodes: count("cb_nodes", self.cb_nodes, comm.size()),
            ind_rd_buffer_size: count(
                "ind_rd_buffer_size",
                self.ind_rd_buffer_size,
                LARGEST_BUFFER,
            ),
            ..self
        }
    }

    pub fn report(&self, info: &Info) {
        info.put("collective_buffering", self.collective_buffering);
        info.put("cb_buffer_size", self.cb_buffer_size);
        info.put("cb_block_size", self.cb_block_size);
        info.put("cb_nodes", self.cb_nodes);
        info.put("ind_rd_buffer_size", self.ind_rd_buffer_size);
    }

    /// The first rank of each host, then the second of each, and so on.
    pub fn aggregators(&self, comm: &Comm) -> Vec<usize> {
        let mut ranks: Vec<_> = local_ranks(comm).zip(0..).collect();
        ranks.sort_unstable();
        ranks.into_iter().take(self.cb_nodes).map(|(_, rank)| rank).collect()
    }
}

/// For each rank, how many lower ones share its host.
fn local_ranks(comm: &Comm) -> impl Iterator<Item = usize> {
    let mut taken = BTreeMap::new();
    comm.members().iter().map(move |peer| {
        let count = taken.entry(comm.runtime.place(peer).host).or_insert(0);
        std::mem::replace(count, *count + 1)
    })
}

/// Those of a new file, before the umask.
pub(super) fn permissions(hints: &Hints) -> u32 {
    let text = hints.as_ref().and_then(|hints| hints.parsed::<String>("file_perm"));
    text.and_then(|text| u32::from_str_radix(&text, 8).ok()).map_or(0o666, |bits| bits & 0o777)
}
