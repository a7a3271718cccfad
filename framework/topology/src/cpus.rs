//! Lists of CPUs, as the kernel numbers them: one for each hardware thread.

use rustix::thread::{CpuSet, sched_getaffinity};

pub type Cpus = Vec<usize>;

/// Linux supports no more.
pub const MOST: usize = 8192;

/// Those that this thread may run on.
pub fn allowed() -> Cpus {
    match sched_getaffinity(None) {
        Ok(set) => (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).collect(),
        Err(_) => (0..std::thread::available_parallelism().map_or(1, usize::from)).collect(),
    }
}

/// Reads a list such as `8,0-3`, and keeps its order.
pub fn parse(text: &str) -> Result<Cpus, String> {
    let wrong = || format!("\"{text}\" is not a list of numbers below {MOST}, such as 0-3,8");
    let number =
        |word: &str| word.trim().parse::<usize>().ok().filter(|&it| it < MOST).ok_or_else(wrong);
    let mut cpus = Cpus::new();
    for range in text.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        if first > last || cpus.len() > MOST {
            return Err(wrong());
        }
        cpus.extend(first..=last);
    }
    Ok(cpus)
}

/// Reads a hexadecimal mask, whose lowest bit is CPU 0.
pub fn parse_mask(digits: &str) -> Option<Cpus> {
    let mut cpus = Cpus::new();
    for (place, digit) in digits.trim_start_matches("0x").chars().rev().enumerate() {
        let bits = digit.to_digit(16)?;
        cpus.extend((0..4).filter(|bit| bits >> bit & 1 == 1).map(|bit| 4 * place + bit));
    }
    cpus.last().is_none_or(|&last| last < MOST).then_some(cpus)
}

/// Writes a list such as `0-3,8`.
pub fn spell(cpus: &[usize]) -> String {
    let mut cpus = cpus.to_vec();
    cpus.sort_unstable();
    cpus.dedup();
    let ranges = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}
