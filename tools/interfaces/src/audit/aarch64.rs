//! What the auditor must know of aarch64. `x86_64.rs` says what each item means.

pub const FACCESSAT: usize = 48;
pub const OPENAT: usize = 56;
pub const CLOSE: usize = 57;
pub const READ: usize = 63;
pub const WRITE: usize = 64;
pub const READLINKAT: usize = 78;
pub const EXIT_GROUP: usize = 94;
pub const EXECVE: usize = 221;
pub const MMAP: usize = 222;

/// `R_AARCH64_TLS_TPREL`.
pub const STATIC_TLS_RELOCATION: u32 = 1030;
/// GNU ld leaves the flag out.
pub const FLAGS_STATIC_TLS: bool = false;
pub const HAS_TLS_DESCRIPTORS: bool = true;

/// # Safety
/// The arguments are what the system call takes.
pub unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> isize {
    let argument = |index: usize| given.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller's promise.
    unsafe {
        core::arch::asm!(
            "svc #0",
            in("x8") number,
            inlateout("x0") argument(0) => result, in("x1") argument(1), in("x2") argument(2),
            in("x3") argument(3), in("x4") argument(4), in("x5") argument(5),
            options(nostack),
        );
    }
    result
}

// What compiled code takes for granted. Paths are copied and cleared whole, so 16 bytes at a time.
#[cfg(audit)]
core::arch::global_asm!(
    ".globl memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".hidden memcpy, memset, memcmp, bcmp, strlen, rust_eh_personality",
    ".balign 4",
    "memcpy: cmp x2, #16; b.lo 2f; sub x2, x2, #16; ldr q0, [x1, x2]; str q0, [x0, x2]; b memcpy",
    "2: cbz x2, 9f; sub x2, x2, #1; ldrb w3, [x1, x2]; strb w3, [x0, x2]; b 2b",
    "memset: dup v0.16b, w1",
    "3: cmp x2, #16; b.lo 4f; sub x2, x2, #16; str q0, [x0, x2]; b 3b",
    "4: cbz x2, 9f; sub x2, x2, #1; strb w1, [x0, x2]; b 4b",
    "memcmp: bcmp: mov x3, x0; mov w0, #0",
    "5: cbz x2, 9f; sub x2, x2, #1; ldrb w0, [x3], #1; ldrb w4, [x1], #1; subs w0, w0, w4; b.eq 5b",
    "9: ret",
    "strlen: mov x1, x0; mov x0, #-1",
    "6: add x0, x0, #1; ldrb w2, [x1, x0]; cbnz w2, 6b; ret",
    "rust_eh_personality: udf #0",
);
