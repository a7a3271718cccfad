//! Which file system a file is on, and what follows from that.

use rustix::fs::{AtFlags, CWD, StatFs, StatxFlags, statfs, statx};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FileSystem {
    /// All its users share this host's page cache.
    Local,
    /// A write is seen by every later read, and a lock by every process, wherever they run.
    Coherent,
    /// Coherent too, but its locks depend on the mount, and its files are striped.
    Lustre,
    /// Each host caches pages, and writes whole ones back unless it holds a byte-range lock.
    Nfs,
    /// Taken to show other hosts' writes when a file is opened.
    Unknown,
}

impl FileSystem {
    pub fn of(facts: rustix::io::Result<StatFs>) -> Self {
        facts.map_or(Self::Unknown, |facts| Self::with_magic(facts.f_type as u32))
    }

    /// That of the folder in which `path` lies.
    pub fn around(path: &Path) -> Self {
        Self::of(statfs(folder_of(path)))
    }

    fn with_magic(magic: u32) -> Self {
        const BTRFS: u32 = 0x9123_683e;
        const CEPH: u32 = 0x00c3_6400;
        const EXT4: u32 = 0xef53;
        const GPFS: u32 = 0x4750_4653;
        const LUSTRE: u32 = 0x0bd0_0bd0;
        const NFS: u32 = 0x6969;
        const OVERLAY: u32 = 0x794c_7630;
        const TMPFS: u32 = 0x0102_1994;
        const XFS: u32 = 0x5846_5342;
        const ZFS: u32 = 0x2fc1_2fc1;
        match magic {
            NFS => Self::Nfs,
            LUSTRE => Self::Lustre,
            BTRFS | EXT4 | OVERLAY | TMPFS | XFS => Self::Local,
            // ZFS has a cache of its own.
            CEPH | GPFS | ZFS => Self::Coherent,
            _ => Self::Unknown,
        }
    }

    /// Whether a byte-range lock that is granted also keeps out the file's other ranks. `options`
    /// are the mount's.
    pub fn locks_reach_all(self, options: Option<&str>, is_one_host: bool) -> bool {
        let has_any = |names: &[&str]| Some(options?.split(',').any(|it| names.contains(&it)));
        match self {
            Self::Local | Self::Coherent => true,
            Self::Lustre => has_any(&["flock"]) == Some(true),
            Self::Nfs => has_any(&["nolock", "local_lock=all", "local_lock=posix"]) == Some(false),
            Self::Unknown => is_one_host,
        }
    }
}

/// The file system's own options of the mount of `device`, out of the text of
/// `/proc/self/mountinfo`.
pub(super) fn mount_options(mountinfo: &str, device: u64) -> Option<&str> {
    let number = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    let line = mountinfo.lines().find(|line| line.split(' ').nth(2) == Some(&number))?;
    line.split_once(" - ")?.1.split(' ').nth(2)
}

/// Has a network file system check what it has cached of the names beside `path`. NFS would go on
/// for up to a minute with a name that another host has made, removed or given to another file.
pub(super) fn revalidate_folder_of(path: &Path) {
    // If this fails, so does the call that uses the name, and it reports why.
    let _ = statx(CWD, folder_of(path), AtFlags::STATX_FORCE_SYNC, StatxFlags::MTIME);
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(test)]
mod tests {
    use super::FileSystem::*;
    use super::*;

    const MOUNTS: &str = "\
        25 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n\
        40 25 0:50 / /home rw shared:7 - nfs4 fs:/home rw,vers=4.2,hard,local_lock=none\n\
        41 25 0:51 / /old\\040data rw - nfs fs:/old rw,vers=3,nolock,local_lock=all\n\
        42 25 0:52 / /apps rw - nfs fs:/apps rw,vers=3,local_lock=flock\n\
        43 25 0:53 / /opt rw - nfs fs:/opt rw,vers=3,local_lock=posix\n\
        44 25 2273:586256 / /scratch rw - lustre mds@o2ib:/a rw,flock,lazystatfs\n\
        45 25 2273:7 / /work rw - lustre mds@o2ib:/b rw,localflock,lazystatfs\n\
        46 25 2273:8 / /project rw - lustre mds@o2ib:/c rw,noflock\n\
        47 25 2273:9 / /archive rw - lustre mds@o2ib:/d rw,lazystatfs\n";

    #[test]
    fn locks_are_trusted_only_where_the_mount_passes_them_to_the_server() {
        for (system, (major, minor), expected) in [
            (Coherent, (8, 1), true),
            (Nfs, (0, 50), true),
            (Nfs, (0, 51), false),
            (Nfs, (0, 52), true),
            (Nfs, (0, 53), false),
            (Nfs, (0, 5), false),
            (Lustre, (2273, 586256), true),
            (Lustre, (2273, 7), false),
            (Lustre, (2273, 8), false),
            (Lustre, (2273, 9), false),
            (Unknown, (8, 1), false),
        ] {
            let options = mount_options(MOUNTS, rustix::fs::makedev(major, minor));
            assert_eq!(system.locks_reach_all(options, false), expected, "{system:?} {options:?}");
        }
        assert!(Unknown.locks_reach_all(None, true));
    }

    #[test]
    fn file_systems_are_known_by_their_magic_numbers() {
        let magics = [libc::NFS_SUPER_MAGIC, 0x0bd0_0bd0, libc::XFS_SUPER_MAGIC, 0x6573_5546];
        let found = magics.map(|magic| FileSystem::with_magic(magic as u32));
        assert_eq!(found, [Nfs, Lustre, Local, Unknown]);
    }
}
