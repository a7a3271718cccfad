//! Tells a registration cache when addresses come to mean other pages.
//!
//! The kernel reports `munmap`, `mremap`, `mmap` over a mapping, a shrinking `brk` and `madvise`
//! through a `userfaultfd`, however they were called, and holds the caller until a thread has read
//! the report. No page is ever protected, so no fault comes this way. Only private anonymous
//! memory is watched: a file's pages can be replaced with no report.

mod kernel;

use kernel::Descriptor;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Reports that can wait. If more come, everything counts as changed.
const ROOM: usize = 256;

pub struct Watch {
    shared: &'static Shared,
    taken: usize,
}

/// The thread may not allocate or lock: whoever it holds up may be inside `free`.
struct Shared {
    descriptor: Descriptor,
    /// Set from before a report is read, which lets its cause go on, until it is noted.
    reading: AtomicBool,
    noted: AtomicUsize,
    ranges: [[AtomicUsize; 2]; ROOM],
}

impl Watch {
    /// Starts a thread that lasts as long as the process, since an unmap would wait for it for ever.
    pub fn start() -> io::Result<Self> {
        let shared: &Shared = Box::leak(Box::new(Shared {
            descriptor: Descriptor::open()?,
            reading: AtomicBool::new(false),
            noted: AtomicUsize::new(0),
            ranges: [const { [const { AtomicUsize::new(0) }; 2] }; ROOM],
        }));
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let before = STARTED.load(SeqCst);
        tutti_quiet_thread::spawn("tutti-unmap", || {
            STARTED.fetch_add(1, SeqCst);
            shared.serve()
        })?;
        // A thread allocates as it starts, so that must be over before anything is watched.
        while STARTED.load(SeqCst) == before {
            std::thread::yield_now();
        }
        Ok(Self { shared, taken: 0 })
    }

    /// Returns whether changes to `range` will be reported from now on.
    pub fn add(&self, range: Range<usize>) -> bool {
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        // Watching part of a mapping would split it, and `mremap` fails across a split.
        anonymous_cover(&String::from_utf8_lossy(&maps), range)
            .is_some_and(|whole| self.shared.descriptor.register(whole).is_ok())
    }

    /// Passes on every change since the last call, even one whose cause has not returned yet.
    pub fn changes(&mut self, mut changed: impl FnMut(Range<usize>)) {
        let Shared { descriptor, reading, noted, ranges } = self.shared;
        while descriptor.has_unread_change() || reading.load(SeqCst) {
            std::thread::yield_now();
        }
        let first = std::mem::replace(&mut self.taken, noted.load(SeqCst));
        for [start, end] in (first..self.taken).take(ROOM).map(|index| &ranges[index % ROOM]) {
            changed(start.load(SeqCst)..end.load(SeqCst));
        }
        if noted.load(SeqCst) - first >= ROOM {
            changed(0..usize::MAX);
        }
    }
}

impl Shared {
    fn serve(&self) {
        loop {
            self.descriptor.wait();
            self.reading.store(true, SeqCst);
            if let Some(range) = self.descriptor.read() {
                let [start, end] = &self.ranges[self.noted.load(SeqCst) % ROOM];
                start.store(range.start, SeqCst);
                end.store(range.end, SeqCst);
                self.noted.fetch_add(1, SeqCst);
            }
            self.reading.store(false, SeqCst);
        }
    }
}

/// The whole mappings that hold `range`, if all are private and anonymous.
fn anonymous_cover(maps: &str, range: Range<usize>) -> Option<Range<usize>> {
    let mut cover: Option<Range<usize>> = None;
    for line in maps.lines() {
        let mut fields = line.split_ascii_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|hex| usize::from_str_radix(hex, 16).ok());
        let (start, end) = (start?, end?);
        if end <= range.start {
            continue;
        }
        let anonymous = fields.next()?.ends_with('p') && fields.nth(2)? == "0";
        if !anonymous || start > cover.as_ref().map_or(range.start, |cover| cover.end) {
            return None;
        }
        cover = Some(cover.map_or(start, |cover| cover.start)..end);
        if end >= range.end {
            return cover;
        }
    }
    None
}

#[test]
fn only_unbroken_private_anonymous_memory_is_covered() {
    let maps = "1000-3000 rw-p 0 00:00 0 [heap]\n3000-4000 rw-p 0 00:00 0\n\
        5000-6000 rw-p 0 00:00 0\n6000-7000 rw-p 0 08:01 12 /data\n7000-8000 rw-s 0 00:01 0 /SYSV0\n";
    assert_eq!(anonymous_cover(maps, 0x2100..0x3100), Some(0x1000..0x4000));
    for refused in [0x3100..0x5100, 0x5100..0x6100, 0x7000..0x7100, 0x9000..0x9100] {
        assert_eq!(anonymous_cover(maps, refused), None);
    }
}
