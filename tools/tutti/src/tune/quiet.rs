//! Whether other work leaves the cores free enough to measure on.

use rustix::time::{ClockId, clock_gettime};
use std::time::{Duration, Instant};

const TRIAL: Duration = Duration::from_millis(150);
/// One passing task is no reason to give up.
const TRIALS: usize = 4;
const LEAST_SHARE: f64 = 0.8;

pub fn require(cores: usize) -> Result<(), String> {
    let mut share = 0.0;
    for _ in 0..TRIALS {
        share = std::thread::scope(|scope| {
            let spinners: Vec<_> = (0..cores).map(|_| scope.spawn(share_of_a_core)).collect();
            spinners.into_iter().map(|it| it.join().unwrap_or(0.0)).sum::<f64>() / cores as f64
        });
        if share >= LEAST_SHARE {
            return Ok(());
        }
    }
    Err(format!(
        "this machine is too busy to measure: other work takes {:.0}% of the {cores} cores that \
         are needed. Run this on a node that is idle, for example under `srun --exclusive`",
        100.0 * (1.0 - share)
    ))
}

fn share_of_a_core() -> f64 {
    let start = Instant::now();
    while start.elapsed() < TRIAL {}
    let used = Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    used.as_secs_f64() / start.elapsed().as_secs_f64()
}
