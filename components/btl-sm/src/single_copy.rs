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

/// What launchers set in a rank, and so in the wrapper scripts and agents that stand before it.
const RANK_VARIABLES: [&str; 4] = ["TUTTI_RANK=", "PMI_RANK=", "PMIX_RANK=", "SLURM_PROCID="];

/// Where the Yama security module lets only ancestors attach, admits the descendants of the
/// launcher's process on this host.
pub fn admit_siblings() {
    use rustix::process::{PTracer, Pid, getppid, set_ptracer};
    let Some(parent) = getppid() else { return };
    // Without Yama this fails, and is not needed.
    if set_ptracer(PTracer::ProcessID(parent)).is_ok() {
        let read = |process, file: &str| std::fs::read(format!("/proc/{process}/{file}")).ok();
        let launcher = Pid::from_raw(launcher_among_ancestors(parent.as_raw_nonzero().get(), read));
        let _ = launcher.map(|launcher| set_ptracer(PTracer::ProcessID(launcher)));
    }
}

/// The nearest ancestor that was not itself started as a rank. `read` gives a file of `/proc/PID`.
fn launcher_among_ancestors(parent: i32, read: impl Fn(i32, &str) -> Option<Vec<u8>>) -> i32 {
    let above = |&process: &i32| {
        let is_rank =
            |entry: &[u8]| RANK_VARIABLES.iter().any(|it| entry.starts_with(it.as_bytes()));
        read(process, "environ")?.split(|&byte| byte == 0).any(is_rank).then_some(())?;
        let status = String::from_utf8_lossy(&read(process, "status")?).into_owned();
        let next = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        next.trim().parse().ok().filter(|&next| next > 0)
    };
    std::iter::successors(Some(parent), above).last().unwrap_or(parent)
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_admit_the_launcher_above_their_agent_and_wrapper_scripts() {
        // A process's parent has the number below its own. `None` cannot be read, as root's cannot.
        let launcher = |environments: &[Option<&str>]| {
            super::launcher_among_ancestors(environments.len() as i32, |process, file| match file {
                "environ" => Some(environments[process as usize - 1]?.into()),
                _ => Some(format!("Name:\tsh\nPPid:\t{}\n", process - 1).into()),
            })
        };
        let (plain, wrapper) = (Some("HOME=/\0NOT_PMI_RANK=1"), Some("A=b\0TUTTI_RANK=3"));
        assert_eq!(launcher(&[plain, plain]), 2);
        assert_eq!(launcher(&[plain, plain, wrapper, wrapper]), 2);
        assert_eq!(launcher(&[plain, plain, Some("PMIX_RANK=3"), wrapper]), 2);
        assert_eq!(launcher(&[plain, None, Some("SLURM_PROCID=3")]), 2);
        assert_eq!(launcher(&[wrapper]), 1);
    }
}
