//! Registrations.

use std::collections::HashMap;
use ugni_sys::*;

pub struct Registration {
    start: u64,
    len: u64,
    pub flags: u32,
    pub remote_queue: Option<usize>,
}

/// A handle is a serial number that is never used again, so a stale one is always refused.
#[derive(Default)]
pub struct Registrations {
    live: HashMap<u64, Registration>,
    last: u64,
}

impl Registrations {
    pub fn add(
        &mut self,
        start: u64,
        len: u64,
        flags: u32,
        remote_queue: Option<usize>,
    ) -> Result<MemHandle, Code> {
        if len == 0 || start == 0 {
            return Err(RC_INVALID_PARAM);
        }
        if self.live.len() >= crate::faults::most_registrations() {
            return Err(RC_ERROR_RESOURCE);
        }
        self.last += 1;
        self.live.insert(self.last, Registration { start, len, flags, remote_queue });
        Ok(MemHandle([self.last, !self.last]))
    }

    pub fn remove(&mut self, MemHandle([serial, _]): MemHandle) -> Result<(), Code> {
        self.live.remove(&serial).map(drop).ok_or(RC_INVALID_PARAM)
    }

    /// The registration, if it covers those very bytes and allows the access.
    pub fn covering(
        &self,
        [serial, check]: [u64; 2],
        start: u64,
        len: u64,
        writing: bool,
    ) -> Option<&Registration> {
        self.live.get(&serial).filter(|it| {
            let within = start >= it.start && start.saturating_add(len) <= it.start + it.len;
            check == !serial && within && !(writing && it.flags & MEM_READ_ONLY != 0)
        })
    }
}

/// # Safety
/// The program has lent those bytes to the library.
pub unsafe fn read(start: u64, len: u64) -> Vec<u8> {
    if len == 0 {
        return Vec::new();
    }
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(start as *const u8, len as usize) }.to_vec()
}

/// # Safety
/// As for [`read`].
pub unsafe fn write(start: u64, bytes: &[u8]) {
    if !bytes.is_empty() {
        // SAFETY: the caller's promise.
        unsafe { (start as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_bytes_of_a_live_registration_are_allowed() {
        let mut all = Registrations::default();
        let handle = all.add(4100, 10, MEM_READ_ONLY, None).unwrap();
        let allows = |all: &Registrations, start, len, writing| {
            all.covering(handle.0, start, len, writing).is_some()
        };
        assert!(allows(&all, 4100, 10, false));
        assert!(
            !allows(&all, 4100, 11, false)
                && !allows(&all, 4099, 1, false)
                && !allows(&all, 4100, 1, true)
        );
        all.remove(handle).unwrap();
        all.add(4100, 10, MEM_READWRITE, None).unwrap();
        assert!(!allows(&all, 4100, 1, false));
    }
}
