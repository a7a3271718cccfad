//! A strict software model of two GPUs, behind the models of CUDA's and HIP's libraries.
//!
//! It does the least that the drivers' manuals promise. The CPU cannot touch device memory, an address
//! is used again as soon as it is free, and queued work runs only when something waits for it. What a real
//! driver would leave undefined ends the process. It says nothing about speed.

mod context;
mod control;
mod copy;
mod event;
mod ipc;
mod memory;
mod ptx;
mod stream;

pub use context::{DEVICES, current, pop, push, set_current};
pub use copy::{Copy, PITCH_ALIGNMENT};
pub use memory::{Allocation, CAPACITY, Kind};
pub use ptx::Launch;
pub use stream::Op;

use std::collections::BTreeMap;
use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::time::Duration;

/// The two drivers give these the same numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Error {
    InvalidValue = 1,
    OutOfMemory = 2,
    NotInitialized = 3,
    InvalidDevice = 101,
    InvalidContext = 201,
    AlreadyMapped = 208,
    InvalidPtx = 218,
    InvalidHandle = 400,
    NotFound = 500,
    NotReady = 600,
    AlreadyRegistered = 712,
    NotRegistered = 713,
    NotPermitted = 800,
    NotSupported = 801,
    /// The call has to wait for a stream, and is made again.
    Blocked = -1,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Each status's number, CUDA's name, HIP's name if it has one, and words.
#[rustfmt::skip]
pub const STATUSES: [(i32, &CStr, &CStr, &CStr); 16] = [
    (0, c"CUDA_SUCCESS", c"hipSuccess", c"no error"),
    (1, c"CUDA_ERROR_INVALID_VALUE", c"hipErrorInvalidValue", c"invalid argument"),
    (2, c"CUDA_ERROR_OUT_OF_MEMORY", c"hipErrorOutOfMemory", c"out of memory"),
    (3, c"CUDA_ERROR_NOT_INITIALIZED", c"hipErrorNotInitialized", c"the driver has not been started"),
    (101, c"CUDA_ERROR_INVALID_DEVICE", c"hipErrorInvalidDevice", c"no such device"),
    (201, c"CUDA_ERROR_INVALID_CONTEXT", c"hipErrorInvalidContext", c"no valid context"),
    (208, c"CUDA_ERROR_ALREADY_MAPPED", c"hipErrorAlreadyMapped", c"it is mapped already"),
    (218, c"CUDA_ERROR_INVALID_PTX", c"hipErrorInvalidKernelFile", c"the kernel does not compile"),
    (400, c"CUDA_ERROR_INVALID_HANDLE", c"hipErrorInvalidHandle", c"invalid handle"),
    (500, c"CUDA_ERROR_NOT_FOUND", c"hipErrorNotFound", c"no such symbol"),
    (600, c"CUDA_ERROR_NOT_READY", c"hipErrorNotReady", c"the work has not ended"),
    (700, c"CUDA_ERROR_ILLEGAL_ADDRESS", c"hipErrorIllegalAddress", c"illegal memory access"),
    (712, c"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", c"hipErrorHostMemoryAlreadyRegistered", c"it is pinned already"),
    (713, c"CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", c"hipErrorHostMemoryNotRegistered", c"it is not pinned"),
    (800, c"CUDA_ERROR_NOT_PERMITTED", c"", c"not permitted here"),
    (801, c"CUDA_ERROR_NOT_SUPPORTED", c"hipErrorNotSupported", c"the model does not support it"),
];

/// All that the driver knows.
#[derive(Default)]
pub struct Gpu {
    pub is_started: bool,
    /// See [`PITCH_ALIGNMENT`].
    pub takes_any_pitch: bool,
    /// Handles, ids and the order of work all come from this count.
    numbers: usize,
    contexts: context::Contexts,
    memory: memory::Memory,
    streams: BTreeMap<usize, stream::Stream>,
    /// The stream and the number at which each was recorded.
    events: BTreeMap<usize, (usize, usize)>,
    /// Each with its context, by handle.
    modules: BTreeMap<usize, (usize, Vec<ptx::Kernel>)>,
    control: control::Control,
}

// SAFETY: its pointers are to the process's memory, and are followed only under the lock.
unsafe impl Send for Gpu {}

fn gpu() -> MutexGuard<'static, Gpu> {
    static GPU: LazyLock<Mutex<Gpu>> = LazyLock::new(Mutex::default);
    GPU.lock().expect("a panic ends the process")
}

const PAUSE: Duration = Duration::from_micros(20);

/// Ends the process for what the manuals leave undefined.
fn undefined(what: &str) -> ! {
    eprintln!("GPU model: {what}");
    std::process::abort()
}

/// The body of each of a library's functions. Returns its status.
pub fn call(name: &'static str, mut body: impl FnMut(&mut Gpu) -> Result<()>) -> i32 {
    if stream::is_in_host_function() {
        return Error::NotPermitted as i32;
    }
    if let Some(status) = gpu().control.note_call(name) {
        return status;
    }
    loop {
        let result = body(&mut gpu());
        match result {
            Err(Error::Blocked) => std::thread::sleep(PAUSE),
            result => return result.map_or_else(|error| error as i32, |()| 0),
        }
    }
}

/// Stores a call's result.
///
/// # Safety
/// `place` is null or can be written.
pub unsafe fn put<T>(place: *mut T, value: T) -> Result<()> {
    // SAFETY: the caller's promise.
    (!place.is_null()).then(|| unsafe { place.write_unaligned(value) }).ok_or(Error::InvalidValue)
}

/// # Safety
/// It is a string that lasts throughout `'a`.
pub unsafe fn text<'a>(text: *const c_char) -> &'a str {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default()
}

impl Gpu {
    /// Like a pointer, so that no small number is a handle.
    fn next_number(&mut self) -> usize {
        self.numbers += 16;
        self.numbers + 0x1000
    }
}

/// Declares a library's functions, which `$call` makes as [`call`] does.
#[macro_export]
macro_rules! entries {
    ($call:path; $($name:ident($($argument:ident: $kind:ty),*) = |$gpu:tt| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(non_snake_case, unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> i32 {
            // SAFETY: the pointers are as the driver's manual asks.
            $call(stringify!($name), |$gpu| unsafe { $body })
        }
    )*};
}
