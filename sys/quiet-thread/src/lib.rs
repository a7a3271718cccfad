//! Threads of the library's own, which leave the program's signals to the program's threads.

use std::io;
use std::thread::{Builder, JoinHandle};

/// Starts a thread with every signal blocked, as are those of any thread that it starts.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let builder = Builder::new().name(name.into());
    // SAFETY: zeros are a valid signal set, and the caller's mask is put back.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = builder.spawn(body);
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

#[test]
fn the_new_thread_blocks_signals_and_its_parent_does_not() {
    // SAFETY: zeros are a valid signal set, and with a null set the mask is only read.
    let blocks_alarms = || unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_SETMASK, std::ptr::null(), &mut mask);
        libc::sigismember(&mask, libc::SIGALRM) == 1
    };
    assert!(spawn("test", blocks_alarms).unwrap().join().unwrap());
    assert!(!blocks_alarms());
}
