//! What the auditor must know of x86-64.

pub const READ: usize = 0;
pub const WRITE: usize = 1;
pub const CLOSE: usize = 3;
pub const MMAP: usize = 9;
pub const EXECVE: usize = 59;
pub const EXIT_GROUP: usize = 231;
pub const OPENAT: usize = 257;
pub const READLINKAT: usize = 267;
pub const FACCESSAT: usize = 269;

/// `R_X86_64_TPOFF64`, the relocation by which code reaches a variable in static TLS.
pub const STATIC_TLS_RELOCATION: u32 = 18;
/// Whether a library with such relocations always has `DF_STATIC_TLS`.
pub const FLAGS_STATIC_TLS: bool = true;
/// Whether libraries usually have TLS descriptors, which take static TLS if there is some to spare.
pub const HAS_TLS_DESCRIPTORS: bool = false;

/// # Safety
/// The arguments are what the system call takes.
pub unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> isize {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        core::arch::asm!(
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

// What compiled code takes for granted.
#[cfg(audit)]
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
