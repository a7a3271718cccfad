//! Carries the ranks' output to the user. A reader that stalls holds up the ranks, and never the
//! supervisor.

use super::lines::{Lines, Page};
use crate::streams::{Streams, Tag};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, OFlags, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::pipe::{PIPE_BUF, PipeFlags, pipe_with};
use rustix::pty::{self, OpenptFlags};
use rustix::{stdio, termios};
use std::collections::{HashMap, VecDeque};
use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

/// Ranks are not read from while this much waits to be written.
const MOST_QUEUED: usize = 1 << 20;
/// On a terminal, a line that stays unfinished for this long is a prompt, and is shown.
const PROMPT_DELAY: Duration = Duration::from_millis(200);

const STDOUT: usize = 0;
const STDERR: usize = 1;

pub struct Output<'a> {
    wishes: &'a Streams,
    is_one_rank: bool,
    /// Whether other processes write to a file that is not a rank's own.
    shares_files: bool,
    sinks: [Sink; 2],
    /// Where stdout and stderr are one file, both use the first.
    pages: [Page; 2],
    streams: Vec<Stream>,
    files: HashMap<String, File>,
    /// Bytes for each sink. One queue keeps lines whole where both lead to one place.
    queue: VecDeque<(usize, VecDeque<u8>)>,
    buffer: Vec<u8>,
    /// Why output was lost, other than by its reader's choice.
    failure: Option<Errno>,
}

/// The launcher's own stdout or stderr.
struct Sink {
    descriptor: BorrowedFd<'static>,
    page: usize,
    is_terminal: bool,
    /// So much can be written without blocking once it polls as ready.
    piece: usize,
    is_closed: bool,
}

struct Stream {
    /// `None` once it has ended.
    source: Option<OwnedFd>,
    sink: usize,
    lines: Lines,
    prompt_due: Option<Instant>,
}

