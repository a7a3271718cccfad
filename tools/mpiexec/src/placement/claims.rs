//! The CPUs to which jobs on this machine have bound their ranks.
//!
//! A claim is a read lock on the byte of `/dev/null` that has the CPU's number. Any user can take
//! one and see the others', no file is made, and it ends with its process.

use std::fs::File;
use std::os::fd::AsRawFd;
use tutti_topology::Cpus;

pub struct Claim(File);

impl Claim {
    /// `None` where there are no such locks.
    pub fn new(cpus: &Cpus) -> Option<Self> {
        let claim = Self(File::open("/dev/null").ok()?);
        let lock = |run| claim.request(libc::F_OFD_SETLK, libc::F_RDLCK, run).is_some();
        runs(cpus).all(lock).then_some(claim)
    }

    /// Whether another job has claimed any of `cpus`. Of two that start at once, one or both see that.
    pub fn is_contested(&self, cpus: &Cpus) -> bool {
        let holder = |run| self.request(libc::F_OFD_GETLK, libc::F_WRLCK, run);
        runs(cpus).filter_map(holder).any(|kind| kind != libc::F_UNLCK)
    }

    /// Returns the kind of lock that the kernel answers with.
    fn request(&self, command: i32, kind: i32, run: &[usize]) -> Option<i32> {
        // SAFETY: zeros are a valid `flock`, which is what both commands take.
        unsafe {
            let mut lock: libc::flock = std::mem::zeroed();
            (lock.l_type, lock.l_start, lock.l_len) = (kind as _, run[0] as _, run.len() as _);
            (libc::fcntl(self.0.as_raw_fd(), command, &mut lock) == 0).then(|| lock.l_type.into())
        }
    }
}

fn runs(cpus: &Cpus) -> impl Iterator<Item = &[usize]> {
    cpus.chunk_by(|a, b| a + 1 == *b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_contested_only_while_another_has_one_of_its_cpus() {
        // No machine has these, so no job that runs meanwhile does.
        let cpus = |few: &[usize]| few.iter().map(|cpu| cpu + (1 << 20)).collect();
        let (first, second, third) = (cpus(&[0, 1, 8]), cpus(&[2, 3]), cpus(&[7, 8]));
        let claims = [&first, &second, &third].map(|cpus| Claim::new(cpus).unwrap());
        let [earliest, apart, latest] = claims;
        assert!(!apart.is_contested(&second) && latest.is_contested(&third));
        drop(earliest);
        assert!(!latest.is_contested(&third));
    }
}
