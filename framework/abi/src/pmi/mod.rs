//! Start-up clients: components that talk to the launcher.

mod table;

pub use crate::raw::{Job, PmiRef as Root};
pub use table::table;

use crate::{Error, Host};
use std::os::fd::OwnedFd;

/// A launcher's client. A process has one: the first, by priority, that opens. Its calls may block.
pub trait Pmi: Sized + 'static {
    /// Joins the job. Of the host's services, only parameters, logging and `fatal` work yet.
    fn open(host: Host) -> Result<Self, Error>;

    /// What the launcher started.
    fn job(&self) -> Job;

    /// A number below [`Job::hosts`], equal for ranks on one host. All ranks get the same answer.
    fn host_of(&mut self, rank: u32) -> u32;

    /// The ranks on this host, in order.
    fn local_ranks(&mut self) -> Vec<u32>;

    /// An empty memory file that the launcher gives to every rank of this host, if it does.
    /// Otherwise the core makes one and shares it by the job's [name](Job::named), or failing that
    /// by one more fence. Asked once.
    fn host_memory(&mut self) -> Option<OwnedFd> {
        None
    }

    /// Offers a few kilobytes at most to the other ranks, under a short key of letters that this
    /// rank has not used before. Not called in a job of one host that has [`Self::host_memory`].
    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error>;

    /// Waits until all ranks have called it. What they put beforehand can then be got.
    fn fence(&mut self) -> Result<(), Error>;

    /// What `rank` put under `key`.
    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error>;

    /// Shows the user `message`, once for the job if the launcher can, and has the launcher end the
    /// job with `status`, which is from 1 to 255. If it returns, the process exits.
    fn abort(&mut self, status: i32, message: &str);

    /// Asks the launcher to go on when ranks die, and to say which. Each read of the descriptor
    /// gives one rank, as four bytes. Asked once, at the end of start-up, in a job that tolerates
    /// faults. Later fences do not wait for the dead.
    fn deaths(&mut self) -> Result<OwnedFd, Error> {
        Err("this launcher does not report deaths".into())
    }

    /// While a rank is `paused`, between its sessions, the launcher takes its exit for an orderly one,
    /// even without [`Self::close`]. Only `abort` and `close` are called meanwhile.
    fn pause(&mut self, _paused: bool) -> Result<(), Error> {
        Ok(())
    }

    /// Tells the launcher that this rank has finished with MPI in good order. If the program then
    /// begins a session, all ranks open their clients again.
    fn close(self) -> Result<(), Error>;
}
