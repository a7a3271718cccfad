//! The little that the auditor needs of a libc.

use super::machine::*;
use core::ffi::{CStr, c_char};

/// Makes a path relative to the current folder.
const AT_FDCWD: usize = -100_isize as usize;

pub fn exit(status: usize) -> ! {
    loop {
        // SAFETY: it takes a number.
        unsafe { call(EXIT_GROUP, [status]) };
    }
}

/// Writes to stderr, in one piece.
pub fn say(parts: &[&[u8]]) {
    let text = Path::of(parts);
    // SAFETY: it takes a descriptor and a buffer.
    unsafe { call(WRITE, [2, text.as_ptr() as usize, text.len]) };
}

/// The start of a file, as much as fits.
pub fn read_file<'a>(path: &Path, room: &'a mut [u8]) -> &'a [u8] {
    let mut len = 0;
    // SAFETY: the calls take a string, a buffer and the descriptor. They all fail if the first does.
    unsafe {
        let file = call(OPENAT, [AT_FDCWD, path.as_ptr() as usize]) as usize;
        while let read @ 1.. =
            call(READ, [file, room.as_mut_ptr().add(len) as usize, room.len() - len])
        {
            len += read as usize;
        }
        call(CLOSE, [file]);
    }
    &room[..len]
}

/// Zeroed memory that is never freed. Its pages cost nothing until they are used.
pub fn allocate<T: Zeroable>(count: usize) -> Option<&'static mut [T]> {
    const READ_AND_WRITE: usize = 3;
    const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
    let len = count * size_of::<T>();
    // SAFETY: a new mapping belongs to nobody else, and is aligned and zeroed.
    unsafe {
        let start = call(MMAP, [0, len, READ_AND_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, usize::MAX]);
        (start > 0).then(|| core::slice::from_raw_parts_mut(start as *mut T, count))
    }
}

/// # Safety
/// Zeros are a valid value.
pub unsafe trait Zeroable {}
// SAFETY: it is a number.
unsafe impl Zeroable for u8 {}
// SAFETY: it is a pointer, which may be null.
unsafe impl Zeroable for *const c_char {}

/// Returns only if it fails.
///
/// # Safety
/// Each list has strings, and then a null pointer.
pub unsafe fn execute(program: &Path, words: &[*const c_char], environment: &[*const c_char]) {
    let arguments =
        [program.as_ptr() as usize, words.as_ptr() as usize, environment.as_ptr() as usize];
    // SAFETY: the caller's promise.
    unsafe { call(EXECVE, arguments) };
}

/// The process's variables, each as `NAME=VALUE`.
#[derive(Clone, Copy)]
pub struct Environment(*const *const c_char);

impl Environment {
    /// # Safety
    /// The list has strings and then a null pointer, and lasts while the result is used.
    pub unsafe fn new(list: *const *const c_char) -> Self {
        Self(list)
    }

    /// Each is followed by its terminator.
    pub fn entries<'a>(self) -> impl Iterator<Item = &'a [u8]> {
        // SAFETY: promised to `new`.
        let entries = (0..).map(move |index| unsafe { *self.0.add(index) });
        // SAFETY: likewise.
        entries.take_while(|it| !it.is_null()).map(|it| unsafe { bytes_of(it) })
    }

    pub fn get(self, name: &str) -> Option<&'static [u8]> {
        self.entries().find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
    }
}

/// # Safety
/// `text` is a string that outlives the result.
pub unsafe fn bytes_of<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_bytes()
}

/// A terminated string, which is cut short if it is longer than any path.
#[derive(Clone, Copy)]
pub struct Path {
    len: usize,
    room: [u8; 4097],
}

impl Path {
    pub const EMPTY: Self = Self { len: 0, room: [0; 4097] };

    pub fn set(&mut self, parts: &[&[u8]]) {
        self.len = 0;
        for (place, byte) in self.room[..4096].iter_mut().zip(parts.iter().copied().flatten()) {
            *place = *byte;
            self.len += 1;
        }
        self.room[self.len] = 0;
    }

    pub fn of(parts: &[&[u8]]) -> Self {
        let mut path = Self::EMPTY;
        path.set(parts);
        path
    }

    pub fn of_this_program() -> Self {
        let mut path = Self::of(&[b"/proc/self/exe"]);
        path.follow_link();
        path
    }

    pub fn bytes(&self) -> &[u8] {
        &self.room[..self.len]
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.room.as_ptr().cast()
    }

    pub fn exists(&self) -> bool {
        // SAFETY: it takes a string and a mode.
        unsafe { call(FACCESSAT, [AT_FDCWD, self.as_ptr() as usize, 0]) == 0 }
    }

    /// Returns whether it was a link.
    pub fn follow_link(&mut self) -> bool {
        let (link, mut target) = (*self, [0_u8; 4096]);
        let arguments =
            [AT_FDCWD, link.as_ptr() as usize, target.as_mut_ptr() as usize, target.len()];
        // SAFETY: it takes a string and a buffer.
        let Ok(len) = usize::try_from(unsafe { call(READLINKAT, arguments) }) else { return false };
        let slash = link.bytes().iter().rposition(|&byte| byte == b'/');
        let folder = slash.filter(|_| target[0] != b'/').map_or(0, |slash| slash + 1);
        self.set(&[&link.bytes()[..folder], &target[..len]]);
        true
    }
}

#[cfg(audit)]
#[panic_handler]
fn panicked(_: &core::panic::PanicInfo) -> ! {
    say(&[b"tutti: audit.so itself failed; please report this\n"]);
    exit(127)
}
