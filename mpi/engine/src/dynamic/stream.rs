//! The socket between the leaders of two groups that meet.

use crate::{Engine, Result, fail};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{RecvFlags, SendFlags, recv, send};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::Arc;

/// Begins each message, so that something else at the other end is not believed.
const MAGIC: [u8; 8] = *b"tutti\0m\x01";
const HEAD: usize = MAGIC.len() + size_of::<u32>();

#[derive(Clone)]
pub struct Stream(Arc<OwnedFd>);

impl Stream {
    /// Waits, with the job progressing, for `make` to give a connected socket.
    pub fn made(
        mpi: &Engine,
        make: impl FnOnce() -> io::Result<OwnedFd> + Send + 'static,
    ) -> Result<Self> {
        let socket = mpi.runtime()?.wait_for(make).map_err(|why| fail!(ERR_OTHER, "{why}"))?;
        socket.map(|socket| Self(socket.into())).map_err(|why| fail!(ERR_PORT, "{why}"))
    }

    /// The program's own socket, which is left as it was.
    pub fn over(descriptor: i32) -> Result<Self> {
        let refused =
            |why: io::Error| fail!(ERR_ARG, "fd {descriptor} is no connected socket: {why}");
        if descriptor < 0 {
            return Err(refused(Errno::BADF.into()));
        }
        // SAFETY: it is only duplicated, which fails if it is not open.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) }.try_clone_to_owned();
        let socket = socket.map_err(refused)?;
        rustix::net::getpeername(&socket).map_err(|why| refused(why.into()))?;
        Ok(Self(socket.into()))
    }

    pub fn swap(self, mpi: &Engine, ours: Vec<u8>) -> Result<Vec<u8>> {
        let swapped = mpi.runtime()?.wait_for(move || swap(&self.0, &ours));
        let swapped = swapped.map_err(|why| fail!(ERR_OTHER, "{why}"))?;
        swapped.map_err(|why| fail!(ERR_PORT, "the other side went away while they met: {why}"))
    }
}

/// Writes and reads at once, since both ends write, and reads not a byte beyond the message.
fn swap(socket: &OwnedFd, ours: &[u8]) -> io::Result<Vec<u8>> {
    let outgoing = [&MAGIC, &(ours.len() as u32).to_le_bytes()[..], ours].concat();
    let (mut unsent, mut incoming, mut filled) = (&outgoing[..], vec![0; HEAD], 0);
    let or_later = |moved: rustix::io::Result<usize>| match moved {
        Ok(0) => Err(io::Error::from(io::ErrorKind::UnexpectedEof)),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        moved => Ok(moved?),
    };
    while !unsent.is_empty() || filled < incoming.len() {
        let mut wanted = PollFlags::empty();
        wanted.set(PollFlags::OUT, !unsent.is_empty());
        wanted.set(PollFlags::IN, filled < incoming.len());
        retry_on_intr(|| poll(&mut [PollFd::new(socket, wanted)], None))?;
        if !unsent.is_empty() {
            let sent = send(socket, unsent, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            unsent = &unsent[or_later(sent)?..];
        }
        if filled < incoming.len() {
            let read = recv(socket, &mut incoming[filled..], RecvFlags::DONTWAIT);
            filled += or_later(read.map(|(len, _)| len))?;
        }
        if let (HEAD, HEAD, Some(len)) = (filled, incoming.len(), incoming.last_chunk()) {
            if !incoming.starts_with(&MAGIC) {
                return Err(io::Error::other("it is not an MPI program that runs on Tutti"));
            }
            incoming.resize(HEAD + u32::from_le_bytes(*len) as usize, 0);
        }
    }
    Ok(incoming.split_off(HEAD))
}
