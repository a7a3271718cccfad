//! Noticing, with one load, that the process has loaded another library.
//!
//! The dynamic linker appends each library to a list. An empty library of Tutti's is kept at the end of
//! that list, so its link to the next is null for as long as nothing has changed. No library of the
//! program's would do, as the program may unload it.

use std::ffi::{CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The public start of the linker's `struct link_map`.
#[repr(C)]
struct LinkMap {
    _address_name_and_dynamic: [usize; 3],
    next: AtomicUsize,
}

/// The empty library, loaded.
pub struct Marker {
    handle: *mut c_void,
    map: *const LinkMap,
}

// SAFETY: any thread may close a library, and the link is read atomically.
unsafe impl Send for Marker {}

impl Marker {
    /// Both this and the drop wait for any other thread's `dlopen`, constructors included.
    pub fn append(library: &Path) -> Option<Self> {
        let name = CString::new(library.as_os_str().as_bytes()).ok()?;
        let mut map = null_mut::<LinkMap>();
        // SAFETY: the library has no code, and this request stores one pointer.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
            let has_map = !handle.is_null()
                && libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) == 0;
            has_map.then(|| Self { handle, map })
        }
    }

    /// Raised once another library follows.
    ///
    /// # Safety
    /// The flag is not read after `self` is dropped.
    pub unsafe fn flag(&self) -> Flag {
        // SAFETY: the map lasts as long as the library.
        Flag(unsafe { &(*self.map).next })
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: it is open, and is forgotten.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// A word that is zero until it is raised.
#[derive(Clone, Copy)]
pub struct Flag(&'static AtomicUsize);

static ONE: AtomicUsize = AtomicUsize::new(1);

impl Flag {
    pub const RAISED: Self = Self(&ONE);

    #[inline(always)]
    pub fn is_raised(self) -> bool {
        self.0.load(Relaxed) != 0
    }
}
