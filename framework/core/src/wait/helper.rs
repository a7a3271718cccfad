//! Threads that block on the job's behalf.

use crate::{Runtime, lock};
use std::cell::Cell;
use std::sync::mpsc;
use std::thread::JoinHandle;

/// Starts a thread that takes none of the program's signals.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, String> {
    let spawned = tutti_quiet_thread::spawn("tutti", work);
    spawned
        .map_err(|why| format!("cannot start a thread: {why}. Check `ulimit -u` and `ulimit -v`"))
}

/// See [`Runtime::expect_outside_event`].
#[must_use]
pub struct OutsideEvent<'a>(&'a Cell<usize>);

impl Drop for OutsideEvent<'_> {
    fn drop(&mut self) {
        self.0.update(|count| count - 1);
    }
}

impl Runtime {
    /// `observer` is called a few times a second by each thread that has long been in one wait, with
    /// the time at which that began. It may ask the PML for its backlog, and must not wait.
    pub fn observe_long_waits(&self, observer: fn(std::time::Instant)) {
        self.patience.observer.set(Some(observer));
    }

    /// Says, until the result is dropped, that a wait may end with no rank's doing, and so is no
    /// deadlock.
    pub fn expect_outside_event(&self) -> OutsideEvent<'_> {
        self.patience.helpers.update(|count| count + 1);
        OutsideEvent(&self.patience.helpers)
    }

    /// Whether some thread is in [`Self::wait_for`], or expects an outside event.
    pub fn is_being_helped(&self) -> bool {
        self.patience.helpers.get() > 0
    }

    /// Whether a collective may be under way with no sign of it in the PML or in shared memory.
    pub fn may_offload_collectives(&self) -> bool {
        self.bcols.any_needs_hardware()
    }

    /// Has another thread do `work`, which may block, and progresses the job until it has.
    pub fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        let (sender, receiver) = mpsc::channel();
        spawn_thread(move || {
            let _ = sender.send(work());
            let _held = lock::enter();
            Runtime::get().inspect(|runtime| runtime.wake(runtime.me()));
        })?;
        let mut result = Err(mpsc::TryRecvError::Empty);
        let _the_threads_end = self.expect_outside_event();
        self.wait_until(|| {
            if matches!(result, Err(mpsc::TryRecvError::Empty)) {
                result = receiver.try_recv();
            }
            !matches!(result, Err(mpsc::TryRecvError::Empty))
        });
        result.map_err(|_| "a thread of Tutti's has failed".into())
    }
}
