//! Reads what a host's ranks write. A reader that stalls holds up the ranks, and never the agent.

use crate::messages::{Cause, Report, STDERR, STDOUT};
use crate::output::Outlets;
use crate::poller::{Poller, Ready};
use crate::streams::Streams;
use crate::verdict::Verdict;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::pipe::{PipeFlags, pipe_with};
use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::time::{Instant, SystemTime};

pub struct Output<'a> {
    wishes: &'a Streams,
    host: String,
    /// One that has been read goes to the back, so that each gets its turn at the credit.
    pipes: VecDeque<Pipe>,
    /// For each stream, how many bytes the supervisor has room for. A read may overdraw it.
    credit: [isize; 2],
    files: Outlets,
    buffer: Vec<u8>,
    /// The ranks are gone, so a pipe that is empty has ended.
    is_draining: bool,
    is_drained: [bool; 2],
}

struct Pipe {
    descriptor: OwnedFd,
    rank: usize,
    stream: usize,
    file: Option<usize>,
    is_forwarded: bool,
}

impl<'a> Output<'a> {
    pub fn new(wishes: &'a Streams) -> Self {
        Self {
            wishes,
            host: crate::hosts::own_name(),
            pipes: VecDeque::new(),
            credit: [0; 2],
            files: Outlets::default(),
            buffer: vec![0; 64 << 10],
            is_draining: false,
            is_drained: [false; 2],
        }
    }

    /// The stdout and the stderr to give a rank.
    pub fn connect(&mut self, rank: usize) -> io::Result<[OwnedFd; 2]> {
        let stdout = self.open(rank, STDOUT)?;
        let stderr = if self.wishes.merged { stdout.try_clone() } else { self.open(rank, STDERR) };
        Ok([stdout, stderr?])
    }

    fn open(&mut self, rank: usize, stream: usize) -> io::Result<OwnedFd> {
        let [out, err] = &self.wishes.files;
        let is_private = out != err && self.wishes.files[stream].iter().all(|it| it.contains("%r"));
        let path = self.wishes.own_file(stream, rank, &self.host);
        let file = path.map(|path| self.files.add_file(&path, is_private)).transpose()?;
        let (descriptor, end) = pipe_with(PipeFlags::CLOEXEC)?;
        fcntl_setfl(&descriptor, OFlags::NONBLOCK)?;
        let is_forwarded = file.is_none() || self.wishes.copied;
        self.pipes.push_back(Pipe { descriptor, rank, stream, file, is_forwarded });
        Ok(end)
    }

    pub fn add_credit(&mut self, stream: usize, bytes: usize) {
        self.credit[stream] += bytes as isize;
    }

    /// With the reader gone a rank gets `SIGPIPE`, as it would with no launcher between.
    pub fn close(&mut self, stream: usize) {
        self.pipes.retain_mut(|pipe| {
            pipe.is_forwarded &= pipe.stream != stream;
            pipe.is_forwarded || pipe.file.is_some()
        });
    }

    /// Whether any process can still write.
    pub fn has_writers(&self) -> bool {
        !self.pipes.is_empty()
    }

    pub fn drain(&mut self) {
        self.is_draining = true;
    }

    fn may_read(&self, pipe: &Pipe) -> bool {
        (!pipe.is_forwarded || self.credit[pipe.stream] > 0)
            && pipe.file.is_none_or(|file| self.files.has_room(file))
    }

    pub fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        self.files.watch(poller);
        for pipe in self.pipes.iter().filter(|pipe| self.may_read(pipe)) {
            poller.read(&pipe.descriptor);
            poller.until(self.is_draining.then(Instant::now));
        }
    }

    pub fn turn(&mut self, ready: &Ready, reports: &mut Vec<Report>) {
        self.files.turn(ready);
        let mut served = Vec::new();
        for pipe in std::mem::take(&mut self.pipes) {
            if !(self.is_draining || ready.has(&pipe.descriptor)) || !self.may_read(&pipe) {
                self.pipes.push_back(pipe);
            } else if self.read(&pipe, reports) {
                served.push(pipe);
            }
        }
        self.pipes.extend(served);
        if self.is_draining && self.files.backlog() == 0 {
            self.report_drained(reports);
        }
    }

    /// Returns whether more may come.
    fn read(&mut self, pipe: &Pipe, reports: &mut Vec<Report>) -> bool {
        let len = match rustix::io::read(&pipe.descriptor, &mut self.buffer[..]) {
            Err(Errno::AGAIN | Errno::INTR) if !self.is_draining => return true,
            read => read.unwrap_or(0),
        };
        let (&Pipe { rank, stream, .. }, time) = (pipe, SystemTime::now());
        let bytes = &self.buffer[..len];
        if let Some(file) = pipe.file {
            let prefix = self.wishes.prefix((rank, &self.host), stream, time);
            self.files.feed(file, (rank, stream), &prefix, bytes);
        }
        if pipe.is_forwarded {
            self.credit[stream] -= len as isize;
            reports.push(Report::Output { rank, stream, time, bytes: bytes.to_vec().into() });
        }
        len > 0
    }

    fn report_drained(&mut self, reports: &mut Vec<Report>) {
        for stream in [STDOUT, STDERR] {
            if self.is_drained[stream] || self.pipes.iter().any(|pipe| pipe.stream == stream) {
                continue;
            }
            let loss = self.files.loss().map(|loss| Verdict::new(1, &loss));
            reports.extend(loss.map(|verdict| Report::Failed(Cause::Late, verdict)));
            reports.push(Report::Drained { stream });
            self.is_drained[stream] = true;
        }
    }
}
