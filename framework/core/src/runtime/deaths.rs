//! Learning that a process has died, in a job that goes on without it.

use super::Runtime;
use crate::error::{Error, Result};
use crate::progress::thread;
use crate::report::spawn_thread;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use std::fs::File;
use std::io::Read;
use tutti_abi::Peer;
use tutti_catalog::Reach;
use tutti_sync::lock;

impl Runtime {
    /// Listens to the launcher, on a thread, so that a job in which nothing fails pays nothing.
    pub(super) fn watch_for_deaths(&self, pml: &str) -> Result<()> {
        if !self.bounds().tolerant {
            let installed = self.catalog.candidates("pml", Reach::Network)?.into_iter();
            let others = installed.map(|it| it.name).filter(|name| name != pml).collect();
            return Err(Error::PmlNotTolerant { pml: pml.into(), others });
        }
        let mut deaths = File::from(self.launcher.deaths()?);
        if self.job().hosts > 1 {
            // Once any rank is past this, the launcher knows that it can do without any host.
            self.launcher.fence()?;
        }
        spawn_thread(move || {
            let mut rank = [0; 4];
            while deaths.read_exact(&mut rank).is_ok() {
                note_death(Peer(u32::from_ne_bytes(rank)));
            }
        })
        .map(drop)
    }

    /// No launcher tells of a visitor's death, and shared memory does not show it.
    pub(super) fn watch_visitor(&self, peer: Peer) -> Result<()> {
        let Some(local_rank) = self.modex.local_rank(peer) else { return Ok(()) };
        let board = self.board;
        let id = Pid::from_raw(board.process_in(local_rank) as i32).ok_or(Errno::SRCH);
        let process = (id.and_then(|id| pidfd_open(id, PidfdFlags::empty())))
            .map_err(|why| Error::CannotWatch { peer: self.describe(peer), why: why.into() })?;
        spawn_thread(move || {
            let ended = retry_on_intr(|| poll(&mut [PollFd::new(&process, PollFlags::IN)], None));
            if ended.is_ok() && !board.has_finished(local_rank) {
                note_death(peer);
            }
        })
        .map(drop)
    }
}

fn note_death(peer: Peer) {
    if let Some(progress) = thread::served(&lock::enter()) {
        progress.note_failure(peer, format!("{} has died", progress.describe(peer)));
    }
}
