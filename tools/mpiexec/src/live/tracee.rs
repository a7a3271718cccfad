//! Stopping a process's first thread for a moment, as a debugger does.

use rustix::process::Pid;
use std::fs::File;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

/// One that is stuck in the kernel, as on a file server, does not stop.
const PATIENCE: Duration = Duration::from_millis(500);

pub fn memory_of(process: Pid) -> io::Result<File> {
    File::open(format!("/proc/{}/mem", process.as_raw_nonzero()))
}

/// Calls `look` with the thread's registers while it is stopped.
pub fn while_stopped<T: Send>(
    process: Pid,
    look: impl FnOnce(&libc::user_regs_struct) -> T + Send,
) -> io::Result<T> {
    // The tracer is a thread of its own, whose end lets go of a tracee that has not stopped.
    thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, || trace(Tracee(process), look))?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn trace<T>(tracee: Tracee, look: impl FnOnce(&libc::user_regs_struct) -> T) -> io::Result<T> {
    tracee.order(libc::PTRACE_SEIZE, 0)?;
    tracee.order(libc::PTRACE_INTERRUPT, 0)?;
    let start = Instant::now();
    // It is not waited for, since that could take its exit status from the agent.
    let registers = loop {
        match tracee.registers() {
            Ok(registers) => break registers,
            Err(_) if start.elapsed() < PATIENCE => thread::sleep(Duration::from_micros(100)),
            Err(_) => return Err(io::Error::other("it did not stop")),
        }
    };
    let result = look(&registers);
    tracee.order(libc::PTRACE_DETACH, tracee.intercepted_signal() as usize).map(|()| result)
}

struct Tracee(Pid);

impl Tracee {
    /// For a request that takes no pointer.
    fn order(&self, request: libc::c_uint, number: usize) -> io::Result<()> {
        // SAFETY: the kernel takes `number` for a number.
        unsafe { self.ptrace(request, 0, ptr::without_provenance_mut(number)) }
    }

    fn registers(&self) -> io::Result<libc::user_regs_struct> {
        let mut registers = MaybeUninit::zeroed();
        let mut room = libc::iovec {
            iov_base: ptr::from_mut(&mut registers).cast(),
            iov_len: size_of_val(&registers),
        };
        // SAFETY: the request fills in at most that room, and any bits are valid registers.
        unsafe {
            self.ptrace(
                libc::PTRACE_GETREGSET,
                libc::NT_PRSTATUS as usize,
                ptr::from_mut(&mut room).cast(),
            )
            .map(|()| registers.assume_init())
        }
    }

    /// The signal that it was about to take when it stopped, or zero.
    fn intercepted_signal(&self) -> i32 {
        let mut info = MaybeUninit::<libc::siginfo_t>::uninit();
        // SAFETY: the request fills in such a struct.
        let info = unsafe {
            self.ptrace(libc::PTRACE_GETSIGINFO, 0, info.as_mut_ptr().cast())
                .map(|()| info.assume_init())
        };
        info.ok()
            .filter(|it| it.si_code >> 8 != libc::PTRACE_EVENT_STOP)
            .map_or(0, |it| it.si_signo)
    }

    /// # Safety
    /// `kind` and `data` are what `request` takes.
    unsafe fn ptrace(
        &self,
        request: libc::c_uint,
        kind: usize,
        data: *mut libc::c_void,
    ) -> io::Result<()> {
        // SAFETY: the caller's promise.
        match unsafe { libc::ptrace(request, self.0.as_raw_nonzero().get(), kind, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}
