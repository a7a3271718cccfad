//! How Lustre spreads a file over its servers.

use crate::info::{Hints, Info};
use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// `O_LOV_DELAY_CREATE`: the new file gets no layout yet.
const DELAY_CREATE: i32 = libc::O_NOCTTY | libc::O_ASYNC;
/// `LL_IOC_LOV_SETSTRIPE`.
const SET_STRIPE: libc::Ioctl = 0x4008_669a;
const MAGIC_V1: u32 = 0x0bd1_0bd0;
/// The same with a pool's name after it.
const MAGIC_V3: u32 = 0x0bd3_0bd0;
const RAID0: u32 = 1;
/// A stripe's size is a multiple of this.
const LEAST_UNIT: u32 = 64 << 10;
const MOST_STRIPES: u16 = 2000;
/// The most that an extended attribute holds.
const ATTRIBUTE_BYTES: usize = 64 << 10;

/// Zero leaves either to the folder's default.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Striping {
    /// How many servers.
    pub factor: u16,
    /// Bytes that go to one before the next.
    pub unit: u32,
}

impl Striping {
    pub fn asked_for(hints: &Hints) -> Option<Self> {
        let hints = hints.as_ref()?;
        Self::nearest(hints.parsed("striping_factor"), hints.parsed("striping_unit"))
    }

    /// What Lustre allows. A factor of -1 means all its servers.
    fn nearest(factor: Option<i64>, unit: Option<u32>) -> Option<Self> {
        let factor = match factor {
            Some(-1) => u16::MAX,
            given => given.map_or(0, |it| it.clamp(0, MOST_STRIPES.into()) as u16),
        };
        let unit = unit.and_then(|it| it.checked_next_multiple_of(LEAST_UNIT)).unwrap_or(0);
        (factor > 0 || unit > 0).then_some(Self { factor, unit })
    }

    /// Makes an empty file, and returns whether it did. A layout that Lustre refuses is ignored, as
    /// any hint may be.
    pub fn create(self, path: &Path, permissions: u32) -> bool {
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(permissions).custom_flags(DELAY_CREATE);
        let Ok(file) = options.open(path) else { return false };
        // Some releases write the layout back, with an entry for each server.
        let mut layout = self.encode().to_vec();
        layout.resize(ATTRIBUTE_BYTES, 0);
        // SAFETY: the descriptor is open, and this request takes a layout.
        unsafe { libc::ioctl(file.as_raw_fd(), SET_STRIPE, layout.as_mut_ptr()) };
        true
    }

    /// `None` for a layout that changes along the file.
    pub fn of(file: &File) -> Option<Self> {
        let mut layout = vec![0; ATTRIBUTE_BYTES];
        let len = rustix::fs::fgetxattr(file, "lustre.lov", &mut layout[..]).ok()?;
        Self::decode(&layout[..len])
    }

    pub fn report(self, info: &Info) {
        info.put("striping_factor", self.factor);
        info.put("striping_unit", self.unit);
    }

    /// A `lov_user_md_v1`, which leaves the first server to Lustre.
    fn encode(self) -> [u8; 32] {
        let mut bytes = [0; 32];
        bytes[..4].copy_from_slice(&MAGIC_V1.to_ne_bytes());
        bytes[4..8].copy_from_slice(&RAID0.to_ne_bytes());
        bytes[24..28].copy_from_slice(&self.unit.to_ne_bytes());
        bytes[28..30].copy_from_slice(&self.factor.to_ne_bytes());
        bytes[30..].fill(0xff);
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let magic = u32::from_le_bytes(*bytes.first_chunk()?);
        let (unit, rest) = bytes.get(24..)?.split_first_chunk()?;
        let (unit, factor) = (u32::from_le_bytes(*unit), u16::from_le_bytes(*rest.first_chunk()?));
        (matches!(magic, MAGIC_V1 | MAGIC_V3) && unit > 0).then_some(Self { factor, unit })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_become_the_nearest_layout_that_lustre_allows() {
        let nearest = |factor, unit| Striping::nearest(factor, unit).map(|it| (it.factor, it.unit));
        assert_eq!(nearest(Some(8), Some(1 << 20)), Some((8, 1 << 20)));
        assert_eq!(nearest(Some(-1), None), Some((0xffff, 0)));
        assert_eq!(nearest(Some(70_000), Some(1000)), Some((2000, 65536)));
        assert_eq!(nearest(Some(-7), Some(u32::MAX)), None);
        assert_eq!(nearest(None, None), None);
    }

    #[test]
    fn a_layout_has_the_fields_of_lustres_header() {
        let striping = Striping { factor: 8, unit: 1 << 20 };
        let mut bytes = striping.encode();
        assert_eq!(bytes[..8], [0xd0, 0x0b, 0xd1, 0x0b, 1, 0, 0, 0]);
        assert_eq!(bytes[24..], [0, 0, 0x10, 0, 8, 0, 0xff, 0xff]);
        assert_eq!(Striping::decode(&bytes), Some(striping));
        assert_eq!(Striping::decode(&bytes[..29]), None);
        // A composite layout.
        bytes[2] = 0xd6;
        assert_eq!(Striping::decode(&bytes), None);
    }
}
