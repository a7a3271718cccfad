//! Whether something other than a message could make this rank act: a thread, a signal handler, or
//! another process.

use super::handlers;
use std::fs;
use tutti_launch_protocol::diagnosis::Doubt;

/// Succeeds if each of the program's other threads sleeps until another of them wakes it. The result
/// is a figure that changes if any has run meanwhile.
///
/// `has_threads` says whether the thread level lets those threads call MPI at all.
pub fn stillness(has_threads: bool, is_waiting_in_mpi: impl Fn(i32) -> bool) -> Result<u64, Doubt> {
    let (mut switches, mut sleepers, mut is_shared) = (0, 0, false);
    let all = if has_threads { all_threads().ok_or(Doubt::ActiveThread)? } else { Vec::new() };
    for thread in all {
        if !is_waiting_in_mpi(thread) && !tutti_quiet_thread::is_quiet(thread) {
            let (futex, count) = sleep_of(thread).ok_or(Doubt::ActiveThread)?;
            is_shared |= futex.is_shared(|| fs::read("/proc/self/maps").unwrap_or_default());
            (switches, sleepers) = (switches + count, sleepers + 1);
        }
    }
    match handlers::that_could_end_a_wait(sleepers > 0) {
        _ if is_shared => Err(Doubt::SharedFutex),
        Some(signal) => Err(Doubt::Handler(signal)),
        None => Ok(switches),
    }
}

fn all_threads() -> Option<Vec<i32>> {
    let number =
        |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    fs::read_dir("/proc/self/task").ok()?.map(number).collect()
}

/// What a thread sleeps on with no time limit, and how often it has gone to sleep.
fn sleep_of(thread: i32) -> Option<(Futex, u64)> {
    // A thread's name is in its status, and may be any bytes.
    let read = |file| fs::read(format!("/proc/self/task/{thread}/{file}")).ok();
    let futex = Futex::awaited_in(&String::from_utf8_lossy(&read("syscall")?))?;
    let status = read("status")?;
    let status = String::from_utf8_lossy(&status);
    let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"))?;
    Some((futex, count.trim().parse().ok()?))
}

struct Futex {
    address: u64,
    is_private: bool,
}

impl Futex {
    /// `call` is a system call's number and arguments.
    fn awaited_in(call: &str) -> Option<Self> {
        let mut words = call.split_whitespace();
        let is_futex = words.next()?.parse() == Ok(libc::SYS_futex);
        let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
        let (address, operation, _, timeout) = (argument()?, argument()?, argument()?, argument()?);
        let is_private = operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0;
        let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET, libc::FUTEX_LOCK_PI];
        let is_wait = waits.contains(&(operation as i32 & libc::FUTEX_CMD_MASK));
        (is_futex && is_wait && timeout == 0).then_some(Self { address, is_private })
    }

    /// Whether another process can wake it. `pthread_join` does not mark its futex as private, so
    /// the memory decides: only this process has a private mapping of no file.
    fn is_shared(&self, maps: impl FnOnce() -> Vec<u8>) -> bool {
        let holds_it_privately = |line: &str| {
            let fields: Vec<_> = line.split_whitespace().take(5).collect();
            let [range, permissions, _, _, inode] = fields[..] else { return None };
            let (start, end) = range.split_once('-')?;
            let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
            range.contains(&self.address).then(|| permissions.ends_with('p') && inode == "0")
        };
        !self.is_private
            && String::from_utf8_lossy(&maps()).lines().find_map(holds_it_privately) != Some(true)
    }
}
