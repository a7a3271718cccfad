//! Calling HIP on one device, and wording its failures.

use hip_sys::*;
use std::ffi::{CStr, c_char};
use tutti_abi::Error;

/// The library, and the device that its errors are about.
#[derive(Clone, Copy)]
pub struct Runtime<'a> {
    pub hip: &'a Hip,
    pub device: Option<u32>,
}

/// Makes a call, whose handles and pointers the caller vouches for.
macro_rules! call {
    ($runtime:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: the arguments are as the accelerator's contract says, or are local variables.
        $runtime.check(stringify!($name), unsafe { ($runtime.hip.$name)($($argument),*) })
    };
}
pub(crate) use call;

impl Runtime<'_> {
    /// Keeps a failure from the program's next `hipGetLastError`.
    pub fn forget_failure(self) {
        // SAFETY: it takes nothing.
        unsafe { (self.hip.hipGetLastError)() };
    }

    pub fn check(self, call: &str, status: Status) -> Result<(), Error> {
        if status == hipSuccess {
            return Ok(());
        }
        self.forget_failure();
        let text = |describe: unsafe extern "C" fn(Status) -> *const c_char| {
            // SAFETY: it gives a static string for any status.
            unsafe { CStr::from_ptr(describe(status)) }.to_string_lossy()
        };
        let (name, words) = (text(self.hip.hipGetErrorName), text(self.hip.hipGetErrorString));
        let place = self.device.map(|device| format!(" on device {device}")).unwrap_or_default();
        Err(format!("{call} failed{place}: {words} ({name}, {status})").into())
    }

    /// Runs `body` with `device` current, and then puts back what the thread had.
    pub fn on<T>(
        self,
        device: u32,
        body: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (runtime, mut current) = (Self { device: Some(device), ..self }, 0);
        call!(runtime, hipGetDevice(&mut current))?;
        if current == device as i32 {
            return body(runtime);
        }
        call!(runtime, hipSetDevice(device as i32))?;
        let result = body(runtime);
        let restored = call!(runtime, hipSetDevice(current));
        result.and_then(|value| restored.map(|()| value))
    }
}
