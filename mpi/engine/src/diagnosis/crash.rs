//! A backtrace for a rank that is about to die of a signal.
//!
//! Only signals that would kill it anyway are caught, and they then do.

use super::Stack;
use super::line::launcher;
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, c_int, c_void};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use tutti_launch_protocol::diagnosis::{Crash, StatusReport};
use tutti_launch_protocol::{Link, Request};

const FATAL: [c_int; 5] = [SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT];
/// For when the thread's own stack has overflowed. Its pages cost nothing until then.
static mut SPARE_STACK: [u8; SPARE_BYTES] = [0; SPARE_BYTES];
const SPARE_BYTES: usize = 128 << 10;

/// Replaces the handler of each fatal signal, where it is `old`.
fn replace_handlers(old: usize, new: usize) {
    for signal in FATAL {
        // SAFETY: zeros are a valid action, and `new` is the default or a handler of this shape.
        unsafe {
            let mut action: libc::sigaction = zeroed();
            if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == old {
                action.sa_sigaction = new;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

pub fn catch_fatal_signals() {
    // The handler could not look it up.
    launcher();
    // SAFETY: zeros are a valid description of a stack, and only the kernel touches the new one.
    unsafe {
        let mut stack: libc::stack_t = zeroed();
        if libc::sigaltstack(null(), &mut stack) == 0 && stack.ss_flags & libc::SS_DISABLE != 0 {
            let memory = (&raw mut SPARE_STACK).cast();
            stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: SPARE_BYTES };
            libc::sigaltstack(&stack, null_mut());
        }
    }
    replace_handlers(libc::SIG_DFL, last_words as *const () as usize);
}

pub fn release_fatal_signals() {
    replace_handlers(last_words as *const () as usize, libc::SIG_DFL);
}

/// A handler that the program installs later may pass on to this one what it does not want.
extern "C" fn last_words(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let stack = Stack::here();
    let frames = stack.interrupted_frames();
    let entry = stack.entry().and_then(|(depth, name)| {
        let depth = depth.checked_sub(stack.frames().len() - frames.len())?;
        Some((depth, std::array::from_fn(|at| name.as_bytes().get(at).copied().unwrap_or(b' '))))
    });
    // SAFETY: the kernel gives a handler its information, whose address is set for a fault.
    let address =
        unsafe { info.as_ref() }.filter(|it| it.si_code > 0 && [SIGSEGV, SIGBUS].contains(&signal));
    // SAFETY: as above.
    let address = address.map(|info| unsafe { info.si_addr() } as u64);
    let crash = Crash {
        address,
        entry,
        frames: std::array::from_fn(|depth| frames.get(depth).map(|&it| it as u64)),
    };
    let tell = |link: Link| link.send_from_handler(&Request::Tell(StatusReport::Crashed(crash)));
    // SAFETY: the frames are addresses, and the rest may be called in a handler. The signal is
    // blocked until this returns, and then takes its course.
    unsafe {
        if launcher().is_none_or(|name| Link::connect(name).and_then(tell).is_err()) {
            libc::backtrace_symbols_fd(frames.as_ptr().cast(), frames.len() as c_int, 2);
        }
        tutti_stdio::try_flush_stdout();
        tutti_core::hold_for_debugger(format_args!("has crashed with signal {signal}"));
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
