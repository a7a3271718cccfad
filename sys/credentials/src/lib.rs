//! Who is at the other end of a Unix socket.
//!
//! rustix has this call too, but fails on the process id 0, which the kernel gives for a peer
//! outside the caller's container.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

pub struct Credentials {
    pub is_this_user: bool,
    /// `None` if it cannot be seen from this process's PID namespace.
    pub process: Option<i32>,
}

pub fn of_peer(socket: impl AsFd) -> io::Result<Credentials> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let (socket, mut len) = (socket.as_fd().as_raw_fd(), size_of_val(&peer) as libc::socklen_t);
    let room = (&raw mut peer).cast();
    // SAFETY: `room` has `len` bytes, and `geteuid` has no conditions.
    let (failed, user) = unsafe {
        (
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, room, &mut len),
            libc::geteuid(),
        )
    };
    if failed != 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(Credentials { is_this_user: peer.uid == user, process: (peer.pid > 0).then_some(peer.pid) })
}

pub fn is_this_user(socket: impl AsFd) -> bool {
    of_peer(socket).is_ok_and(|peer| peer.is_this_user)
}
