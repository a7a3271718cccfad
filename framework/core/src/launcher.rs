//! The start-up client that won, behind safe calls.

use crate::error::{Error, Result};
use crate::report::{Reporter, locked};
use crate::select::{Hosting, Selection};
use std::collections::HashSet;
use std::os::fd::{FromRawFd, OwnedFd};
use std::sync::{Mutex, TryLockError};
use std::time::{Duration, Instant};
use tutti_abi::raw::{Answer, Instance, Job, PmiRef};

/// It must not be used once it is closed, which only the end of the runtime does.
pub struct Launcher {
    table: PmiRef,
    instance: Mutex<Instance>,
    job: Job,
    /// Sets the keys of a process that has joined before apart from those that it put then.
    key_prefix: &'static str,
}

// SAFETY: a client may be called from any thread, and the mutex admits one at a time.
unsafe impl Sync for Launcher {}

macro_rules! entry {
    ($launcher:expr, $entry:ident($($argument:expr),*)) => {{
        let entry = $launcher.table.$entry();
        let instance = locked(&$launcher.instance);
        // SAFETY: the client is open, and in no other call.
        unsafe { entry(*instance, $($argument),*) }
    }};
}

impl Launcher {
    /// Opens the first client, by priority, that can run.
    pub fn find(hosting: &'static dyn Hosting, is_again: bool) -> Result<(Self, Selection)> {
        let mut selection = Selection::of(hosting, "pmi")?;
        let (table, instance) = selection.open_best::<PmiRef>(|_| Ok(()))?;
        let key_prefix = if is_again { "again" } else { "" };
        let mut launcher =
            Self { table, instance: instance.into(), job: Job::default(), key_prefix };
        launcher.job = entry!(launcher, job());
        Ok((launcher, selection))
    }

    pub fn job(&self) -> Job {
        self.job
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        match self.job.ranks_in_a_row() {
            _ if self.job.hosts == 1 => 0,
            Some(ranks) => rank / ranks % self.job.hosts,
            None => entry!(self, host_of(rank)),
        }
    }

    /// The lowest rank of each host, in order.
    pub fn first_ranks(&self) -> Vec<u32> {
        let mut seen = HashSet::new();
        match self.job.ranks_in_a_row() {
            Some(ranks) => (0..self.job.hosts).map(|host| host * ranks).collect(),
            None => (0..self.job.size).filter(|&rank| seen.insert(self.host_of(rank))).collect(),
        }
    }

    /// Whether this process has been in the job before.
    pub fn is_again(&self) -> bool {
        !self.key_prefix.is_empty()
    }

    pub fn host_ranks(&self) -> Vec<u32> {
        entry!(self, local_ranks()).into()
    }

    pub fn host_memory(&self) -> Option<OwnedFd> {
        let descriptor = entry!(self, host_memory()).into_option()?;
        // SAFETY: the entry gives the descriptor away.
        Some(unsafe { OwnedFd::from_raw_fd(descriptor) })
    }

    pub fn put(&self, key: &str, value: &[u8]) -> Result<()> {
        let key = &*[self.key_prefix, key].concat();
        worded(entry!(self, put(key.into(), value.into())))
    }

    pub fn fence(&self) -> Result<()> {
        worded(entry!(self, fence()))
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let key = &*[self.key_prefix, key].concat();
        worded(entry!(self, get(rank, key.into()))).map(Into::into)
    }

    pub fn deaths(&self) -> Result<OwnedFd> {
        let lacking =
            || Error::DeathsNotReported("the start-up client does not report deaths".into());
        let entry = self.table.deaths().ok_or_else(lacking)?;
        let refused = |why| Error::DeathsNotReported(String::from(why));
        // SAFETY: as for any entry; this one gives the descriptor away.
        unsafe {
            Ok(OwnedFd::from_raw_fd(entry(*locked(&self.instance)).into_result().map_err(refused)?))
        }
    }

    pub fn pause(&self, paused: bool) -> Result<()> {
        // SAFETY: as for any entry.
        self.table
            .pause()
            .map_or(Ok(()), |entry| worded(unsafe { entry(*locked(&self.instance), paused) }))
    }

    pub fn close(&self) -> Result<()> {
        worded(entry!(self, close()))
    }
}

impl Reporter for Launcher {
    fn rank(&self) -> u32 {
        self.job.rank
    }

    /// The client may be in a fence, or be what has failed.
    fn abort(&self, status: i32, message: &str) -> bool {
        let deadline = Instant::now() + Duration::from_millis(500);
        let instance = loop {
            match self.instance.try_lock() {
                Ok(instance) => break instance,
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::yield_now()
                }
                Err(_) => return false,
            }
        };
        // SAFETY: as for any entry.
        unsafe { self.table.abort()(*instance, status, message.into()) };
        true
    }
}

fn worded<T>(answer: Answer<T>) -> Result<T> {
    answer.into_result().map_err(|reason| Error::Launcher(reason.into()))
}
