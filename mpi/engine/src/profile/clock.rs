//! The processor's counter of cycles, which is cheap to read, and what it means on rank 0's clock.

use crate::comm::buffer;
use crate::constants::PROC_NULL;
use crate::p2p::{Exchange, Occasion};
use crate::{Comm, Result, request};
use rustix::time::{ClockId, clock_gettime};
use tutti_core::Series;

/// Nanoseconds over which the counter's rate is first measured.
const CALIBRATION: u64 = 200_000;
const ROUND_TRIPS: usize = 32;

#[inline(always)]
pub fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_rdtsc()
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: Linux lets any program read the counter.
    unsafe {
        let ticks;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nostack, preserves_flags));
        ticks
    }
}

fn nanoseconds(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What turns the host's steady clock into the time of day, on which hosts agree roughly.
pub fn offset_to_time_of_day() -> u64 {
    nanoseconds(ClockId::Realtime).wrapping_sub(nanoseconds(ClockId::Monotonic))
}

pub struct Clock {
    /// Readings of the counter and of the host's steady clock at one moment.
    first: (u64, u64),
    latest: (u64, u64),
    nanoseconds_per_cycle: f64,
    pub offset: u64,
}

impl Clock {
    pub fn new(offset: u64) -> Self {
        let first = read_both();
        while nanoseconds(ClockId::Monotonic) < first.1 + CALIBRATION {}
        let mut clock = Self { first, latest: first, nanoseconds_per_cycle: 0.0, offset };
        clock.refresh();
        clock
    }

    /// Times are most exact just after this.
    pub fn refresh(&mut self) {
        self.latest = read_both();
        let cycles = self.latest.0.wrapping_sub(self.first.0);
        self.nanoseconds_per_cycle = (self.latest.1 - self.first.1) as f64 / cycles as f64;
    }

    pub fn duration_of(&self, cycles: u64) -> u64 {
        (cycles as f64 * self.nanoseconds_per_cycle) as u64
    }

    #[inline]
    pub fn time_at(&self, cycles: u64) -> u64 {
        let since = cycles.wrapping_sub(self.latest.0) as i64 as f64 * self.nanoseconds_per_cycle;
        self.latest.1.wrapping_add(self.offset).wrapping_add_signed(since as i64)
    }

    pub fn cycles_at(&self, time: u64) -> u64 {
        let since = time.wrapping_sub(self.offset).wrapping_sub(self.latest.1) as i64;
        self.latest.0.wrapping_add_signed((since as f64 / self.nanoseconds_per_cycle) as i64)
    }
}

/// Of two tries, one is seldom interrupted.
fn read_both() -> (u64, u64) {
    let attempt = |_| {
        let (before, time) = (cycles(), nanoseconds(ClockId::Monotonic));
        let length = cycles().wrapping_sub(before);
        (length, (before.wrapping_add(length / 2), time))
    };
    let [first, second] = [(); 2].map(attempt);
    first.min(second).1
}

/// Collective. Each rank asks its parent in a binomial tree for the time. The quickest question and the
/// quickest answer bound the offset, which comes with its greatest error. `None` on one host, whose ranks
/// have one clock.
pub fn offset_from_rank_0(world: &Comm) -> Result<Option<(u64, u64)>> {
    let (runtime, rank) = (world.runtime, world.runtime.me().0);
    if runtime.job().hosts == 1 {
        return Ok(None);
    }
    let (turn, now) = (world.take_turn(Series::Blocking), || nanoseconds(ClockId::Monotonic));
    let swap = |to: i32, mut ours: [u64; 3], from: i32| {
        let mut theirs = [0_u64; 3];
        let (receive, send) = ([(from, buffer(&mut theirs))], [(to, buffer(&mut ours))]);
        // SAFETY: both arrays outlive the exchange.
        let exchange =
            unsafe { Exchange::start(world, Occasion::Collective(&turn), receive, send) };
        request::block_on(runtime, exchange.finished()).map(|()| theirs)
    };
    let (mut offset, mut error) = (offset_to_time_of_day(), 0);
    let (mut least, mut most) = (i64::MIN, i64::MAX);
    for _ in 0..if rank > 0 { ROUND_TRIPS } else { 0 } {
        let (parent, start) = (rank & (rank - 1), now());
        let [time, parents_offset, parents_error] = swap(parent as i32, [0; 3], parent as i32)?;
        least = least.max(time.wrapping_sub(now()) as i64);
        most = most.min(time.wrapping_sub(start) as i64);
        let is_here = runtime.host_ranks().contains(&parent);
        offset = if is_here { parents_offset } else { least.midpoint(most) as u64 };
        error = parents_error + if is_here { 0 } else { most.abs_diff(least) / 2 };
    }
    let children = (0..rank.trailing_zeros().min(31)).rev().map(|bit| rank + (1 << bit));
    for child in children.filter(|&child| child < runtime.job().size) {
        for _ in 0..ROUND_TRIPS {
            swap(PROC_NULL, [0; 3], child as i32)?;
            swap(child as i32, [now().wrapping_add(offset), offset, error], PROC_NULL)?;
        }
    }
    Ok(Some((offset, error)))
}
