//! Moving bytes straight between two address spaces, by the kernel's cross-memory attach.

use std::io;
use tutti_abi::btl::Transfer;

/// The kernel moves less than 2 GiB in one call.
const MOST_AT_ONCE: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub enum Direction {
    Get,
    Put,
}

/// A process, and a word that only its memory holds at that address. In another PID namespace the
/// same number is another process, and the word is how that is found out.
#[derive(Clone, Copy)]
pub struct Owner {
    pub pid: u64,
    pub proof_address: u64,
    pub proof: u64,
}

impl Owner {
    pub fn this_process() -> io::Result<Self> {
        let drawn = getrandom::u64().map_err(|why| io::Error::other(why.to_string()))?;
        static PROOF: std::sync::OnceLock<u64> = std::sync::OnceLock::new();
        let proof = PROOF.get_or_init(|| drawn);
        let proof_address = std::ptr::from_ref(proof) as u64;
        Ok(Self { pid: std::process::id().into(), proof_address, proof: *proof })
    }

    /// Whether this process can reach the owner's memory.
    pub fn verify(&self) -> io::Result<()> {
        let mut found = !self.proof;
        // SAFETY: the local side is `found`, and the kernel checks the remote one.
        unsafe { self.copy(Direction::Get, &raw mut found as u64, self.proof_address, 8) }?;
        (found == self.proof).then_some(()).ok_or_else(|| io::Error::other("another PID namespace"))
    }

    /// # Safety
    /// The owner has been verified, and both sides of the transfer may be used as it says.
    pub unsafe fn transfer(&self, direction: Direction, transfer: &Transfer) -> io::Result<()> {
        let local = transfer.local.address + transfer.local_offset;
        let remote = transfer.remote.address + transfer.remote_offset;
        // SAFETY: the caller's promise.
        unsafe { self.copy(direction, local, remote, transfer.len) }
    }

    unsafe fn copy(
        &self,
        direction: Direction,
        local: u64,
        remote: u64,
        len: u64,
    ) -> io::Result<()> {
        let call = match direction {
            Direction::Get => libc::process_vm_readv,
            Direction::Put => libc::process_vm_writev,
        };
        let mut done = 0;
        while done < len {
            let iov_len = MOST_AT_ONCE.min(len - done) as usize;
            let side = |start: u64| libc::iovec { iov_base: (start + done) as *mut _, iov_len };
            // SAFETY: the caller vouches for the bytes that the two vectors name.
            match unsafe { call(self.pid as libc::pid_t, &side(local), 1, &side(remote), 1, 0) } {
                moved @ 1.. => done += moved as u64,
                _ => return Err(io::Error::last_os_error()),
            }
        }
        Ok(())
    }
}

/// Where the Yama security module lets only ancestors attach, admits the launcher's other children.
pub fn admit_siblings() {
    use rustix::process::{PTracer, getppid, set_ptracer};
    // Without Yama this fails, and is not needed.
    let _ = getppid().map(|parent| set_ptracer(PTracer::ProcessID(parent)));
}
