//! What UCX's callbacks leave for the next poll. They may run on a thread of UCX's own.

use crate::held::Key;
use crate::notice::Notice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use ucx_sys::{Handle, Status};

pub enum Event {
    Notice(Notice),
    /// UCX has done with the data of the held send that has this key.
    Packed(Key),
    /// UCX has done with that send altogether.
    Ended(Key, Status),
    /// The endpoint at this address has failed.
    Broken(usize, Status),
}

#[derive(Default)]
pub struct Inbox {
    events: Mutex<Vec<Event>>,
    has_any: AtomicBool,
}

impl Inbox {
    /// For UCX to pass to a callback.
    pub fn as_argument(&'static self) -> Handle {
        std::ptr::from_ref(self).cast_mut().cast()
    }

    /// # Safety
    /// `argument` is from [`Self::as_argument`].
    pub unsafe fn from_argument(argument: Handle) -> &'static Self {
        // SAFETY: the caller's promise.
        unsafe { &*argument.cast() }
    }

    pub fn leave(&self, event: Event) {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        events.push(event);
        self.has_any.store(true, Relaxed);
    }

    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    pub fn take(&self) -> Vec<Event> {
        let mut events = self.events.lock().unwrap_or_else(PoisonError::into_inner);
        self.has_any.store(false, Relaxed);
        std::mem::take(&mut events)
    }
}
