//! Writes the output that agents send, and lets them send more as its readers take it.

use crate::messages::{Command, STDERR, STDOUT};
use crate::output::{Outlets, Source};
use crate::poller::{Poller, Ready};
use crate::streams::Streams;
use rustix::fs::fstat;
use rustix::stdio;
use std::collections::{BTreeMap, HashSet};
use std::io;
use std::time::SystemTime;

/// The launcher's own lines.
const OWN: Source = (usize::MAX, STDERR);

pub struct Console<'a> {
    wishes: &'a Streams,
    outlets: Outlets,
    /// Where stdout and stderr are one file, these are one outlet.
    standard: [usize; 2],
    /// Where each stream of the ranks goes. Empty once nobody reads it.
    routes: [Vec<usize>; 2],
    /// For each stream, the credit that hosts have used up.
    owed: [BTreeMap<usize, usize>; 2],
    /// Notices that some host has sent.
    noticed: HashSet<String>,
}

impl<'a> Console<'a> {
    pub fn new(wishes: &'a Streams, ranks: usize) -> io::Result<Self> {
        let mut outlets = Outlets::default();
        let [stdout, stderr] = [stdio::stdout(), stdio::stderr()];
        let identity = |descriptor| fstat(descriptor).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let are_one = identity(stdout) == identity(stderr);
        let is_private = ranks == 1 && !are_one;
        let first =
            outlets.add_stream("stdout", stdout.try_clone_to_owned()?.into(), is_private)?;
        let second = match are_one {
            true => first,
            false => outlets.add_stream("stderr", stderr.try_clone_to_owned()?.into(), false)?,
        };
        let (standard, mut routes) = ([first, second], [Vec::new(), Vec::new()]);
        for (stream, route) in routes.iter_mut().enumerate() {
            route.extend(wishes.is_shown(stream).then_some(standard[stream]));
            route.extend(
                wishes.common_file(stream).map(|path| outlets.add_file(path, false)).transpose()?,
            );
        }
        Ok(Self {
            wishes,
            outlets,
            standard,
            routes,
            owed: Default::default(),
            noticed: HashSet::new(),
        })
    }

    /// Takes the next bytes of a rank's stream, or its end if there are none.
    pub fn feed(
        &mut self,
        (host, name): (usize, &str),
        (rank, stream): Source,
        time: SystemTime,
        bytes: &[u8],
    ) {
        let prefix = self.wishes.prefix((rank, name), stream, time);
        for &outlet in &self.routes[stream] {
            self.outlets.feed(outlet, (rank, stream), &prefix, bytes);
        }
        *self.owed[stream].entry(host).or_default() += bytes.len();
    }

    /// Writes whole lines to stderr.
    pub fn say(&mut self, text: &str) {
        self.outlets.feed(
            self.standard[STDERR],
            OWN,
            "",
            format!("{}\n", text.trim_end()).as_bytes(),
        );
    }

    /// Hosts of one kind have the same to say, which is shown once.
    pub fn say_for_host(&mut self, text: &str) {
        for line in text.lines() {
            if self.noticed.insert(line.into()) {
                self.say(line);
            }
        }
    }

    /// Writes all that is held of a stream. Nothing more of it may come.
    pub fn finish(&mut self, stream: usize) {
        self.outlets.finish(|source| source.1 == stream);
    }

    /// Whether stdout waits for a reader of its own.
    pub fn is_stdout_behind(&self) -> bool {
        self.standard[STDOUT] != self.standard[STDERR]
            && !self.outlets.has_room(self.standard[STDOUT])
    }

    pub fn backlog(&self) -> usize {
        self.outlets.backlog()
    }

    pub fn is_stderr_written(&self) -> bool {
        self.outlets.backlog_of(self.standard[STDERR]) == 0
    }

    pub fn loss(&self) -> Option<String> {
        self.outlets.loss()
    }

    pub fn watch<'s>(&'s self, poller: &mut Poller<'s>) {
        self.outlets.watch(poller);
    }

    /// Returns whether anything has been written.
    pub fn turn(&mut self, ready: &Ready) -> bool {
        self.outlets.turn(ready)
    }

    /// What is to be sent to a host, or with `None` to all.
    pub fn commands(&mut self) -> Vec<(Option<usize>, Command)> {
        let mut commands = Vec::new();
        for (stream, route) in self.routes.iter_mut().enumerate() {
            let closed = route.extract_if(.., |outlet| self.outlets.is_closed(*outlet)).count();
            commands.extend(
                (closed > 0 && route.is_empty()).then_some((None, Command::Close { stream })),
            );
            if route.iter().all(|&outlet| self.outlets.has_room(outlet)) {
                let owed = std::mem::take(&mut self.owed[stream]).into_iter().filter(|it| it.1 > 0);
                commands.extend(
                    owed.map(|(host, bytes)| (Some(host), Command::Credit { stream, bytes })),
                );
            }
        }
        commands
    }
}
