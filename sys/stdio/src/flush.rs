//! Flushing C's streams for a process that is about to end.
//!
//! `fflush(NULL)` will not do. It waits for the lock of every stream, which a thread that reads
//! stdin holds for as long as no input comes, and then for room in every pipe.

use libc::{FILE, c_int};
use std::sync::mpsc;
use std::time::{Duration, Instant};

/// Enough for another thread to finish a `printf`.
const LOCK_PATIENCE: Duration = Duration::from_millis(200);

// glibc's list of streams. An iterator is the stream itself, and the end is null.
unsafe extern "C" {
    static stdout: *mut FILE;
    fn _IO_iter_begin() -> *mut FILE;
    fn _IO_iter_next(stream: *mut FILE) -> *mut FILE;
    fn __fpending(stream: *mut FILE) -> usize;
    fn ftrylockfile(stream: *mut FILE) -> c_int;
    fn funlockfile(stream: *mut FILE);
    fn fflush_unlocked(stream: *mut FILE) -> c_int;
    fn fileno_unlocked(stream: *mut FILE) -> c_int;
}

/// An open stream with output in its buffer.
#[derive(Clone, Copy)]
struct Stream(*mut FILE);

// SAFETY: any thread may use a stream.
unsafe impl Send for Stream {}

/// Writes out what C's streams have buffered, and returns after `limit` at the latest. The process
/// must then end, as a write may still be under way.
pub fn flush_within(limit: Duration) {
    let (running, all_ended) = mpsc::channel::<()>();
    // Each has a thread, so that one full pipe holds up no other stream.
    for stream in unflushed() {
        let running = running.clone();
        let flush = move || (stream.flush(), drop(running));
        if tutti_quiet_thread::spawn_unlisted("tutti-flush", flush).is_err() && stream.has_room() {
            stream.flush();
        }
    }
    drop(running);
    let _ = all_ended.recv_timeout(limit);
}

/// Has `stdout` write each line as it ends, as it does on a terminal.
pub fn buffer_stdout_by_line() {
    // SAFETY: glibc allows this on a stream in use, which keeps its buffer.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// Writes the line that `stdout` has begun, unless that might block. For a process that has crashed.
pub fn try_flush_stdout() {
    // SAFETY: glibc never frees this stream, and it is flushed under its lock.
    unsafe {
        if Stream(stdout).has_room() && ftrylockfile(stdout) == 0 {
            fflush_unlocked(stdout);
            funlockfile(stdout);
        }
    }
}

fn unflushed() -> Vec<Stream> {
    let mut found = Vec::new();
    // SAFETY: the list has the open streams. Its own lock is left alone, since a thread that is
    // stuck in `fflush(NULL)` holds that.
    unsafe {
        let mut stream = _IO_iter_begin();
        while !stream.is_null() {
            found.extend((__fpending(stream) > 0).then_some(Stream(stream)));
            stream = _IO_iter_next(stream);
        }
    }
    found
}

impl Stream {
    fn flush(self) {
        let start = Instant::now();
        // SAFETY: the stream is open. A thread that has kept its lock for so long, though the
        // descriptor has room, is not in the middle of a write.
        unsafe {
            while ftrylockfile(self.0) != 0 {
                if start.elapsed() > LOCK_PATIENCE && self.has_room() {
                    fflush_unlocked(self.0);
                    return;
                }
                std::thread::sleep(Duration::from_millis(1));
            }
            fflush_unlocked(self.0);
            funlockfile(self.0);
        }
    }

    fn has_room(self) -> bool {
        // SAFETY: the stream is open, and `poll` is given one entry.
        unsafe {
            let fd = fileno_unlocked(self.0);
            libc::poll(&mut libc::pollfd { fd, events: libc::POLLOUT, revents: 0 }, 1, 0) == 1
        }
    }
}
