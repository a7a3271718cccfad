//! Which [`Slot`] is the calling thread's.

use crate::protocol::Slot;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

pub static NOBODY: Slot = Slot::new(0);

/// The slots of all threads that have used one set of locks. The list has no lock, which a fork could copy.
pub struct Slots {
    newest: AtomicPtr<Listed>,
}

struct Listed {
    slot: Slot,
    older: AtomicPtr<Listed>,
}

impl Slots {
    pub const fn new() -> Self {
        Self { newest: AtomicPtr::new(ptr::null_mut()) }
    }

    pub fn own(&self) -> &'static Slot {
        let thread = thread_identity();
        // SAFETY: nothing in the list is ever freed.
        let follow = |link: &AtomicPtr<Listed>| unsafe { link.load(Acquire).as_ref() };
        let mut all = std::iter::successors(follow(&self.newest), |listed| follow(&listed.older));
        // A new thread may have a dead one's identity, and must then have its slot too.
        let listed = all.find(|listed| listed.slot.thread == thread).unwrap_or_else(|| {
            let listed = &*Box::leak(Box::new(Listed {
                slot: Slot::new(thread),
                older: AtomicPtr::default(),
            }));
            let _ = self.newest.fetch_update(SeqCst, SeqCst, |newest| {
                listed.older.store(newest, Relaxed);
                Some(ptr::from_ref(listed).cast_mut())
            });
            listed
        });
        &listed.slot
    }
}

/// Never zero. Cheaper than a thread-local, which costs a call in a shared library.
#[inline(always)]
pub fn thread_identity() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the platform keeps the thread's own address in the first word of its segment.
    unsafe {
        let identity;
        std::arch::asm!("mov {}, fs:0", out(reg) identity, options(nostack, pure, readonly, preserves_flags));
        identity
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this register has the thread's own address, and any program may read it.
    unsafe {
        let identity;
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) identity, options(nostack, pure, nomem, preserves_flags));
        identity
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}
