//! Segments that a job can do without stop short of the process's limits on mappings and on address
//! space. At those limits the heap, new threads and the transports would fail too.

use crate::error::{Error, Result};
use rustix::process::{Resource, getrlimit};
use std::io::BufRead;
use std::time::{Duration, Instant};

/// The part of each limit that is left to the rest of the process.
const RESERVED_PART: usize = 16;
const MOST_RESERVED_BYTES: usize = 64 << 20;
/// Segments that are mapped before the process's mappings are first counted.
const UNCOUNTED: usize = 64;
/// Counting takes milliseconds near the limit, so a refusal stands for this long.
const REFUSAL_STANDS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Headroom {
    /// Segments that this process has mapped.
    pub mapped: usize,
    /// How many it may have before it counts again.
    allowed: usize,
    refused_at: Option<Instant>,
}

impl Headroom {
    pub fn admit(&mut self, len: usize) -> Result<()> {
        if !has_address_space(len, 1) {
            return Err(Error::NearAddressLimit(len));
        }
        let is_full = |it: &Self| it.mapped >= it.allowed.max(UNCOUNTED);
        if is_full(self) && self.refused_at.is_none_or(|at| at.elapsed() > REFUSAL_STANDS) {
            self.allowed = self.mapped.saturating_add(spare_mappings().unwrap_or(usize::MAX));
            self.refused_at = is_full(self).then(Instant::now);
        }
        match is_full(self) {
            false => Ok(()),
            true => Err(Error::NearMappingLimit),
        }
    }
}

/// Whether `len` more bytes leave the process its reserve, divided by `divisor`.
pub fn has_address_space(len: usize, divisor: usize) -> bool {
    let Some(limit) = getrlimit(Resource::As).current else { return true };
    let reserve = (limit as usize / RESERVED_PART).min(MOST_RESERVED_BYTES) / divisor;
    super::memory::could_map(len.saturating_add(reserve), libc::PROT_NONE, libc::MAP_PRIVATE)
}

/// At most a quarter of the reserve, since the program makes mappings of its own meanwhile.
fn spare_mappings() -> Option<usize> {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok()?;
    let limit: usize = limit.trim().parse().ok()?;
    let maps = std::io::BufReader::new(std::fs::File::open("/proc/self/maps").ok()?);
    let (present, reserve) =
        (maps.split(b'\n').map_while(std::io::Result::ok).count(), limit / RESERVED_PART);
    Some(limit.saturating_sub(present + reserve).min(reserve / 4))
}
