//! Barrier.

use crate::choice::Algorithm;
use crate::{Basic, direct, powers, rank_and_size};
use tutti_abi::Target;
use tutti_abi::bcol::{Call, Ended};

impl Basic {
    /// Dissemination with radix `k`: `⌈log_k p⌉` rounds of `k − 1` empty messages.
    pub async fn barrier(&self, call: &Call<'_>) -> Ended {
        if self.choose(call, 0) == Algorithm::Direct {
            self.used.barrier_direct.add(1);
            direct::barrier(call);
            return Ok(());
        }
        let ((rank, size), radix) = (rank_and_size(call), self.params.barrier_radix);
        for step in powers(radix, size) {
            for distance in (step..size).step_by(step).take(radix - 1) {
                call.send((rank + distance) % size, &[][..]);
                call.receive((rank + size - distance) % size, Target::from(&mut [][..]));
            }
            self.used.barrier_rounds.add(1);
            call.wait_all().await?;
        }
        Ok(())
    }
}
