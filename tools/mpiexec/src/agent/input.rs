//! Gives a host's ranks the standard input that the supervisor sends.

use crate::messages::Report;
use crate::poller::Poller;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

/// Where all ranks read, the fastest may be so many bytes ahead of the slowest.
const MOST_AHEAD: usize = 64 << 20;

pub struct Input {
    pipes: Vec<Pipe>,
    /// Input is taken while no rank has more than this unread.
    limit: usize,
    /// Pieces that the supervisor is yet to hear were taken.
    owed: usize,
}

struct Pipe {
    descriptor: OwnedFd,
    /// An empty piece is the end.
    queue: VecDeque<Rc<[u8]>>,
    /// How many bytes of the first piece have gone.
    written: usize,
    unread: usize,
}

impl Input {
    pub fn new(is_for_all: bool) -> Self {
        Self { pipes: Vec::new(), limit: if is_for_all { MOST_AHEAD } else { 0 }, owed: 0 }
    }

    /// The standard input to give a rank.
    pub fn connect(&mut self) -> io::Result<OwnedFd> {
        let (end, descriptor) = pipe_with(PipeFlags::CLOEXEC)?;
        fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
        self.pipes.push(Pipe { descriptor, queue: VecDeque::new(), written: 0, unread: 0 });
        Ok(end)
    }

    pub fn take(&mut self, piece: &[u8]) {
        let piece = Rc::<[u8]>::from(piece);
        for pipe in &mut self.pipes {
            pipe.queue.push_back(piece.clone());
            pipe.unread += piece.len();
        }
        self.owed += 1;
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        let waiting = self.pipes.iter().filter(|pipe| !pipe.queue.is_empty());
        waiting.for_each(|pipe| poller.write(&pipe.descriptor));
    }

    pub fn turn(&mut self, reports: &mut Vec<Report>) {
        self.pipes.retain_mut(Pipe::write);
        if self.pipes.iter().all(|pipe| pipe.unread <= self.limit) {
            let is_closed = self.pipes.is_empty();
            let answer = || if is_closed { Report::InputClosed } else { Report::InputTaken };
            reports.extend(std::iter::repeat_with(answer).take(std::mem::take(&mut self.owed)));
        }
    }
}

impl Pipe {
    /// Returns whether it is still open.
    fn write(&mut self) -> bool {
        while let Some(piece) = self.queue.front() {
            match rustix::io::write(&self.descriptor, &piece[self.written..]) {
                _ if piece.is_empty() => return false,
                Ok(len) => (self.written, self.unread) = (self.written + len, self.unread - len),
                Err(why) => return why == Errno::AGAIN,
            }
            if self.written == piece.len() {
                self.written = 0;
                self.queue.pop_front();
            }
        }
        true
    }
}
