//! The locks that guard the library: one for each channel. They are re-entrant and fair.
//!
//! A channel's lock guards its instances of the components and its communicators. Whatever channels
//! share may be read under any one lock, and is changed only under all of them. Most calls take all.
//! [`crate::protocol`] has the invariants.

use crate::protocol::{Locks, Slot};
use crate::slots::{NOBODY, Slots, thread_identity};
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Once, OnceLock};

pub use crate::protocol::Scope;

static LOCKS: Locks = Locks::new(&NOBODY);
static WAKE_SLEEPERS: OnceLock<fn()> = OnceLock::new();

/// Proof that this thread holds all channels.
pub struct Held(OnChannel);

/// Proof that this thread holds at least one.
pub struct OnChannel(&'static Slot, PhantomData<*const ()>);

/// Takes all channels. A thread that held only one lets others in first, as a wait does, and then
/// keeps all until its outermost hold ends.
#[inline(always)]
pub fn enter() -> Held {
    #[inline(never)]
    fn unbiased() -> &'static Slot {
        let slot = own_slot();
        LOCKS.enter(slot);
        slot
    }
    Held(OnChannel(LOCKS.enter_biased(thread_identity()).unwrap_or_else(unbiased), PhantomData))
}

/// Takes at least what `needed` says. That is called with some channel held, whose number it gets.
#[inline(always)]
pub fn enter_channel(needed: impl Fn(&OnChannel, usize) -> Scope) -> OnChannel {
    #[inline(never)]
    fn unbiased(needed: &dyn Fn(&OnChannel, usize) -> Scope) -> &'static Slot {
        let slot = own_slot();
        let proof = ManuallyDrop::new(OnChannel(slot, PhantomData));
        LOCKS.enter_channel(slot, &|held| needed(&proof, held));
        slot
    }
    // The closure is moved so that what it captures is gathered on the slow side alone.
    let slot = LOCKS.enter_biased(thread_identity()).unwrap_or_else(move || unbiased(&{ needed }));
    OnChannel(slot, PhantomData)
}

impl Drop for OnChannel {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn unlock(slot: &Slot) {
            wake_sleepers();
            LOCKS.unlock(slot);
        }
        if Locks::leave(self.0) {
            unlock(self.0);
        }
    }
}

/// As a nested [`enter`], for a thread that is inside. It costs little while one channel is in use.
#[inline(always)]
pub fn widen() {
    #[inline(never)]
    fn widen_own() {
        LOCKS.widen(own_slot());
    }
    if LOCKS.in_use() > 1 {
        widen_own();
    }
}

/// Calls [`widen`] when it is dropped. It is the first field of a value that belongs to one channel,
/// and whose other fields give back what all share.
pub struct WidenOnDrop;

impl Drop for WidenOnDrop {
    fn drop(&mut self) {
        widen();
    }
}

/// Runs `body` with all channels held, and then goes back to what was held before. Being `Send`, its
/// result holds nothing that they share.
pub fn with_all<T: Send>(body: impl FnOnce(&Held) -> T) -> T {
    let scope = own_slot().scope();
    let held = enter();
    let result = body(&held);
    LOCKS.narrow(held.0.0, scope);
    result
}

/// For a thread that is inside.
pub fn holds_all() -> bool {
    own_slot().scope() == Scope::All
}

/// For a thread that is inside: its channel, unless it holds all.
pub fn only_channel() -> Option<usize> {
    if let Scope::Channel(channel) = own_slot().scope() { Some(channel) } else { None }
}

/// How many channels, from the first, threads may be using.
#[inline(always)]
pub fn channels_in_use() -> usize {
    LOCKS.in_use()
}

/// Lets threads hold any of the first `count` channels by itself, from now on.
pub fn use_channels(count: usize, held: &Held) {
    LOCKS.use_channels(held.0.0, count);
}

/// Counts the threads that are trying to get a channel.
pub fn queue_of(channel: usize) -> &'static AtomicU32 {
    LOCKS.queued(channel)
}

pub fn is_any_wanted() -> bool {
    (0..LOCKS.in_use()).any(|channel| queue_of(channel).load(Relaxed) != 0)
}

/// Runs `body` with nothing held, however deep the hold is. Being `Send`, it cannot reach what the locks
/// guard. Other threads come in meanwhile, as in a wait.
pub fn released<T>(body: impl FnOnce() -> T + Send) -> T {
    // SAFETY: guarded state is not `Sync`, so `body` has no reference to it.
    unsafe { released_unchecked(body) }
}

/// [`released`] for a `body` that has pointers, such as a call of the program's.
///
/// # Safety
/// Unless it takes the locks again, `body` reads no guarded state that can change, and changes none.
pub unsafe fn released_unchecked<T>(body: impl FnOnce() -> T) -> T {
    wake_sleepers();
    suspended(body)
}

/// Lets in the threads that are queued. The caller has changed nothing that a sleeper waits for.
pub fn give_way() {
    suspended(rustix::thread::sched_yield)
}

