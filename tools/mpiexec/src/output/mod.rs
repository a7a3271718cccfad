//! The places that the ranks' output ends up in: the launcher's own streams, and files.

mod page;
mod writer;

pub use page::Source;

use crate::poller::{Poller, Ready};
use page::Page;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use writer::{Target, Writer};

/// Ranks are not read from while this much waits to be written.
const MOST_QUEUED: usize = 1 << 20;

#[derive(Default)]
pub struct Outlets {
    outlets: Vec<Outlet>,
    writers: Vec<Writer>,
    by_path: HashMap<String, usize>,
    /// All files have this one.
    writer_of_files: Option<usize>,
}

struct Outlet {
    name: String,
    page: Page,
    target: Arc<Target>,
    writer: usize,
    /// Since when it has had no room.
    full_since: Option<Instant>,
}

impl Outlets {
    /// An outlet with a writer of its own. `is_private` if it has but one rank's stream.
    pub fn add_stream(&mut self, name: &str, file: File, is_private: bool) -> io::Result<usize> {
        self.writers.push(Writer::new()?);
        Ok(self.add(name, file, self.writers.len() - 1, is_private))
    }

    /// The outlet for `path`, which is emptied when first named. An error that is the file's own
    /// fault names it.
    pub fn add_file(&mut self, path: &str, is_private: bool) -> io::Result<usize> {
        if let Some(&known) = self.by_path.get(path) {
            return Ok(known);
        }
        let folder = Path::new(path).parent().map_or(Ok(()), fs::create_dir_all);
        let file =
            folder.and_then(|()| File::create(path)).map_err(|why| match why.raw_os_error() {
                Some(libc::EMFILE) => why,
                _ => io::Error::other(format!("cannot write {path}: {why}; name another place")),
            })?;
        let outlet = match self.writer_of_files {
            Some(writer) => self.add(path, file, writer, is_private),
            None => self.add_stream(path, file, is_private)?,
        };
        self.writer_of_files = Some(self.outlets[outlet].writer);
        self.by_path.insert(path.into(), outlet);
        Ok(outlet)
    }

    fn add(&mut self, name: &str, file: File, writer: usize, is_private: bool) -> usize {
        let target = Arc::new(Target { file, failure: Default::default() });
        let (name, page) = (name.into(), Page::new(is_private));
        self.outlets.push(Outlet { name, page, target, writer, full_since: None });
        self.outlets.len() - 1
    }

    /// Takes a stream's next bytes, or its end if there are none. `prefix` starts each line.
    pub fn feed(&mut self, outlet: usize, source: Source, prefix: &str, bytes: &[u8]) {
        let text = (prefix.as_bytes(), bytes);
        self.write(outlet, |page, now, out| page.feed(source, text, now, out));
    }

    /// Ends the streams that `has_ended` picks.
    pub fn finish(&mut self, has_ended: impl Fn(Source) -> bool) {
        for outlet in 0..self.outlets.len() {
            self.write(outlet, |page, now, out| page.finish(&has_ended, now, out));
        }
    }

    fn write(&mut self, outlet: usize, fill: impl FnOnce(&mut Page, Instant, &mut Vec<u8>)) {
        let (outlet, mut bytes) = (&mut self.outlets[outlet], Vec::new());
        // The page's clock stands while ranks are held up, so that a slow reader breaks no line.
        fill(&mut outlet.page, outlet.full_since.unwrap_or_else(Instant::now), &mut bytes);
        if !bytes.is_empty() {
            self.writers[outlet.writer].write(&outlet.target, bytes);
        }
    }

    pub fn has_room(&self, outlet: usize) -> bool {
        self.outlets[outlet].full_since.is_none()
    }

    /// Whether its reader has left, or it cannot be written for another reason.
    pub fn is_closed(&self, outlet: usize) -> bool {
        self.outlets[outlet].target.failure.get().is_some()
    }

    /// The bytes that are yet to be written, there and to what shares its writer.
    pub fn backlog_of(&self, outlet: usize) -> usize {
        self.writers[self.outlets[outlet].writer].backlog()
    }

    pub fn backlog(&self) -> usize {
        self.writers.iter().map(Writer::backlog).sum()
    }

    /// Says what was lost, other than by its reader's choice.
    pub fn loss(&self) -> Option<String> {
        self.outlets.iter().find_map(|Outlet { name, target, .. }| {
            let why = target.failure.get().filter(|why| why.kind() != io::ErrorKind::BrokenPipe)?;
            Some(format!("some of the job's output is lost: cannot write {name}: {why}"))
        })
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        self.writers.iter().for_each(|writer| poller.read(writer.bell()));
        let open = self.outlets.iter().filter(|outlet| outlet.full_since.is_none());
        poller.until(open.filter_map(|outlet| outlet.page.next_due()));
    }

    /// Returns whether anything has been written.
    pub fn turn(&mut self, ready: &Ready) -> bool {
        let rung = self.writers.iter().filter(|writer| ready.has(writer.bell()));
        let rung =
            rung.filter(|writer| rustix::io::read(writer.bell(), &mut [0; 8]).is_ok()).count();
        for index in 0..self.outlets.len() {
            let is_full = self.backlog_of(index) >= MOST_QUEUED;
            let outlet = &mut self.outlets[index];
            match outlet.full_since {
                None if is_full => outlet.full_since = Some(Instant::now()),
                None => self.write(index, Page::release),
                Some(_) if is_full => {}
                Some(since) => {
                    outlet.page.postpone(since.elapsed());
                    outlet.full_since = None;
                }
            }
        }
        rung > 0
    }
}
