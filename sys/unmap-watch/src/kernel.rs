//! The system calls. The structs of `linux/userfaultfd.h` are all arrays of 64-bit words.

use std::io;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;

const USER_MODE_ONLY: i32 = 1;
const API_VERSION: u64 = 0xaa;
const IOCTL_API: u32 = 0xc018_aa3f;
const IOCTL_REGISTER: u32 = 0xc020_aa00;
const IOCTL_WRITE_PROTECT: u32 = 0xc018_aa06;
const MODE_WRITE_PROTECT: u64 = 2;
const REPORT_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
/// Asked for only to rule out kernels before 5.18, some of which lose count of unread changes.
const EXACT_ADDRESS: u64 = 1 << 11;
const EVENT_REMAP: u8 = 0x14;

pub struct Descriptor {
    raw: OwnedFd,
    /// A page of its own, to ask about.
    probe: Range<usize>,
}

impl Descriptor {
    pub fn open() -> io::Result<Self> {
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
        // SAFETY: the call takes no pointer, and what it returns is owned by nobody else.
        let raw = unsafe {
            match libc::syscall(libc::SYS_userfaultfd, flags) {
                -1 => return Err(io::Error::last_os_error()),
                made => OwnedFd::from_raw_fd(made as i32),
            }
        };
        let (bytes, private) = (64 << 10, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: it maps fresh memory.
        let page = unsafe { libc::mmap(null_mut(), bytes, libc::PROT_READ, private, -1, 0) };
        if page == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let descriptor = Self { raw, probe: page as usize..page as usize + bytes };
        descriptor
            .control(IOCTL_API, [API_VERSION, REPORT_REMAP_REMOVE_UNMAP | EXACT_ADDRESS, 0, 0])?;
        descriptor.register(descriptor.probe.clone())?;
        descriptor.unprotect_probe()?;
        Ok(descriptor)
    }

    pub fn register(&self, range: Range<usize>) -> io::Result<()> {
        self.control(
            IOCTL_REGISTER,
            [range.start as u64, range.len() as u64, MODE_WRITE_PROTECT, 0],
        )
    }

    /// Another thread can map an address again before the report of its unmapping is read. For that
    /// time the kernel refuses requests.
    pub fn has_unread_change(&self) -> bool {
        self.unprotect_probe().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    pub fn wait(&self) {
        let mut entry = libc::pollfd { fd: self.raw.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: there is one entry.
        unsafe { libc::poll(&mut entry, 1, -1) };
    }

    pub fn read(&self) -> Option<Range<usize>> {
        let mut report = [0u64; 4];
        // SAFETY: the size is the array's.
        let got = unsafe { libc::read(self.raw.as_raw_fd(), report.as_mut_ptr().cast(), 32) };
        let [_, start, end, len] = report.map(|word| word as usize);
        let remapped = report[0].to_ne_bytes()[0] == EVENT_REMAP;
        (got > 0).then_some(start..if remapped { start + len } else { end })
    }

    fn unprotect_probe(&self) -> io::Result<()> {
        self.control(IOCTL_WRITE_PROTECT, [self.probe.start as u64, self.probe.len() as u64, 0, 0])
    }

    fn control(&self, request: u32, mut words: [u64; 4]) -> io::Result<()> {
        // SAFETY: no request's struct is longer than four words, and none changes memory.
        match unsafe { libc::ioctl(self.raw.as_raw_fd(), request as _, words.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
