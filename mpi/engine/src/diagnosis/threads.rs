//! Whether the program's other threads could still make an MPI call.

use std::fs;

/// `None` if they could. Otherwise each sleeps until another thread of this process wakes it, and
/// the result is a figure that changes if any has run meanwhile.
pub fn stillness(is_waiting_in_mpi: impl Fn(i32) -> bool) -> Option<u64> {
    let number =
        |entry: std::io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let threads: Vec<i32> =
        fs::read_dir("/proc/self/task").ok()?.map(number).collect::<Option<_>>()?;
    let mut switches = 0;
    for thread in threads.iter().filter(|&&thread| !is_waiting_in_mpi(thread)) {
        let read = |file| fs::read_to_string(format!("/proc/self/task/{thread}/{file}")).ok();
        if !read("comm")?.starts_with("tutti") {
            waits_for_a_thread(&read("syscall")?, &threads).then_some(())?;
            let status = read("status")?;
            let count =
                status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
            switches += count?.trim().parse::<u64>().ok()?;
        }
    }
    Some(switches)
}

/// `call` is a system call's number and arguments.
fn waits_for_a_thread(call: &str, threads: &[i32]) -> bool {
    let mut words = call.split_whitespace();
    let is_futex = words.next().and_then(|number| number.parse().ok()) == Some(libc::SYS_futex);
    let arguments: Vec<_> =
        words.filter_map(|it| u64::from_str_radix(it.strip_prefix("0x")?, 16).ok()).collect();
    let [_, operation, value, timeout, ..] = arguments[..] else { return false };
    // Joining a thread waits on a word that holds its id, and is not private.
    let is_private =
        operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0 || threads.contains(&(value as i32));
    is_futex && timeout == 0 && is_private
}
