//! The system calls that have no safe wrapper: signals, `fork`, and the step before `exec`.

use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::ffi::CStr;
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

/// Signals, read from a descriptor. After a `fork` each process reads its own.
pub struct Signals(OwnedFd);

impl Signals {
    /// Blocks `wanted`, so that they arrive only here. `SIGHUP` stays ignored under `nohup`.
    pub fn catch(wanted: &[Signal]) -> io::Result<Self> {
        let caught = wanted.iter().filter(|&&signal| signal != Signal::HUP || !is_ignored(signal));
        let set = signal_set(caught.copied());
        // SAFETY: the set is initialised, and the descriptor that `signalfd` returns is new.
        unsafe {
            // If it were inherited as ignored, children could not be waited for.
            libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            match libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                descriptor => Ok(Self(OwnedFd::from_raw_fd(descriptor))),
            }
        }
    }

    /// The next signal that has come, and its sender unless that is the kernel or a terminal.
    pub fn take(&self) -> Option<(Signal, Option<Pid>)> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        let field =
            |offset: usize| info[offset..].first_chunk().map(|bytes| i32::from_ne_bytes(*bytes));
        let signal = Signal::from_named_raw(field(offset_of!(libc::signalfd_siginfo, ssi_signo))?)?;
        Some((signal, Pid::from_raw(field(offset_of!(libc::signalfd_siginfo, ssi_pid))?)))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn signal_set(signals: impl IntoIterator<Item = Signal>) -> libc::sigset_t {
    // SAFETY: zeroes are a valid set, which these calls only write to.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, signal.as_raw());
        }
        set
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zeroes are a valid action, and with no new one the call only reads the old.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Lets every signal take its usual course again.
pub fn unblock_signals() {
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set([]), ptr::null_mut()) };
}

/// A copy of a descriptor that this process was started with.
pub fn inherited(number: i32) -> Option<OwnedFd> {
    // SAFETY: duplicating fails if the number is not open, and otherwise gives a new descriptor.
    unsafe {
        let copy = libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 0);
        (copy >= 0).then(|| OwnedFd::from_raw_fd(copy))
    }
}

/// Words such as "Segmentation fault".
pub fn describe_signal(number: i32) -> String {
    // SAFETY: `strsignal` returns a string for any number, and no other thread can overwrite it.
    unsafe { CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy().into_owned()
}

/// The child's id, or `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: this program has one thread, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Has the launcher that `command` starts take signals as usual, and end its job if this process dies.
pub fn prepare_launcher(command: &mut Command) {
    let prepare = || {
        unblock_signals();
        Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Has the process that `command` starts run on `cpus`, with the signal mask and the limit on files
/// that a program expects, and die with this one.
pub fn prepare_rank(command: &mut Command, cpus: Option<CpuSet>, file_limit: Rlimit) {
    let parent = process::getpid();
    let prepare = move || {
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if let Some(cpus) = &cpus {
            // Some sandboxes refuse this, and the rank is then right all the same.
            let _ = sched_setaffinity(None, cpus);
        }
        let _ = process::setrlimit(Resource::Nofile, file_limit);
        unblock_signals();
        Ok(())
    };
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}
