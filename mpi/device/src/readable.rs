//! Whether the CPU can read an address, for where no driver can be asked.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Pages that were readable when last tried.
static PAGES: [AtomicUsize; 256] = [const { AtomicUsize::new(0) }; 256];

/// True also where the kernel will not say.
pub fn is_readable(address: *mut u8) -> bool {
    let page = address.addr() >> 12;
    let (known, mut byte) = (&PAGES[page % PAGES.len()], 0_u8);
    if known.load(Relaxed) == page {
        return true;
    }
    let [to, from] =
        [&raw mut byte, address].map(|it| libc::iovec { iov_base: it.cast(), iov_len: 1 });
    // SAFETY: the kernel checks the one address, and the other has room.
    let has_failed = unsafe { libc::process_vm_readv(libc::getpid(), &to, 1, &from, 1, 0) } < 0;
    if has_failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) {
        return false;
    }
    known.store(page, Relaxed);
    true
}
