//! Shows the user why a rank aborts, which other launchers leave out.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;
use tutti_abi::pmi::{Job, Pmi};
use tutti_abi::{Error, Host};

/// A client whose own `abort` need not show the message.
pub struct Announcing<P>(P);

impl<P: Pmi> Pmi for Announcing<P> {
    fn open(host: Host) -> Result<Self, Error> {
        P::open(host).map(Self)
    }

    fn job(&self) -> Job {
        self.0.job()
    }

    fn host_of(&mut self, rank: u32) -> u32 {
        self.0.host_of(rank)
    }

    fn local_ranks(&mut self) -> Vec<u32> {
        self.0.local_ranks()
    }

    fn put(&mut self, key: &str, value: &[u8]) -> Result<(), Error> {
        self.0.put(key, value)
    }

    fn fence(&mut self) -> Result<(), Error> {
        self.0.fence()
    }

    fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>, Error> {
        self.0.get(rank, key)
    }

    fn abort(&mut self, status: i32, message: &str) {
        let _ = io::stderr().write_all(format!("{message}\n").as_bytes());
        // Launchers drop the output that they have not passed on when they end a job.
        thread::sleep(Duration::from_millis(100));
        self.0.abort(status, message);
        // Peers that saw this rank go would fail too, and might be taken for the cause.
        thread::sleep(Duration::from_secs(1));
    }

    fn pause(&mut self, paused: bool) -> Result<(), Error> {
        self.0.pause(paused)
    }

    fn close(self) -> Result<(), Error> {
        self.0.close()
    }
}
