//! Threads that block on the job's behalf.

use crate::{Runtime, lock};
use std::sync::mpsc;
use std::thread::JoinHandle;

/// Starts a thread that takes none of the program's signals.
pub fn spawn_thread(work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, String> {
    let spawned = tutti_quiet_thread::spawn("tutti", work);
    spawned
        .map_err(|why| format!("cannot start a thread: {why}. Check `ulimit -u` and `ulimit -v`"))
}

impl Runtime {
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
        self.wait_until(|| {
            if matches!(result, Err(mpsc::TryRecvError::Empty)) {
                result = receiver.try_recv();
            }
            !matches!(result, Err(mpsc::TryRecvError::Empty))
        });
        result.map_err(|_| "a thread of Tutti's has failed".into())
    }
}
