//! What UCX's callbacks leave for the next poll. They may run on a thread that has no lock.

use crate::held::Key;
use crate::notice::Notice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use ucx_sys::Status;

pub enum Event {
    Notice(Notice),
    /// UCX has done with the data of the held send that has this key.
    Packed(Key),
    /// UCX has done with that send altogether.
    Ended(Key, Status),
    /// The endpoint at this address has failed.
    Broken(usize, Status),
}

static EVENTS: Mutex<Vec<Event>> = Mutex::new(Vec::new());
static HAS_ANY: AtomicBool = AtomicBool::new(false);

pub fn leave(event: Event) {
    let mut events = EVENTS.lock().unwrap_or_else(PoisonError::into_inner);
    events.push(event);
    HAS_ANY.store(true, Relaxed);
}

#[inline(always)]
pub fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

pub fn take() -> Vec<Event> {
    let mut events = EVENTS.lock().unwrap_or_else(PoisonError::into_inner);
    HAS_ANY.store(false, Relaxed);
    std::mem::take(&mut events)
}
