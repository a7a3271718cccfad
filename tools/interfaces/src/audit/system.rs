//! The little that the auditor needs of a libc.

use core::arch::asm;
use core::ffi::{CStr, c_char};

const READ: usize = 0;
const WRITE: usize = 1;
const OPEN: usize = 2;
const CLOSE: usize = 3;
const MMAP: usize = 9;
const ACCESS: usize = 21;
const EXECVE: usize = 59;
const READLINK: usize = 89;
const EXIT_GROUP: usize = 231;

/// # Safety
/// The arguments are what the call takes.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> isize {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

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
        let file = call(OPEN, [path.as_ptr() as usize]) as usize;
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
        unsafe { call(ACCESS, [self.as_ptr() as usize, 0, 0]) == 0 }
    }

    /// Returns whether it was a link.
    pub fn follow_link(&mut self) -> bool {
        let (link, mut target) = (*self, [0_u8; 4096]);
        let arguments = [link.as_ptr() as usize, target.as_mut_ptr() as usize, target.len()];
        // SAFETY: it takes a string and a buffer.
        let Ok(len) = usize::try_from(unsafe { call(READLINK, arguments) }) else { return false };
        let slash = link.bytes().iter().rposition(|&byte| byte == b'/');
        let folder = slash.filter(|_| target[0] != b'/').map_or(0, |slash| slash + 1);
        self.set(&[&link.bytes()[..folder], &target[..len]]);
        true
    }
}

/// What compiled code takes for granted.
#[cfg(audit)]
mod builtins {
    #[panic_handler]
    fn panicked(_: &core::panic::PanicInfo) -> ! {
        super::say(&[b"tutti: audit.so itself failed; please report this\n"]);
        super::exit(127)
    }

    core::arch::global_asm!(
        ".globl memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
        ".hidden memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
        "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
        "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
        "memcmp: bcmp: xor eax, eax; xor ecx, ecx",
        "2: cmp rcx, rdx; je 3f; movzx eax, byte ptr [rdi + rcx]; movzx r8d, byte ptr [rsi + rcx]",
        "inc rcx; sub eax, r8d; jz 2b",
        "3: ret",
        "strlen: mov rax, -1",
        "4: inc rax; cmp byte ptr [rdi + rax], 0; jne 4b; ret",
        "rust_eh_personality: ud2",
    );
}
