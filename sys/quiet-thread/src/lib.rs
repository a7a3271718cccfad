//! Threads of the library's own, which leave the program's signals to the program's threads.

use std::ffi::CStr;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};

/// Says whether a thread, given by the kernel's number for it, is one that [`spawn`] started.
pub type Registry = extern "C" fn(thread: i32) -> bool;

/// Each shared library has a copy of this crate, and exports its [`Registry`] under this name.
pub const REGISTRY_SYMBOL: &CStr = c"tutti_is_quiet_thread";

static RUNNING: Mutex<Vec<i32>> = Mutex::new(Vec::new());
static OTHER_COPIES: Mutex<Vec<Registry>> = Mutex::new(Vec::new());

fn locked<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}

#[unsafe(no_mangle)]
extern "C" fn tutti_is_quiet_thread(thread: i32) -> bool {
    is_running(thread)
}

fn is_running(thread: i32) -> bool {
    locked(&RUNNING).contains(&thread)
}

/// Has [`is_quiet`] know of the threads of another shared library.
pub fn include(registry: Registry) {
    locked(&OTHER_COPIES).push(registry);
}

/// Whether a thread is the library's own. Its name would not tell, since a program can choose any.
pub fn is_quiet(thread: i32) -> bool {
    is_running(thread) || locked(&OTHER_COPIES).iter().any(|registry| registry(thread))
}

/// A thread's entry in [`RUNNING`]. It goes before the kernel can give the number to another.
struct Entry(i32);

impl Entry {
    fn new() -> Self {
        // SAFETY: the call takes no arguments.
        let thread = unsafe { libc::syscall(libc::SYS_gettid) } as i32;
        locked(&RUNNING).push(thread);
        Self(thread)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        locked(&RUNNING).retain(|&thread| thread != self.0);
    }
}

/// Starts a thread with every signal blocked, as are those of any thread that it starts.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    spawn_unlisted(name, || {
        let _entry = Entry::new();
        body()
    })
}

/// [`spawn`] for a process that is about to end. It takes no lock, which a fork may have copied.
pub fn spawn_unlisted<T: Send + 'static>(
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

#[test]
fn a_thread_is_known_by_its_number_while_it_runs_and_not_by_its_name() {
    // SAFETY: the call takes no arguments.
    let own = || unsafe { libc::syscall(libc::SYS_gettid) } as i32;
    let (thread, was_quiet) =
        spawn("test", move || (own(), is_quiet(own()))).unwrap().join().unwrap();
    assert!(was_quiet && !is_quiet(thread));
    let namesake = Builder::new().name("tutti".into()).spawn(move || is_quiet(own()));
    assert!(!namesake.unwrap().join().unwrap());
}
