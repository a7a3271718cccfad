//! Sharing the host's memory file where the launcher brings none: one rank makes it, and hands it to
//! the others over a Unix socket. That is the first to come, if the socket can be named after the job.

use crate::error::{Error, Result};
use crate::launcher::Launcher;
use crate::report::{abort, spawn_thread};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::getuid;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};
use tutti_credentials::is_this_user;

const KEY: &str = "memory";

/// How long a rank that has bound the socket may take to listen on it.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn share_memory_file(launcher: &Launcher, host_ranks: &[u32]) -> Result<OwnedFd> {
    let (job, failed) = (launcher.job(), Error::CannotShare);
    let Some(job_name) = job.name() else { return share_by_fence(launcher, host_ranks) };
    let mut hasher = DefaultHasher::new();
    (job_name, job.size, host_ranks, launcher.is_again(), getuid().as_raw()).hash(&mut hasher);
    let (name, start) = (format!("tutti-memory-{:016x}", hasher.finish()), Instant::now());
    loop {
        let fetched = match make_and_offer(&name, host_ranks.len() - 1) {
            Err(why) if why.kind() == ErrorKind::AddrInUse => fetch(name.as_bytes()),
            made => return made.map_err(failed),
        };
        match fetched {
            Err(why)
                if why.kind() == ErrorKind::ConnectionRefused && start.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(1))
            }
            fetched => return fetched.map_err(failed),
        }
    }
}

fn share_by_fence(launcher: &Launcher, host_ranks: &[u32]) -> Result<OwnedFd> {
    let (job, failed) = (launcher.job(), Error::CannotShare);
    if job.rank != host_ranks[0] {
        launcher.fence()?;
        return fetch(&launcher.get(host_ranks[0], KEY)?).map_err(failed);
    }
    let name = format!("tutti-memory-{:016x}", super::random_word());
    let file = make_and_offer(&name, host_ranks.len() - 1).map_err(failed)?;
    if job.size > 1 {
        launcher.put(KEY, name.as_bytes())?;
        launcher.fence()?;
    }
    Ok(file)
}

/// A thread serves the guests, since this rank may have work to do before they come.
fn make_and_offer(name: &str, guests: usize) -> io::Result<OwnedFd> {
    let bind = || UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?);
    let listener = (guests > 0).then(bind).transpose()?;
    let file = memfd_create("tutti", MemfdFlags::CLOEXEC)?;
    if let Some(listener) = listener {
        let copy = file.try_clone()?;
        let fail = |why| abort(1, &Error::CannotShare(why).to_string());
        spawn_thread(move || serve(listener, &copy, guests).unwrap_or_else(fail))
            .map_err(|why| io::Error::other(why.to_string()))?;
    }
    Ok(file)
}

fn serve(listener: UnixListener, file: &OwnedFd, mut guests: usize) -> io::Result<()> {
    let mut listener = Some(listener);
    while let Some(open) = &listener {
        let (stream, _) = open.accept()?;
        if is_this_user(&stream) {
            // The name is free again before the last guest can end, and another program take it.
            guests -= 1;
            listener.take_if(|_| guests == 0);
            let (files, mut room) = ([file.as_fd()], [MaybeUninit::uninit(); ROOM]);
            let mut control = SendAncillaryBuffer::new(&mut room);
            control.push(SendAncillaryMessage::ScmRights(&files));
            let byte = [IoSlice::new(&[0])];
            retry_on_intr(|| sendmsg(&stream, &byte, &mut control, SendFlags::NOSIGNAL))?;
        }
    }
    Ok(())
}

fn fetch(name: &[u8]) -> io::Result<OwnedFd> {
    let stream = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?;
    if !is_this_user(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (mut byte, mut room) = ([0], [MaybeUninit::uninit(); ROOM]);
    let mut control = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC;
    retry_on_intr(|| recvmsg(&stream, &mut [IoSliceMut::new(&mut byte)], &mut control, flags))?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
}

const ROOM: usize = rustix::cmsg_space!(ScmRights(1));
