//! The start-up client that won, behind safe calls.

use crate::select::Selection;
use std::os::fd::{FromRawFd, OwnedFd};
use tutti_abi::raw::{Answer, Instance, Job, PmiRef};
use tutti_catalog::Catalog;

/// It must not be used once it is closed, which only the end of the runtime does.
pub struct Launcher {
    table: PmiRef,
    instance: Instance,
    job: Job,
    /// Sets the keys of a process that has joined before apart from those that it put then.
    key_prefix: &'static str,
}

macro_rules! entry {
    ($launcher:expr, $entry:ident($($argument:expr),*)) => {{
        let entry = $launcher.table.$entry();
        // SAFETY: the client is open, and the core's lock keeps it out of other calls.
        unsafe { entry($launcher.instance, $($argument),*) }
    }};
}

impl Launcher {
    /// Opens the first client, by priority, that can run.
    pub fn find(catalog: &'static Catalog, is_again: bool) -> Result<(Self, Selection), String> {
        let mut selection = Selection::of(catalog, "pmi")?;
        let (table, instance) = selection.open_best::<PmiRef>(|_| Ok(()))?;
        let key_prefix = if is_again { "again" } else { "" };
        let mut launcher = Self { table, instance, job: Job::default(), key_prefix };
        launcher.job = entry!(launcher, job());
        Ok((launcher, selection))
    }

    pub fn job(&self) -> Job {
        self.job
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        if self.job.hosts == 1 { 0 } else { entry!(self, host_of(rank)) }
    }

    pub fn local_ranks(&self) -> Vec<u32> {
        entry!(self, local_ranks()).into()
    }

    pub fn host_memory(&self) -> Option<OwnedFd> {
        let descriptor = entry!(self, host_memory()).into_option()?;
        // SAFETY: the entry gives the descriptor away.
        Some(unsafe { OwnedFd::from_raw_fd(descriptor) })
    }

    pub fn put(&self, key: &str, value: &[u8]) -> Result<(), String> {
        let key = &*[self.key_prefix, key].concat();
        worded(entry!(self, put(key.into(), value.into())))
    }

    pub fn fence(&self) -> Result<(), String> {
        worded(entry!(self, fence()))
    }

    pub fn get(&self, rank: u32, key: &str) -> Result<Vec<u8>, String> {
        let key = &*[self.key_prefix, key].concat();
        worded(entry!(self, get(rank, key.into()))).map(Into::into)
    }

    pub fn deaths(&self) -> Result<OwnedFd, String> {
        let entry = self.table.deaths().ok_or("the start-up client does not report deaths")?;
        // SAFETY: as for any entry; this one gives the descriptor away.
        unsafe { Ok(OwnedFd::from_raw_fd(entry(self.instance).into_result()?)) }
    }

    pub fn pause(&self, paused: bool) -> Result<(), String> {
        // SAFETY: as for any entry.
        self.table.pause().map_or(Ok(()), |entry| worded(unsafe { entry(self.instance, paused) }))
    }

    pub fn abort(&self, status: i32, message: &str) {
        entry!(self, abort(status, message.into()))
    }

    pub fn close(&self) -> Result<(), String> {
        worded(entry!(self, close()))
    }
}

fn worded<T>(answer: Answer<T>) -> Result<T, String> {
    answer.into_result().map_err(|reason| format!("talking to the launcher failed: {reason}"))
}
