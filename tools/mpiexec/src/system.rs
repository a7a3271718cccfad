//! The system calls that have no safe wrapper: signals, `fork`, and the step before `exec`.

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::thread::{CpuSet, sched_setaffinity};
use std::ffi::{CStr, OsString};
use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io, ptr};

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

    /// The next signal that has come.
    pub fn take(&self) -> Option<Signal> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.0, &mut info).ok()?;
        let number = info[offset_of!(libc::signalfd_siginfo, ssi_signo)..].first_chunk()?;
        Signal::from_named_raw(i32::from_ne_bytes(*number))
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

/// Allows as many files as may be allowed. Returns the limit as it was.
pub fn raise_file_limit() -> Rlimit {
    let limit = process::getrlimit(Resource::Nofile);
    let _ = process::setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    limit
}

/// Sets variables of this process, or with `None` removes them. Panics if it has a second thread.
pub fn change_environment(changes: impl IntoIterator<Item = (OsString, Option<OsString>)>) {
    assert!(std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1));
    for (name, value) in changes {
        // SAFETY: there is no other thread to read the environment.
        unsafe {
            match value {
                Some(value) => env::set_var(name, value),
                None => env::remove_var(name),
            }
        }
    }
}

/// Words such as "Segmentation fault".
pub fn describe_signal(number: i32) -> String {
    // SAFETY: `strsignal` returns a string for any number, and no other thread can overwrite it.
    unsafe { CStr::from_ptr(libc::strsignal(number)) }.to_string_lossy().into_owned()
}

/// The child's id, or `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: no thread has been started yet, so the child inherits no lock that is held.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        child => Ok(Pid::from_raw(child)),
    }
}

/// Goes on in a child that whoever started this process neither waits for nor signals. Returns whether
/// this is the child.
pub fn detach() -> io::Result<bool> {
    let (mut has_left, leaving) = io::pipe()?;
    if fork()?.is_some() {
        drop(leaving);
        // The launcher may kill this process's group as soon as it has ended.
        return io::copy(&mut has_left, &mut io::sink()).map(|_| false);
    }
    process::setsid()?;
    let nothing = std::fs::File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&nothing)?;
    rustix::stdio::dup2_stdout(&nothing)?;
    rustix::stdio::dup2_stderr(&nothing)?;
    if let Some(socket) = std::env::var("PMI_FD").ok().and_then(|number| number.parse().ok()) {
        // SAFETY: it is Hydra's socket, which nothing here owns, and for whose end Hydra waits.
        unsafe { libc::close(socket) };
    }
    Ok(true)
}

/// Has the launcher that `command` starts take signals as usual, and end its job if this process dies.
/// In a session of its own it gets none that is meant for the ranks, which it would kill at once.
pub fn prepare_launcher(command: &mut Command) {
    let prepare = || {
        process::setsid()?;
        unblock_signals();
        Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
    };
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}

/// Has the process that `command` starts run on `cpus`, with the signal mask and the limit on files
/// that a program expects, have the `inherited` descriptors, and die with this one.
pub fn prepare_rank(
    command: &mut Command,
    cpus: Option<CpuSet>,
    file_limit: Rlimit,
    inherited: [OwnedFd; 2],
) {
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
        inherited.iter().try_for_each(|descriptor| fcntl_setfd(descriptor, FdFlags::empty()))?;
        let _ = process::setrlimit(Resource::Nofile, file_limit);
        unblock_signals();
        Ok(())
    };
    // SAFETY: the closure makes only system calls, and allocates nothing.
    unsafe { command.pre_exec(prepare) };
}
