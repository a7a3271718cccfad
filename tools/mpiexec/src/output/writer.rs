//! Writes on a thread, so that a stalled reader or file system never holds up the launcher.

use rustix::event::{EventfdFlags, PollFd, PollFlags, eventfd, poll};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, SendError, Sender};
use std::sync::{Arc, OnceLock};
use std::thread;

/// Short enough that a slow reader is seen to make progress.
const PIECE: usize = 32 << 10;

pub struct Target {
    pub file: File,
    /// Why nothing more can be written.
    pub failure: OnceLock<io::Error>,
}

pub struct Writer {
    progress: Arc<Progress>,
    /// The thread starts with the first write.
    queue: Option<Sender<(Arc<Target>, Vec<u8>)>>,
}

struct Progress {
    backlog: AtomicUsize,
    bell: OwnedFd,
}

impl Writer {
    pub fn new() -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { progress: Arc::new(Progress { backlog: 0.into(), bell }), queue: None })
    }

    /// The bytes that are yet to be written.
    pub fn backlog(&self) -> usize {
        self.progress.backlog.load(Ordering::Acquire)
    }

    /// Readable once the backlog has shrunk.
    pub fn bell(&self) -> &OwnedFd {
        &self.progress.bell
    }

    pub fn write(&mut self, target: &Arc<Target>, bytes: Vec<u8>) {
        self.progress.backlog.fetch_add(bytes.len(), Ordering::Relaxed);
        let queue = self.queue.get_or_insert_with(|| {
            let ((queue, queued), progress) = (mpsc::channel(), self.progress.clone());
            let work = move || queued.into_iter().for_each(|each| progress.write(each));
            let _ = thread::Builder::new().stack_size(64 << 10).spawn(work);
            queue
        });
        // At the limit on processes there is no thread, and waiting beats losing the output.
        if let Err(SendError(each)) = queue.send((target.clone(), bytes)) {
            self.progress.write(each);
        }
    }
}

impl Progress {
    fn write(&self, (target, bytes): (Arc<Target>, Vec<u8>)) {
        for piece in bytes.chunks(PIECE) {
            if target.failure.get().is_none()
                && let Err(why) = write_all(&target.file, piece)
            {
                let _ = target.failure.set(why);
            }
            self.backlog.fetch_sub(piece.len(), Ordering::Release);
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }
}

/// Another process may have made the descriptor non-blocking.
fn write_all(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(why) if matches!(why.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                let _ = poll(&mut [PollFd::new(file, PollFlags::OUT)], None);
            }
            Err(why) => return Err(why),
        }
    }
    Ok(())
}
