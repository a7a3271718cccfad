//! Threads of the library's own, which leave the program's signals to the program's threads.

use std::ffi::CStr;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Duration;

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

fn own_number() -> i32 {
    // SAFETY: the call takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as i32 }
}

/// A thread's entry in [`RUNNING`]. It goes before the kernel can give the number to another.
struct Entry(i32);

impl Entry {
    fn of(thread: i32) -> Self {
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
        let _entry = Entry::of(own_number());
        body()
    })
}

/// [`spawn`] for a thread that does the program's work, and so is not quiet, or in a process that is about
/// to end. It takes no lock, which a fork may have copied.
pub fn spawn_unlisted<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    with_signals_blocked(&[], || Builder::new().name(name.into()).spawn(body))
}

/// The threads of another library, which count as quiet until this is dropped.
pub struct Adopted(#[expect(dead_code, reason = "they are only dropped")] Vec<Entry>);

/// Runs `open`, which opens another library, and takes the threads that it starts for quiet ones. They
/// are told from any that the program starts meanwhile by the signal mask that they inherit.
pub fn adopting<T>(open: impl FnOnce() -> T) -> (T, Adopted) {
    const UNBLOCKED: [i32; 5] =
        [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGSTKFLT];
    let threads = || {
        let all = std::fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
        Vec::from_iter(all.filter_map(|it| it.file_name().to_str()?.parse::<i32>().ok()))
    };
    let mask_of = |thread: i32| {
        let status = std::fs::read(format!("/proc/self/task/{thread}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        u64::from_str_radix(status.lines().find_map(|it| it.strip_prefix("SigBlk:"))?.trim(), 16)
            .ok()
    };
    let before = threads();
    let (opened, mask) = with_signals_blocked(&UNBLOCKED, || (open(), mask_of(own_number())));
    let has_inherited = |&thread: &i32| {
        // Until it first runs, a new thread has all signals blocked.
        let is_new = || mask_of(thread).is_some_and(|it| it >> (libc::SIGSTKFLT - 1) & 1 == 1);
        (0..100)
            .take_while(|_| is_new())
            .for_each(|_| std::thread::sleep(Duration::from_millis(1)));
        mask.is_some() && mask_of(thread) == mask
    };
    let new =
        threads().into_iter().filter(|thread| !before.contains(thread) && !is_running(*thread));
    (opened, Adopted(new.filter(has_inherited).map(Entry::of).collect()))
}

fn with_signals_blocked<T>(but: &[i32], body: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a valid signal set, and the caller's mask is put back.
    unsafe {
        let (mut blocked, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        but.iter().for_each(|&signal| _ = libc::sigdelset(&mut blocked, signal));
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        result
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
    let own = own_number;
    let (thread, was_quiet) =
        spawn("test", move || (own(), is_quiet(own()))).unwrap().join().unwrap();
    assert!(was_quiet && !is_quiet(thread));
    let namesake = Builder::new().name("tutti".into()).spawn(move || is_quiet(own()));
    assert!(!namesake.unwrap().join().unwrap());
}

#[test]
fn threads_that_a_library_starts_are_adopted_but_not_those_that_others_start_meanwhile() {
    use std::sync::mpsc::channel;
    let (keep, kept) = channel::<()>();
    let kept = std::sync::Arc::new(Mutex::new(kept));
    let start = move || {
        let ((tell, told), kept) = (channel(), kept.clone());
        std::thread::spawn(move || (tell.send(own_number()), locked(&kept).recv()));
        told.recv().unwrap()
    };
    let ((ask, asked), start_too) = (channel::<()>(), start.clone());
    let program = std::thread::spawn(move || asked.recv().map(|()| start_too()).unwrap());
    let (threads, adopted) = adopting(|| (ask.send(()), [start(), program.join().unwrap()]).1);
    assert_eq!(threads.map(is_quiet), [true, false]);
    drop((adopted, keep));
    assert!(!is_quiet(threads[0]));
}
