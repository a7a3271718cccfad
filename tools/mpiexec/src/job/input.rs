//! Reads standard input for ranks that cannot share it, no faster than they take it.

use crate::messages::Command;
use crate::poller::{Poller, Ready};
use rustix::io::Errno;
use rustix::{process, termios};
use std::collections::BTreeMap;
use std::io::{self, Stdin};
use std::time::{Duration, Instant};

const PIECE: usize = 64 << 10;
const PIECES_IN_FLIGHT: usize = 4;
/// How often a job in the background looks whether the terminal has become its own.
const FOREGROUND_CHECK: Duration = Duration::from_millis(250);

pub struct Input {
    stdin: Stdin,
    /// The hosts that read, each with the pieces that it has yet to take.
    hosts: BTreeMap<usize, usize>,
}

impl Input {
    pub fn new(hosts: impl IntoIterator<Item = usize>) -> Self {
        Self { stdin: io::stdin(), hosts: hosts.into_iter().map(|host| (host, 0)).collect() }
    }

    pub fn note_taken(&mut self, host: usize) {
        self.hosts.entry(host).and_modify(|pieces| *pieces -= 1);
    }

    pub fn note_closed(&mut self, host: usize) {
        self.hosts.remove(&host);
    }

    fn is_wanted(&self) -> bool {
        self.hosts.values().max().is_some_and(|&pieces| pieces < PIECES_IN_FLIGHT)
    }

    /// Reading the terminal would then stop this process.
    fn is_in_background(&self) -> bool {
        termios::tcgetpgrp(&self.stdin).is_ok_and(|group| group != process::getpgrp())
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        match self.is_wanted().then(|| self.is_in_background()) {
            Some(true) => poller.until([Instant::now() + FOREGROUND_CHECK]),
            Some(false) => poller.read(&self.stdin),
            None => {}
        }
    }

    /// Returns what is to be sent, and to which hosts.
    pub fn turn(&mut self, ready: &Ready) -> Option<(Command, Vec<usize>)> {
        if !ready.has(&self.stdin) || !self.is_wanted() || self.is_in_background() {
            return None;
        }
        let mut piece = vec![0; PIECE];
        let len = match rustix::io::read(&self.stdin, &mut piece) {
            Err(Errno::AGAIN | Errno::INTR) => return None,
            // `nohup` leaves a terminal's input unreadable, and means that there is none.
            Err(Errno::BADF) => 0,
            read => read
                .inspect_err(|why| crate::say(&format!("cannot read standard input: {why}")))
                .unwrap_or(0),
        };
        piece.truncate(len);
        let hosts = self.hosts.keys().copied().collect();
        self.hosts.values_mut().for_each(|pieces| *pieces += 1);
        self.hosts.retain(|_, _| len > 0);
        Some((Command::Input(piece.into()), hosts))
    }
}
