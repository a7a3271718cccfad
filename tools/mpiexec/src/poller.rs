//! One wait for all that the parts of the launcher are watching.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;
use std::io;
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::time::Instant;

#[derive(Default)]
pub struct Poller<'a> {
    watched: Vec<PollFd<'a>>,
    due: Option<Instant>,
}

/// The descriptors that had an event. A number may have been reused since, so none of them blocks.
#[derive(Default)]
pub struct Ready(Vec<RawFd>);

impl<'a> Poller<'a> {
    pub fn read(&mut self, descriptor: &'a impl AsFd) {
        self.watched.push(PollFd::new(descriptor, PollFlags::IN));
    }

    pub fn write(&mut self, descriptor: &'a impl AsFd) {
        self.watched.push(PollFd::new(descriptor, PollFlags::OUT));
    }

    /// Ends the wait at the earliest of `times`, if nothing happens before.
    pub fn until(&mut self, times: impl IntoIterator<Item = Instant>) {
        self.due = times.into_iter().chain(self.due).min();
    }

    pub fn wait(mut self) -> io::Result<Ready> {
        let left = self.due.map(|due| due.saturating_duration_since(Instant::now()));
        let patience = left.and_then(|left| Timespec::try_from(left).ok());
        retry_on_intr(|| poll(&mut self.watched, patience.as_ref()))?;
        let ready = self.watched.iter().filter(|each| !each.revents().is_empty());
        let mut ready: Vec<_> = ready.map(|each| each.as_fd().as_raw_fd()).collect();
        ready.sort_unstable();
        Ok(Ready(ready))
    }
}

impl Ready {
    pub fn has(&self, descriptor: &impl AsFd) -> bool {
        self.0.binary_search(&descriptor.as_fd().as_raw_fd()).is_ok()
    }
}
