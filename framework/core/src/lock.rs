//! The one lock that guards the core, the engine and every component.
//!
//! It is re-entrant, and *biased* to one thread, which takes it with plain loads and stores. Another
//! thread takes the bias away with `membarrier`, which is dear; from then on it is an ordinary
//! lock, until some thread has had it to itself for a while.

use rustix::thread::{MembarrierCommand, membarrier};
use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, compiler_fence};
use std::time::Duration;

/// One thread's hold on the lock. Only that thread writes it.
#[repr(align(64))]
struct Slot {
    thread: usize,
    /// Nested holds, plus [`PLAIN`] if the thread holds [`TAKEN`].
    depth: AtomicU32,
    /// The next in the list of all slots.
    older: AtomicPtr<Slot>,
}

impl Slot {
    const fn new(thread: usize) -> Self {
        Self { thread, depth: AtomicU32::new(0), older: AtomicPtr::new(ptr::null_mut()) }
    }
}

const PLAIN: u32 = 1 << 31;
/// Holds in a row that earn a thread the bias: enough to dwarf the cost of taking it away again.
const STREAK_FOR_BIAS: u32 = 2000;

static NOBODY: Slot = Slot::new(0);
static BIAS: AtomicPtr<Slot> = AtomicPtr::new(ptr::from_ref(&NOBODY).cast_mut());
static TAKEN: AtomicBool = AtomicBool::new(false);
/// Threads that are trying to get in.
static QUEUED: AtomicU32 = AtomicU32::new(0);
/// The last thread to hold [`TAKEN`], and the holds that it still needs to earn the bias.
static LAST: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
static STREAK_LEFT: AtomicU32 = AtomicU32::new(0);

/// Proof that this thread holds the lock.
pub struct Held(&'static Slot, PhantomData<*const ()>);

/// Takes the lock.
#[inline(always)]
pub fn enter() -> Held {
    let biased = BIAS.load(Relaxed);
    // SAFETY: slots are never freed.
    let slot = unsafe { &*biased };
    if slot.thread == thread_identity() {
        let depth = slot.depth.load(Relaxed);
        slot.depth.store(depth + 1, Relaxed);
        // The fence that would order these two is supplied by the `membarrier` in `revoke`.
        compiler_fence(SeqCst);
        if BIAS.load(Acquire) == biased {
            return Held(slot, PhantomData);
        }
        slot.depth.store(depth, Relaxed);
    }
    enter_without_bias()
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        let depth = self.0.depth.load(Relaxed) - 1;
        self.0.depth.store(depth, Release);
        if depth == PLAIN {
            leave_plain(self.0);
        }
    }
}

/// Runs `body` with the lock given up entirely, however deeply it is held.
pub fn released<T>(body: impl FnOnce() -> T) -> T {
    crate::wait::wake_sleeping_threads();
    released_quietly(body)
}

/// [`released`], for a thread that has changed nothing that another may be waiting for.
pub(crate) fn released_quietly<T>(body: impl FnOnce() -> T) -> T {
    struct Retake(&'static Slot, u32);
    impl Drop for Retake {
        fn drop(&mut self) {
            if self.1 > 0 {
                std::mem::forget(enter());
                self.0.depth.store(self.0.depth.load(Relaxed) - 1 + self.1, Relaxed);
            }
        }
    }
    let slot = own_slot();
    let depth = slot.depth.load(Relaxed);
    let _retake = Retake(slot, depth & !PLAIN);
    slot.depth.store(0, Release);
    if depth & PLAIN != 0 {
        TAKEN.store(false, Release);
    }
    body()
}

/// Has a forked child find the lock free of the threads that it lacks, so that its exit handlers can
/// ask whether MPI has ended, and it can abort.
pub(crate) fn release_in_forked_children() {
    extern "C" fn release() {
        let is_mine = OWN.get().is_some_and(|slot| slot.depth.load(Relaxed) != 0);
        if !is_mine {
            BIAS.store(ptr::from_ref(&NOBODY).cast_mut(), Relaxed);
            TAKEN.store(false, Relaxed);
        }
        QUEUED.store(0, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only stores, and this library is never unloaded.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(release)) });
}

/// Whether another thread is trying to get in.
#[inline(always)]
pub(crate) fn is_wanted() -> bool {
    QUEUED.load(Relaxed) != 0
}

/// A value for a `static`, which only the holder of the lock can reach.
pub struct Locked<T>(T);

// SAFETY: one thread at a time reaches the value, and the lock orders their accesses. Whatever is
// taken out of it, such as an `Rc`, must likewise be used only under the lock.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _: &Held) -> &'a T {
        &self.0
    }
}

