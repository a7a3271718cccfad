//! The packed copies that belong to active requests.

use super::Packed;
use crate::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// By request, each with the moment at which it was kept.
static PENDING: Mutex<BTreeMap<i32, (Moment, Vec<Packed>)>> = Mutex::new(BTreeMap::new());
static KEPT: AtomicU64 = AtomicU64::new(0);

/// How many requests have had copies kept. Once C has freed a request, another thread may be given
/// its handle, so the handle alone does not say whose the copies are.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Moment(u64);

impl Moment {
    pub const START: Self = Self(0);

    #[inline]
    pub fn now() -> Self {
        Self(KEPT.load(Relaxed))
    }
}

pub(super) fn keep(request: i32, copies: Vec<Packed>) {
    let moment = Moment(KEPT.fetch_add(1, Relaxed) + 1);
    lock(&PENDING).insert(request, (moment, copies));
}

/// Stores the copies of a request that was freed by a call which began at `called`.
#[inline]
pub fn complete(request: i32, called: Moment) {
    if called != Moment::START {
        // Stored under the lock, since their owner waits there if another thread gets to them first.
        let mut pending = lock(&PENDING);
        if pending.get(&request).is_some_and(|(kept, _)| *kept <= called) {
            pending.remove(&request);
        }
    }
}

/// Nothing will tell when the operation is over, so its copies must stay.
pub fn abandon(request: i32) {
    if Moment::now() != Moment::START {
        std::mem::forget(lock(&PENDING).remove(&request));
    }
}
