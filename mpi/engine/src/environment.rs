//! Starting and ending MPI, and what a program can learn of its surroundings.

use crate::comm::{SELF, WORLD};
use crate::constants::*;
use crate::info::{Hints, Info};
use crate::{Comm, Engine, Handle, Result, Text, fail, lifetime};
use rustix::time::{ClockId, Timespec, clock_getres, clock_gettime};
use std::cell::Cell;
use std::os::unix::ffi::OsStringExt;
use tutti_core::Runtime;
use tutti_launch_protocol::InitialErrhandler;

pub(crate) const THREAD_LEVELS: [(i32, &str); 4] = [
    (THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

/// What `MPI_Alloc_mem` aligns to unless it is asked for more: a cache line.
const ALIGNMENT: usize = 64;

pub(crate) struct Environment {
    /// The thread that called `MPI_Init`.
    main_thread: Cell<Option<libc::pthread_t>>,
    thread_level: Cell<i32>,
    /// Programs get pointers to the predefined attributes' values.
    attributes: [Cell<i32>; (UNIVERSE_SIZE - TAG_UB + 1) as usize],
}

impl Environment {
    pub const fn new() -> Self {
        let attributes = [const { Cell::new(0) }; (UNIVERSE_SIZE - TAG_UB + 1) as usize];
        Self { main_thread: Cell::new(None), thread_level: Cell::new(THREAD_SINGLE), attributes }
    }

    pub fn has_started(&self) -> bool {
        self.main_thread.get().is_some()
    }
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

pub fn init(mpi: &Engine, argc: *mut u8, argv: *mut u8) -> Result<()> {
    init_thread(mpi, argc, argv, THREAD_SINGLE).map(|_| ())
}

/// The program gets the level that it asks for. Only the highest has several channels.
pub fn init_thread(mpi: &Engine, _: *mut u8, _: *mut u8, required: i32) -> Result<i32> {
    if mpi.environment.has_started() {
        return Err(fail!(
            ERR_OTHER,
            "MPI can be initialized only once; ask MPI_Initialized first"
        ));
    }
    let mut levels = THREAD_LEVELS.into_iter().map(|(level, _)| level);
    let provided = levels.find(|&level| level >= required).unwrap_or(THREAD_MULTIPLE);
    lifetime::begin(mpi, lifetime::User::World, provided == THREAD_MULTIPLE)?;
    let comms = mpi.lifetime.comms();
    for (handle, comm) in [(WORLD, &comms.world), (SELF, &comms.alone)] {
        comm.errhandler.replace(crate::errhandler::initial(mpi));
        mpi.comms.replace(handle, Some(comm.clone()));
    }
    mpi.environment.thread_level.set(provided);
    mpi.environment.main_thread.set(Some(this_thread()));
    crate::profile::align_clocks(&comms.world).map(|()| provided)
}

pub fn finalize(mpi: &Engine) -> Result<()> {
    for handle in [SELF, WORLD] {
        let comm = mpi.object(handle, "comm")?;
        comm.attributes.delete_all(mpi, handle.number())?;
        comm.send_buffer.detach(mpi)?;
    }
    mpi.send_buffer.detach(mpi)?;
    mpi.checks.finish(mpi, &mpi.object(WORLD, "comm")?)?;
    mpi.comms.replace(WORLD, None);
    mpi.comms.replace(SELF, None);
    lifetime::end(mpi, lifetime::User::World).inspect(|()| crate::profile::finish_if_off())
}

pub fn initialized(mpi: &Engine) -> Result<bool> {
    Ok(mpi.environment.has_started())
}

pub fn finalized(mpi: &Engine) -> Result<bool> {
    Ok(mpi.environment.has_started() && mpi.comms.get(WORLD).is_none())
}

/// It does not need the lock, which a thread that is stuck in one of the program's callbacks may hold.
pub fn abort(_: Handle<Comm>, code: i32) -> i32 {
    tutti_core::abort(code, &format!("the program called MPI_Abort with error code {code}"))
}

pub fn query_thread(mpi: &Engine) -> Result<i32> {
    Ok(if mpi.environment.has_started() {
        mpi.environment.thread_level.get()
    } else {
        THREAD_MULTIPLE
    })
}

/// Whether threads may be in MPI at once. A session is not held to the level that it asked for.
pub(crate) fn has_threads(mpi: &Engine) -> bool {
    mpi.environment.thread_level.get() == THREAD_MULTIPLE
        || mpi.lifetime.has_sessions()
        || mpi.streams.has_workers()
}

pub fn is_thread_main(mpi: &Engine) -> Result<bool> {
    Ok(mpi.environment.main_thread.get() == Some(this_thread()))
}

/// Where the value of a predefined attribute is, if `key` is one.
pub(crate) fn attribute(mpi: &Engine, runtime: &Runtime, key: i32) -> Option<*mut i32> {
    let value = match key {
        TAG_UB => mpi.max_tag(),
        IO => ANY_SOURCE,
        HOST => PROC_NULL,
        WTIME_IS_GLOBAL => (runtime.job().hosts == 1).into(),
        APPNUM => runtime.job().program as i32,
        LASTUSEDCODE => mpi.error_codes.last_class(),
        UNIVERSE_SIZE => runtime.job().universe as i32,
        _ => return None,
    };
    let place = &mpi.environment.attributes[(key - TAG_UB) as usize];
    // Other threads may be reading it.
    if place.get() != value {
        place.set(value);
    }
    Some(place.as_ptr())
}

/// What is known of this process whether or not MPI is running. Without `words`, the command line
/// is the process's own.
pub(crate) fn launch_info(words: &[&[u8]]) -> Info {
    let words: Vec<Vec<u8>> = match words {
        [] => std::env::args_os().map(OsStringExt::into_vec).collect(),
        _ => words.iter().map(|word| word.to_vec()).collect(),
    };
    let info = Info::default();
    let set = |key: &str, value: &[u8]| {
        if (1..=MAX_INFO_VAL as usize).contains(&value.len()) {
            info.set(key.as_bytes(), value);
        }
    };
    if let Some((command, arguments)) = words.split_first() {
        set("command", command);
        set("argv", &arguments.join(&b' '));
    }
    set("arch", std::env::consts::ARCH.as_bytes());
    set("wdir", &std::env::current_dir().unwrap_or_default().into_os_string().into_vec());
    info
}

/// The contents of `MPI_INFO_ENV`.
pub(crate) fn job_info(mpi: &Engine) -> Info {
    let info = launch_info(&[]);
    let set = |key: &str, value: &[u8]| info.set(key.as_bytes(), value);
    if let Some(runtime) = mpi.runtime.get() {
        set("maxprocs", runtime.job().size.to_string().as_bytes());
        set("host", runtime.host_name().as_bytes());
        let level = THREAD_LEVELS.iter().find(|it| it.0 == mpi.environment.thread_level.get());
        if let Some((_, name)) = level.filter(|_| mpi.environment.has_started()) {
            set("thread_level", name.as_bytes());
        }
        set("mpi_initial_errhandler", InitialErrhandler::of_this_process().name().as_bytes());
    }
    info
}

pub fn get_version(_: &Engine) -> Result<(i32, i32)> {
    Ok((VERSION, SUBVERSION))
}

pub fn get_library_version(_: &Engine, text: Text) -> Result<usize> {
    text.write(concat!("Tutti ", env!("CARGO_PKG_VERSION")))
}

pub fn abi_get_version(_: &Engine) -> Result<(i32, i32)> {
    Ok((ABI_VERSION, ABI_SUBVERSION))
}

pub fn abi_get_info(mpi: &Engine) -> Result<Handle<Info>> {
    let info = Info::default();
    for (key, size) in [
        ("mpi_aint_size", size_of::<isize>()),
        ("mpi_count_size", size_of::<i64>()),
        ("mpi_offset_size", size_of::<i64>()),
    ] {
        info.set(key.as_bytes(), size.to_string().as_bytes());
    }
    Ok(mpi.infos.insert(info))
}

pub fn get_processor_name(mpi: &Engine, text: Text) -> Result<usize> {
    text.write(mpi.runtime()?.host_name())
}

pub fn alloc_mem(_: &Engine, size: i64, hints: Hints) -> Result<*mut u8> {
    let size = usize::try_from(size)
        .map_err(|_| fail!(ERR_ARG, "size is {size}; it cannot be negative"))?;
    let wanted = hints.and_then(|hints| hints.get(b"mpi_minimum_memory_alignment"));
    let wanted = wanted.and_then(|text| String::from_utf8(text).ok()?.parse::<usize>().ok());
    let alignment = wanted.filter(|wanted| wanted.is_power_of_two()).unwrap_or(0).max(ALIGNMENT);
    let mut memory = std::ptr::null_mut();
    // SAFETY: `memory` is a place for the result.
    match unsafe { libc::posix_memalign(&mut memory, alignment, size) } {
        0 => Ok(memory.cast()),
        _ => Err(fail!(ERR_NO_MEM, "size is {size}, and there is not that much memory")),
    }
}

/// # Safety
/// `memory` came from [`alloc_mem`], and is not used again.
pub unsafe fn free_mem(_: &Engine, memory: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { libc::free(memory.cast()) };
    Ok(())
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

#[inline]
pub fn wtime() -> f64 {
    seconds(clock_gettime(ClockId::Monotonic))
}

pub fn wtick() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}
