//! What exists before any component but the start-up client is opened, and so what the services
//! work on.

use crate::directory::Directory;
use crate::failures::Failures;
use crate::host::{self, Board, HostMemory};
use crate::launcher::Launcher;
use crate::locality::Localities;
use crate::lock::{self, Locked};
use crate::report::Counters;
use crate::select::Transports;
use crate::wait::Sleeper;
use std::cell::Cell;
use tutti_abi::Peer;
use tutti_abi::raw::Surroundings;

static PROCESS: Locked<Cell<Option<&'static Process>>> = Locked::new(Cell::new(None));

pub struct Process {
    pub launcher: &'static Launcher,
    pub memory: HostMemory,
    pub board: &'static Board,
    pub directory: Directory,
    pub sleeper: &'static Sleeper,
    pub counters: Counters,
    pub transports: Transports,
    pub failures: Failures,
    pub localities: Localities,
}

impl Process {
    pub fn join(launcher: &'static Launcher, tolerant: bool) -> Result<&'static Self, String> {
        let local_ranks = launcher.local_ranks();
        let (memory, board) = host::join(launcher, &local_ranks)?;
        let board = &*Box::leak(Box::new(board));
        let process = Self {
            launcher,
            memory,
            board,
            directory: Directory::new(launcher, board, local_ranks),
            sleeper: Sleeper::install(board),
            counters: Counters::default(),
            transports: Transports::default(),
            failures: Failures::new(tolerant),
            localities: Localities::default(),
        };
        Localities::publish(&process.directory);
        let process = &*Box::leak(Box::new(process));
        PROCESS.get(&lock::enter()).set(Some(process));
        Ok(process)
    }

    pub fn get() -> Option<&'static Self> {
        PROCESS.get(&lock::enter()).get()
    }

    pub fn surroundings(&self) -> Surroundings {
        let job = self.launcher.job();
        Surroundings {
            me: Peer(job.rank),
            ranks: job.size,
            local_ranks: self.directory.local_ranks().len() as u32,
            crowded: self.board.is_crowded_with(0),
            tolerant: self.failures.are_tolerated,
            visited: self.directory.visitors().any_elsewhere(),
            reserved: [0; 4],
        }
    }
}