/// [`released`] for a thread that sleeps until `wake` is called, which is the same function each time.
/// Any thread that leaves meanwhile calls it. Also returns whether no other thread is asleep now.
pub fn sleep<T>(_: &Held, wake: fn(), body: impl FnOnce() -> T + Send) -> (T, bool) {
    WAKE_SLEEPERS.get_or_init(|| wake);
    LOCKS.sleepers.fetch_add(1, Release);
    (suspended(body), LOCKS.sleepers.fetch_sub(1, Relaxed) == 1)
}

#[inline(always)]
pub fn is_anyone_asleep() -> bool {
    LOCKS.sleepers.load(Relaxed) != 0
}

/// For a thread that may have done what another waits for.
#[inline(always)]
pub fn wake_sleepers() {
    #[cold]
    fn wake() {
        WAKE_SLEEPERS.get().inspect(|wake| wake());
    }
    if is_anyone_asleep() {
        wake();
    }
}

fn suspended<T>(body: impl FnOnce() -> T) -> T {
    struct Resume(&'static Slot, (u32, Scope));
    impl Drop for Resume {
        fn drop(&mut self) {
            LOCKS.resume(self.0, self.1);
            self.0.suspensions.update(|count| count - 1);
        }
    }
    let slot = own_slot();
    slot.suspensions.update(|count| count + 1);
    let _resume = Resume(slot, LOCKS.suspend(slot));
    body()
}

/// For `tutti status`, which samples them from outside: the address of eight bytes that are not all zero
/// while this thread is in the library, even asleep.
pub fn presence() -> usize {
    ptr::from_ref(own_slot()).expose_provenance()
}

/// Has a forked child find the locks free of the threads that it lacks, so that its exit handlers can
/// call the library.
pub fn release_in_forked_children() {
    extern "C" fn release() {
        LOCKS.forget_others(OWN.get());
    }
    static REGISTERED: Once = Once::new();
    // SAFETY: the handler only stores, and this library is never unloaded.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(release)) });
}

/// A value for a `static`, which only a holder of the locks can reach.
#[repr(transparent)]
pub struct Locked<T>(T);

// SAFETY: `get` admits one thread at a time, and the locks order their accesses. What is cloned out of
// the value, such as an `Rc`, must not be kept beyond the hold; each `static` of this type is private
// to a module that sees to that.
unsafe impl<T> Sync for Locked<T> {}

impl<T> Locked<T> {
    pub const fn new(value: T) -> Self {
        Self(value)
    }

    /// ```compile_fail
    /// use tutti_sync::lock::{Locked, enter};
    /// static COUNT: Locked<std::cell::Cell<u8>> = Locked::new(std::cell::Cell::new(0));
    /// let count = COUNT.get(&enter());
    /// count.set(1);
    /// ```
    /// ```compile_fail
    /// use tutti_sync::lock::{Locked, enter, released};
    /// static COUNT: Locked<std::cell::Cell<u8>> = Locked::new(std::cell::Cell::new(0));
    /// let held = enter();
    /// let count = COUNT.get(&held);
    /// released(|| count.set(1));
    /// ```
    #[inline(always)]
    pub fn get<'a>(&'a self, _: &'a Held) -> &'a T {
        &self.0
    }

    /// # Safety
    /// Until it has widened its hold, the caller changes only what belongs to the channel that it holds,
    /// and reads nothing that belongs to another.
    #[inline(always)]
    pub unsafe fn get_on_channel<'a>(&'a self, _: &'a OnChannel) -> &'a T {
        &self.0
    }
}

thread_local!(static OWN: Cell<Option<&'static Slot>> = const { Cell::new(None) });

#[inline]
fn own_slot() -> &'static Slot {
    OWN.get().unwrap_or_else(find_slot)
}

#[cold]
fn find_slot() -> &'static Slot {
    static SLOTS: Slots = Slots::new();
    OWN.set(Some(SLOTS.own()));
    own_slot()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::STREAK_FOR_BIAS;
    use std::time::Duration;

    /// One count for each of three channels.
    static COUNTS: Locked<[Cell<u64>; 3]> = Locked::new([const { Cell::new(0) }; 3]);

    fn add_one(count: &Cell<u64>) {
        count.set(std::hint::black_box(count.get()) + 1);
    }

    #[test]
    fn threads_that_change_their_scope_and_win_and_lose_the_bias_lose_no_update() {
        const EACH: u64 = 30 * STREAK_FOR_BIAS as u64;
        use_channels(3, &enter());
        let work = |thread: usize| {
            for step in 0..EACH {
                let (channel, held) =
                    (thread % 3, enter_channel(|_, _| Scope::Channel(thread % 3)));
                match step % 10_000 {
                    1 => released(|| std::thread::sleep(Duration::from_micros(200))),
                    2 => with_all(|all| COUNTS.get(all).iter().for_each(add_one)),
                    3 => COUNTS.get(&enter()).iter().for_each(add_one),
                    _ => {}
                }
                // SAFETY: it is the count of the channel that is held.
                add_one(&unsafe { COUNTS.get_on_channel(&held) }[channel]);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|thread| _ = scope.spawn(move || work(thread))));
        let to_all = 4 * 2 * EACH / 10_000;
        assert_eq!(
            COUNTS.get(&enter()).each_ref().map(Cell::get),
            [2, 1, 1].map(|it| it * EACH + to_all)
        );
    }
}
