//! Calling the driver in one of the program's contexts, and wording its failures.

use cuda_sys::*;
use std::ffi::{CStr, c_char};
use tutti_abi::Error;
use tutti_abi::accelerator::Context;

/// The library, and the device that its errors are about.
#[derive(Clone, Copy)]
pub struct Driver<'a> {
    pub cuda: &'a Cuda,
    pub device: Option<u32>,
}

/// Makes a call, whose handles and pointers the caller vouches for. `optional` marks one that old
/// drivers lack.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {
        // SAFETY: the arguments are as the accelerator's contract says, or are local variables.
        $driver.check(stringify!($name), unsafe { ($driver.cuda.$name)($($argument),*) })
    };
    ($driver:expr, optional $name:ident($($argument:expr),*)) => {
        match $driver.cuda.$name {
            // SAFETY: as above.
            Some(entry) => $driver.check(stringify!($name), unsafe { entry($($argument),*) }),
            None => Err(concat!("the driver has no ", stringify!($name), "; install CUDA 12's or later").into()),
        }
    };
}
pub(crate) use call;

impl Driver<'_> {
    pub fn check(self, call: &str, status: Status) -> Result<(), Error> {
        if status == CUDA_SUCCESS {
            return Ok(());
        }
        let text = |describe: unsafe extern "C" fn(Status, *mut *const c_char) -> Status| {
            let mut text = std::ptr::null();
            // SAFETY: it gives a static string, or null for a status that it does not know.
            unsafe {
                describe(status, &mut text);
                text.as_ref()
                    .map_or("unknown".into(), |text| CStr::from_ptr(text).to_string_lossy())
            }
        };
        let (name, words) = (text(self.cuda.cuGetErrorName), text(self.cuda.cuGetErrorString));
        let place = self.device.map(|device| format!(" on device {device}")).unwrap_or_default();
        Err(format!("{call} failed{place}: {words} ({name}, {status})").into())
    }

    /// Runs `body` with `context` current, and then puts back what the thread had.
    pub fn within<T>(
        self,
        context: Context,
        body: impl FnOnce(Self) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let (driver, mut current) = (Self { device: Some(context.device), ..self }, 0);
        call!(driver, cuCtxGetCurrent(&mut current))?;
        if current == context.handle {
            return body(driver);
        }
        call!(driver, cuCtxPushCurrent_v2(context.handle))?;
        let result = body(driver);
        let popped = call!(driver, cuCtxPopCurrent_v2(&mut current));
        result.and_then(|value| popped.map(|()| value))
    }

    /// A primary context keeps its handle when the program resets it, but not its id.
    pub fn context(self, handle: Handle, device: u32) -> Result<Context, Error> {
        let mut generation = 0;
        if self.cuda.cuCtxGetId.is_some() {
            call!(self, optional cuCtxGetId(handle, &mut generation))?;
        }
        Ok(Context { handle, generation, device })
    }

    /// For memory of a pool or of `cuMemMap`, which belongs to none: the thread's, or else the device's
    /// primary one if the program has that.
    pub fn any_context_of(self, ordinal: u32) -> Result<Handle, Error> {
        let (mut handle, mut device, mut flags, mut is_active) = (0, -1, 0, 0);
        call!(self, cuCtxGetCurrent(&mut handle))?;
        if handle != 0
            && call!(self, cuCtxGetDevice(&mut device)).is_ok()
            && device == ordinal as i32
        {
            return Ok(handle);
        }
        call!(self, cuDeviceGet(&mut device, ordinal as i32))?;
        call!(self, cuDevicePrimaryCtxGetState(device, &mut flags, &mut is_active))?;
        if is_active == 0 {
            return Err(format!(
                "device {ordinal} has no context to copy in; make one current first"
            )
            .into());
        }
        call!(self, cuDevicePrimaryCtxRetain(&mut handle, device))?;
        call!(self, cuDevicePrimaryCtxRelease_v2(device)).map(|()| handle)
    }
}
