//! Sharing the host's memory file where the launcher brings none: the host's first rank makes it,
//! and hands it to the others over a Unix socket.

use crate::error::{Error, Result};
use crate::launcher::Launcher;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use tutti_credentials::is_this_user;

const KEY: &str = "memory";

pub fn share_memory_file(launcher: &Launcher, host_ranks: &[u32]) -> Result<OwnedFd> {
    let (job, first) = (launcher.job(), host_ranks[0]);
    let failed = Error::CannotShare;
    if job.rank != first {
        launcher.fence()?;
        return fetch(&launcher.get(first, KEY)?).map_err(failed);
    }
    let file = memfd_create("tutti", MemfdFlags::CLOEXEC).map_err(|error| failed(error.into()))?;
    if job.size > 1 {
        let name = format!("tutti-memory-{:016x}", super::random_word());
        let address = SocketAddr::from_abstract_name(&name).map_err(failed)?;
        let listener = UnixListener::bind_addr(&address).map_err(failed)?;
        launcher.put(KEY, name.as_bytes())?;
        launcher.fence()?;
        serve(&listener, &file, host_ranks.len() - 1).map_err(failed)?;
    }
    Ok(file)
}

fn serve(listener: &UnixListener, file: &OwnedFd, mut guests: usize) -> io::Result<()> {
    while guests > 0 {
        let (stream, _) = listener.accept()?;
        if is_this_user(&stream) {
            let (files, mut room) = ([file.as_fd()], [MaybeUninit::uninit(); ROOM]);
            let mut control = SendAncillaryBuffer::new(&mut room);
            control.push(SendAncillaryMessage::ScmRights(&files));
            let byte = [IoSlice::new(&[0])];
            retry_on_intr(|| sendmsg(&stream, &byte, &mut control, SendFlags::NOSIGNAL))?;
            guests -= 1;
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