#[inline(never)]
fn enter_without_bias() -> Held {
    let slot = own_slot();
    match slot.depth.load(Relaxed) {
        0 => take_plain(slot),
        nested => slot.depth.store(nested + 1, Relaxed),
    }
    Held(slot, PhantomData)
}

fn take_plain(slot: &'static Slot) {
    let take = || !TAKEN.load(Relaxed) && !TAKEN.swap(true, Acquire);
    if !take() {
        queue_until(take);
    }
    // SAFETY: slots are never freed.
    let biased = unsafe { &*BIAS.load(Relaxed) };
    if !ptr::eq(biased, &NOBODY) {
        revoke(biased);
    }
    slot.depth.store(PLAIN + 1, Relaxed);
    let (last, me) = (LAST.load(Relaxed), ptr::from_ref(slot).cast_mut());
    if last != me {
        LAST.store(me, Relaxed);
        // The first thread of all gets the bias at once.
        STREAK_LEFT.store(if last.is_null() { 0 } else { STREAK_FOR_BIAS }, Relaxed);
    }
}

#[inline(never)]
fn leave_plain(slot: &'static Slot) {
    // A sleeper counts on every other thread to come this way, so nobody gets the bias meanwhile.
    if !crate::wait::wake_sleeping_threads() {
        match STREAK_LEFT.load(Relaxed) {
            0 => BIAS.store(ptr::from_ref(slot).cast_mut(), Relaxed),
            left => STREAK_LEFT.store(left - 1, Relaxed),
        }
    }
    slot.depth.store(0, Relaxed);
    TAKEN.store(false, Release);
}

#[cold]
fn revoke(holder: &Slot) {
    BIAS.store(ptr::from_ref(&NOBODY).cast_mut(), SeqCst);
    let barrier = || membarrier(MembarrierCommand::PrivateExpedited);
    let registered = |_| membarrier(MembarrierCommand::RegisterPrivateExpedited).and(barrier());
    if barrier().or_else(registered).is_err() {
        // Where the call is forbidden, time drains the holder's store buffer just as well.
        std::thread::sleep(Duration::from_millis(10));
    }
    queue_until(|| holder.depth.load(Acquire) == 0);
}

#[cold]
fn queue_until(mut admitted: impl FnMut() -> bool) {
    QUEUED.fetch_add(1, Relaxed);
    for attempt in 0u64.. {
        match attempt {
            _ if admitted() => break,
            ..20 => std::hint::spin_loop(),
            20..2000 => std::thread::yield_now(),
            _ => std::thread::sleep(Duration::from_micros(100)),
        }
    }
    QUEUED.fetch_sub(1, Relaxed);
}

thread_local!(static OWN: Cell<Option<&'static Slot>> = const { Cell::new(None) });

fn own_slot() -> &'static Slot {
    OWN.get().unwrap_or_else(|| {
        // The list has no lock, which a fork could copy.
        static NEWEST: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());
        let thread = thread_identity();
        // SAFETY: slots are never freed.
        let follow = |link: &AtomicPtr<Slot>| unsafe { link.load(Acquire).as_ref() };
        let mut all = std::iter::successors(follow(&NEWEST), |slot| follow(&slot.older));
        // A new thread may have a dead one's identity, and must then have its slot too.
        let slot = all.find(|slot| slot.thread == thread).unwrap_or_else(|| {
            let slot = &*Box::leak(Box::new(Slot::new(thread)));
            let _ = NEWEST.fetch_update(SeqCst, SeqCst, |newest| {
                slot.older.store(newest, Relaxed);
                Some(ptr::from_ref(slot).cast_mut())
            });
            slot
        });
        OWN.set(Some(slot));
        slot
    })
}

/// Never zero. Cheaper than a thread-local, which costs a call in a shared library.
#[inline(always)]
fn thread_identity() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the platform keeps the thread's own address in the first word of its segment.
    unsafe {
        let identity;
        std::arch::asm!("mov {}, fs:0", out(reg) identity, options(nostack, pure, readonly, preserves_flags));
        identity
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static COUNT: Locked<Cell<u64>> = Locked::new(Cell::new(0));

    fn add_one() {
        let held = enter();
        let count = COUNT.get(&held);
        let before = std::hint::black_box(count.get());
        drop(enter());
        count.set(before + 1);
    }

    #[test]
    fn threads_that_win_and_lose_the_bias_lose_no_update() {
        const EACH: u64 = 40 * STREAK_FOR_BIAS as u64;
        std::thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || {
                    for step in 0..EACH {
                        if step % 5000 == thread {
                            let _outer = (enter(), enter());
                            released(|| std::thread::sleep(Duration::from_micros(200)));
                        }
                        add_one();
                    }
                });
            }
        });
        assert_eq!(COUNT.get(&enter()).get(), 4 * EACH);
    }
}
