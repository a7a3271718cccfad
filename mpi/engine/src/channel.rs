//! Calls that hold only one channel, and so run in parallel. The bindings' table marks them.
//!
//! A communicator, its teams and its requests belong to a channel. Such a call may change those of its
//! own channel, and read what the channels share. It calls [`tutti_core::lock::widen`] before it changes
//! anything shared, which includes cloning an `Rc` or borrowing a `RefCell`. The tables of handles, the
//! error handlers and the pool of requests do that for their callers.

use crate::request::{Request, Requests};
use crate::{Comm, Engine, Handle};
use tutti_core::MOST_CHANNELS;
pub use tutti_core::lock::Scope;

/// A `T` for each channel, on cache lines of its own.
pub(crate) struct PerChannel<T>(pub [Apart<T>; MOST_CHANNELS]);

#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))]
pub(crate) struct Apart<T>(pub T);

impl<T> PerChannel<T> {
    #[inline(always)]
    pub fn of(&self, channel: usize) -> &T {
        &self.0[channel % MOST_CHANNELS].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|apart| &apart.0)
    }
}

/// A [`PerChannel`] that starts with `value` everywhere.
macro_rules! per_channel {
    ($value:expr) => {
        $crate::channel::PerChannel(
            [const { $crate::channel::Apart($value) }; tutti_core::MOST_CHANNELS],
        )
    };
}
pub(crate) use per_channel;

/// What a call on `comm` must hold.
pub fn of_comm(mpi: &Engine, comm: Handle<Comm>) -> Scope {
    mpi.comms.peek(comm, |comm| Scope::Channel(comm.channel.number())).unwrap_or(Scope::All)
}

/// What a call on `count` requests must hold. `held` will do if they are all null.
pub fn of_requests(mpi: &Engine, held: usize, count: usize, requests: impl Requests) -> Scope {
    let named = (0..count).map(|index| requests.get(index)).filter(|&it| it != Handle::NULL);
    let mut channels = named.map(|it: Handle<Request>| mpi.requests.channel_of(it));
    match channels.next().unwrap_or(Some(held)) {
        Some(first) if channels.all(|other| other == Some(first)) => Scope::Channel(first),
        _ => Scope::All,
    }
}
