//! The little that the auditor needs of a libc.

use core::arch::asm;
use core::ffi::{CStr, c_char};

const WRITE: usize = 1;
const ACCESS: usize = 21;
const READLINK: usize = 89;
const EXIT_GROUP: usize = 231;

/// # Safety
/// The arguments are what the call takes.
unsafe fn call(number: usize, [first, second, third]: [usize; 3]) -> isize {
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") first, in("rsi") second, in("rdx") third,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

pub fn exit(status: usize) -> ! {
    loop {
        // SAFETY: it takes a number.
        unsafe { call(EXIT_GROUP, [status, 0, 0]) };
    }
}

/// Writes to stderr, in one piece.
pub fn say(parts: &[&[u8]]) {
    let mut text = Path::EMPTY;
    text.set(parts);
    // SAFETY: it takes a descriptor and a buffer.
    unsafe { call(WRITE, [2, text.as_ptr() as usize, text.len]) };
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
