//! How much processor this process may use.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::fs::read_to_string;
use std::path::Path;

pub const MASK_WORDS: usize = CpuSet::MAX_CPU / 64;

/// A bit for each core that this process may run on. All of them, if the kernel will not say.
pub fn allowed() -> [u64; MASK_WORDS] {
    let Ok(set) = sched_getaffinity(None) else { return [u64::MAX; MASK_WORDS] };
    let bit = |core: usize| u64::from(set.is_set(core)) << (core % 64);
    std::array::from_fn(|word| (word * 64..word * 64 + 64).map(bit).sum())
}

/// Moves this thread to `core`, if it may run there, and leaves it free to run wherever it could.
pub fn move_thread_to(core: usize) {
    let Some(allowed) = sched_getaffinity(None).ok().filter(|set| set.is_set(core)) else { return };
    let mut only = CpuSet::new();
    only.set(core);
    // The move can take a time slice, in which someone else may bind the thread.
    if sched_setaffinity(None, &only).is_ok() && sched_getaffinity(None) == Ok(only) {
        _ = sched_setaffinity(None, &allowed);
    }
}

/// How many cores the process that started this one may run on.
pub fn of_parent() -> u32 {
    sched_getaffinity(rustix::process::getppid()).map_or(0, |set| set.count())
}

/// Cores' worth of time that the process's control groups allow, rounded up.
pub fn quota() -> Option<u32> {
    let root = Path::new("/sys/fs/cgroup");
    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let unified = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or("");
    let limits = Path::new(unified).ancestors().map(|group| root.join(group).join("cpu.max"));
    let version_2 = limits.filter_map(|file| cores_in(&read_to_string(file).ok()?)).min();
    version_2.or_else(|| {
        let figure = |name| read_to_string(root.join("cpu").join(name)).ok();
        cores_in(&format!("{} {}", figure("cpu.cfs_quota_us")?, figure("cpu.cfs_period_us")?))
    })
}

/// Reads "QUOTA PERIOD", where a quota that is no positive number means no limit.
fn cores_in(limit: &str) -> Option<u32> {
    let mut figures = limit.split_whitespace().map(|word| word.parse::<u32>().ok());
    let (quota, period) = (figures.next()??, figures.next()??);
    (period > 0).then(|| quota.div_ceil(period))
}

#[cfg(test)]
mod tests {
    use super::*;
    use rustix::thread::sched_getcpu;

    #[test]
    fn a_thread_moves_within_its_mask_and_keeps_the_mask() {
        let (cpus, mask) = (tutti_topology::cpus::allowed(), allowed());
        for &cpu in &cpus {
            // The kernel may move it on at once.
            assert!((0..100).map(|_| move_thread_to(cpu)).any(|()| sched_getcpu() == cpu));
            assert_eq!(allowed(), mask);
        }
        let mut first = CpuSet::new();
        first.set(cpus[0]);
        sched_setaffinity(None, &first).unwrap();
        move_thread_to(cpus[0] + 1);
        assert_eq!((sched_getcpu(), sched_getaffinity(None)), (cpus[0], Ok(first)));
    }

    #[test]
    fn quotas_round_up_and_may_be_absent() {
        let cases = [("150000 100000\n", Some(2)), ("max 100000", None), ("-1\n 100000\n", None)];
        for (text, cores) in cases {
            assert_eq!(cores_in(text), cores);
        }
    }
}
