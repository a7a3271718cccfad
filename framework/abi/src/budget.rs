//! The host's budget for shared memory that only makes things faster.

use crate::Host;

/// A part of the budget, which is given back when this is dropped.
pub struct Allowance {
    host: Host,
    bytes: isize,
}

impl Host {
    /// Bytes that the components of the caller's framework may still [draw](Self::draw) in this
    /// process. An older core sets no limit.
    pub fn budget_left(&self) -> usize {
        self.charge(0).max(0) as usize
    }

    /// Takes `bytes` from the budget, if that many are left. Of a segment that all ranks of a team
    /// use, each draws its share.
    pub fn draw(&self, bytes: usize) -> Option<Allowance> {
        let allowance = Allowance { host: *self, bytes: bytes.try_into().ok()? };
        (self.charge(allowance.bytes) >= 0).then_some(allowance)
    }

    /// [Draws](Self::draw) the share of one of `users` in a segment of `len` bytes. Pages of more than
    /// 4 KiB count whole, since many a segment is shorter than one.
    pub fn draw_for_segment(&self, len: usize, users: usize) -> Option<Allowance> {
        unsafe extern "C" {
            safe fn getpagesize() -> std::ffi::c_int;
        }
        self.draw(charged_bytes(len, getpagesize() as usize)? / users)
    }

    fn charge(&self, bytes: isize) -> isize {
        // SAFETY: a `Host` holds a handle from the core, and the entry takes any value.
        self.0.table.charge().map_or(isize::MAX, |entry| unsafe { entry(self.0.caller, bytes) })
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.host.charge(-self.bytes);
    }
}

fn charged_bytes(len: usize, page: usize) -> Option<usize> {
    len.checked_next_multiple_of(if page > 4096 { page } else { 1 })
}

#[test]
fn large_pages_are_charged_whole() {
    let charged = [4 << 10, 16 << 10, 64 << 10].map(|page| charged_bytes(41_000, page));
    assert_eq!(charged, [41_000, 48 << 10, 64 << 10].map(Some));
}
