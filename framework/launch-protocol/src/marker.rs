//! Shows a process that it was started as a rank, though a container or `env -i` has cleaned its
//! environment. Each rank inherits an empty file whose name has the launcher's socket and the rank.

use crate::{RANK_VARIABLE, SOCKET_VARIABLE};
use rustix::fs::{MemfdFlags, memfd_create};
use std::os::fd::OwnedFd;
use std::{fs, io};

const PREFIX: &str = "tutti-rank:";

pub struct Marker {
    pub socket: String,
    pub rank: u32,
}

impl Marker {
    pub fn to_file(&self) -> io::Result<OwnedFd> {
        Ok(memfd_create(format!("{PREFIX}{}:{}", self.socket, self.rank), MemfdFlags::CLOEXEC)?)
    }

    /// Where a wrapper has closed the file too, an ancestor still has the variables.
    pub fn find() -> Option<Self> {
        Self::among_files().or_else(Self::among_ancestors)
    }

    fn among_files() -> Option<Self> {
        fs::read_dir("/proc/self/fd").ok()?.flatten().find_map(|entry| {
            let target = fs::read_link(entry.path()).ok()?;
            let name = target.to_str()?.strip_prefix("/memfd:")?.strip_prefix(PREFIX)?;
            let (socket, rank) = name.split(' ').next()?.split_once(':')?;
            Some(Self { socket: socket.into(), rank: rank.parse().ok()? })
        })
    }

    fn among_ancestors() -> Option<Self> {
        let read = |process: &str, file: &str| {
            Some(
                String::from_utf8_lossy(&fs::read(format!("/proc/{process}/{file}")).ok()?)
                    .into_owned(),
            )
        };
        let parent = |process: &String| {
            let status = read(process, "status")?;
            Some(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().to_owned())
        };
        std::iter::successors(Some("self".to_owned()), parent).find_map(|process| {
            let variables = read(&process, "environ")?;
            let value = |name: &str| {
                variables.split('\0').find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
            };
            let rank = value(RANK_VARIABLE)?.parse().ok()?;
            Some(Self { socket: value(SOCKET_VARIABLE)?.into(), rank })
        })
    }
}
