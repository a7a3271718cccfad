//! How the executor tells a caller that its collective has ended.

use crate::engine::Failure;
use rustix::event::{EventfdFlags, eventfd};
use std::future::poll_fn;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

#[derive(Clone)]
pub enum Ending {
    Done {
        mismatched: bool,
    },
    /// The team was never connected, and the buffers are as they were.
    Declined,
    Failed(Failure),
}

/// A descriptor that is readable while it has been rung more often than answered.
pub struct Bell(OwnedFd);

impl Bell {
    pub fn new() -> io::Result<Arc<Self>> {
        let flags = EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK | EventfdFlags::SEMAPHORE;
        Ok(Arc::new(Self(eventfd(0, flags)?)))
    }

    pub fn ring(&self) {
        rustix::io::write(&self.0, &1u64.to_ne_bytes()).expect("the count is far from its limit");
    }

    /// Takes one ring, if there is one.
    pub fn answer(&self) {
        let _ = rustix::io::read(&self.0, &mut [0; 8]);
    }
}

impl AsFd for Bell {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Each caller answers only its own ring, so none can take away another's reason to stay awake.
#[derive(Clone)]
pub struct Reply {
    ending: Arc<OnceLock<Ending>>,
    bell: Arc<Bell>,
}

impl Reply {
    pub fn new(bell: &Arc<Bell>) -> Self {
        Self { ending: Arc::default(), bell: bell.clone() }
    }

    pub fn tell(self, ending: Ending) {
        // The ring comes first, so that whoever sees the ending has one to answer.
        self.bell.ring();
        let _ = self.ending.set(ending);
    }

    pub async fn hear(self) -> Ending {
        let ending = poll_fn(|_| self.ending.get().cloned().map_or(Poll::Pending, Poll::Ready));
        let ending = ending.await;
        self.bell.answer();
        ending
    }
}