impl<'a> Output<'a> {
    pub fn new(wishes: &'a Streams, ranks: usize, shares_files: bool) -> Self {
        let identity = |descriptor| fstat(descriptor).ok().map(|stat| (stat.st_dev, stat.st_ino));
        let sinks = [stdio::stdout(), stdio::stderr()].map(|descriptor| Sink {
            descriptor,
            page: usize::from(identity(descriptor) != identity(stdio::stdout())),
            is_terminal: termios::isatty(descriptor),
            piece: match fstat(descriptor).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
                Ok(FileType::RegularFile) => usize::MAX,
                _ => PIPE_BUF,
            },
            is_closed: false,
        });
        Self {
            wishes,
            is_one_rank: ranks == 1,
            shares_files,
            sinks,
            pages: Default::default(),
            streams: Vec::new(),
            files: HashMap::new(),
            queue: VecDeque::new(),
            buffer: vec![0; 64 << 10],
            failure: None,
        }
    }

    /// The stdout and the stderr to give a rank. An error has the cause and the cure.
    pub fn connect(&mut self, rank: usize) -> Result<[OwnedFd; 2], String> {
        let ends = self.open(rank, STDOUT).and_then(|stdout| {
            let stderr =
                if self.wishes.merged { stdout.try_clone() } else { self.open(rank, STDERR) };
            Ok([stdout, stderr?])
        });
        ends.map_err(|why| match why.raw_os_error() {
            Some(_) => format!("{why}; ask for fewer ranks, or raise `ulimit -n`"),
            None => why.to_string(),
        })
    }

    fn open(&mut self, rank: usize, sink: usize) -> io::Result<OwnedFd> {
        if let Some(pattern) = &self.wishes.files[sink] {
            let path = pattern.replace("%r", &rank.to_string());
            if !self.files.contains_key(&path) {
                let file = create(Path::new(&path), self.shares_files && !pattern.contains("%r"))?;
                self.files.insert(path.clone(), file);
            }
            return Ok(self.files[&path].try_clone()?.into());
        }
        // A program that writes to a terminal shows each line at once, and to a pipe does not.
        let terminal = (sink == STDOUT && self.sinks[sink].is_terminal).then(pseudo_terminal);
        let (source, end) =
            terminal.and_then(Result::ok).map_or_else(|| pipe_with(PipeFlags::CLOEXEC), Ok)?;
        fcntl_setfl(&source, OFlags::NONBLOCK)?;
        let tag = match &self.wishes.tag {
            Some(Tag::OpenMpi) => format!("[1,{rank}]<{}>: ", ["stdout", "stderr"][sink]),
            Some(Tag::Pattern(text)) => text.replace("%r", &rank.to_string()),
            None => String::new(),
        };
        let lines = Lines::new(self.streams.len(), tag);
        self.streams.push(Stream { source: Some(source), sink, lines, prompt_due: None });
        Ok(end)
    }

    /// What to poll for reading.
    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let has_room = self.queue.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() < MOST_QUEUED;
        self.streams
            .iter()
            .filter(move |_| has_room)
            .filter_map(|stream| Some(stream.source.as_ref()?.as_fd()))
    }

    /// What to poll for writing.
    pub fn blocked_on(&self) -> Option<BorrowedFd<'static>> {
        self.queue.front().map(|(sink, _)| self.sinks[*sink].descriptor)
    }

    /// When [`Self::carry`] has work even if nothing is ready.
    pub fn next_due(&self) -> Option<Instant> {
        self.streams.iter().filter_map(|stream| stream.prompt_due).min()
    }

    /// Whether any process can still write.
    pub fn has_writers(&self) -> bool {
        self.streams.iter().any(|stream| stream.source.is_some())
    }

    /// `ready` says which of [`Self::descriptors`] can be read.
    pub fn carry(&mut self, ready: &[bool]) {
        let (mut ready, now) = (ready.iter(), Instant::now());
        for index in 0..self.streams.len() {
            if self.streams[index].source.is_some() && ready.next() == Some(&true) {
                self.read(index);
            } else if self.streams[index].prompt_due.is_some_and(|due| due <= now) {
                self.pass_on(index, 0, true);
            }
        }
        self.write(Some(&Timespec::default()));
    }

    /// Writes all that is left and then `last_words`, however long the reader takes. Returns why
    /// output was lost, if some was.
    pub fn finish(mut self, last_words: Option<&str>) -> Option<io::Error> {
        for index in 0..self.streams.len() {
            while self.read(index) {
                self.write(None);
            }
            self.pass_on(index, 0, true);
        }
        if let Some(words) = last_words {
            let mut bytes = Vec::new();
            self.pages[self.sinks[STDERR].page].close_line(&mut bytes);
            bytes.extend(words.trim_end().bytes().chain([b'\n']));
            self.queue.push_back((STDERR, bytes.into()));
        }
        self.write(None);
        self.failure.map(Into::into)
    }

    /// Returns whether there was anything.
    fn read(&mut self, index: usize) -> bool {
        let stream = &mut self.streams[index];
        let Some(source) = &stream.source else { return false };
        let len = match rustix::io::read(source, &mut self.buffer[..]) {
            Err(Errno::AGAIN | Errno::INTR) => return false,
            // A terminal's way to say that it has ended is an error.
            read => read.unwrap_or(0),
        };
        // With the reader gone the rank gets SIGPIPE, as it would with no launcher between.
        stream.source.take_if(|_| len == 0 || self.sinks[stream.sink].is_closed);
        self.pass_on(index, len, len == 0 || self.is_one_rank);
        len > 0
    }

    /// Feeds a stream the first `len` bytes of the buffer.
    fn pass_on(&mut self, index: usize, len: usize, unfinished_too: bool) {
        let stream = &mut self.streams[index];
        let sink = &self.sinks[stream.sink];
        let (page, mut bytes) = (&mut self.pages[sink.page], Vec::new());
        stream.lines.feed(&self.buffer[..len], page, &mut bytes);
        if unfinished_too {
            stream.lines.flush(page, &mut bytes);
        }
        let may_be_prompt = sink.is_terminal && stream.lines.has_unfinished();
        let due = stream.prompt_due.filter(|_| bytes.is_empty());
        stream.prompt_due = may_be_prompt.then(|| due.unwrap_or(Instant::now() + PROMPT_DELAY));
        match self.queue.back_mut() {
            _ if bytes.is_empty() => {}
            Some((sink, queued)) if *sink == stream.sink => queued.extend(bytes),
            _ => self.queue.push_back((stream.sink, bytes.into())),
        }
    }

    /// Empties the queue, unless a sink takes longer than `patience` to be ready.
    fn write(&mut self, patience: Option<&Timespec>) {
        while let Some((sink, bytes)) = self.queue.front_mut() {
            let sink = &mut self.sinks[*sink];
            if bytes.is_empty() || sink.is_closed {
                self.queue.pop_front();
                continue;
            }
            if poll(&mut [PollFd::new(&sink.descriptor, PollFlags::OUT)], patience) == Ok(0) {
                return;
            }
            let (front, _) = bytes.as_slices();
            match rustix::io::write(sink.descriptor, &front[..front.len().min(sink.piece)]) {
                Ok(written) => _ = bytes.drain(..written),
                Err(Errno::AGAIN | Errno::INTR) => {}
                Err(why) => {
                    sink.is_closed = true;
                    self.failure = self.failure.or((why != Errno::PIPE).then_some(why));
                }
            }
        }
    }
}

/// An error that is the file's own fault names it.
pub fn create(path: &Path, appending: bool) -> io::Result<File> {
    let file = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| {
        File::options().create(true).write(true).append(appending).truncate(!appending).open(path)
    });
    file.map_err(|why| match why.raw_os_error() {
        Some(libc::EMFILE) => why,
        _ => {
            io::Error::other(format!("cannot write {}: {why}; name another place", path.display()))
        }
    })
}

/// The end to read and the end to write of a terminal that changes no byte.
fn pseudo_terminal() -> Result<(OwnedFd, OwnedFd), Errno> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let source = pty::openpt(flags)?;
    pty::unlockpt(&source)?;
    let end = pty::ioctl_tiocgptpeer(&source, flags)?;
    let mut modes = termios::tcgetattr(&end)?;
    modes.make_raw();
    termios::tcsetattr(&end, termios::OptionalActions::Now, &modes)?;
    termios::tcsetwinsize(&end, termios::tcgetwinsize(stdio::stdout())?)?;
    Ok((source, end))
}
