//! The path of loads and stores: a host's segment has its ranks' locks, and then their memory.

use super::Window;
use super::lock::{Lock, host_clock};
use super::rivals::Updaters;

/// All zeros is the right state to begin with. A rank's server takes them for other hosts' origins.
#[repr(C, align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
#[derive(Default)]
pub(super) struct Locks {
    pub access: Lock,
    pub updaters: Updaters,
}

impl Locks {
    pub fn lock(&self, window: &Window, exclusive: bool) {
        let Some(mut claim) = self.access.request(exclusive, host_clock) else { return };
        let (runtime, mut timer) = (window.comm.runtime, None);
        runtime.wait_until(|| {
            timer = self.access.will_let_pass(claim).then(|| runtime.expect_outside_event());
            self.access.advance(&mut claim, host_clock)
        });
    }

    pub fn unlock(&self, window: &Window, exclusive: bool) {
        if self.access.release(exclusive) {
            let sharers =
                window.ranks().filter(|&rank| window.targets[rank as usize].shared.is_some());
            sharers.for_each(|rank| window.comm.runtime.wake(window.peer(rank)));
        }
    }
}
