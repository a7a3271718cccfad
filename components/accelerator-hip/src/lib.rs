//! The memory of AMD's GPUs, through the HIP runtime that the program has loaded.

#![allow(non_upper_case_globals, reason = "HIP's constants are matched by their own names")]

mod params;
mod resets;
mod runtime;

use hip_sys::*;
use params::Params;
use resets::Resets;
use runtime::{Runtime, call};
use std::ptr::null_mut;
use tutti_abi::accelerator::{
    Accelerator, Context, Copy2D, Exported, IpcHandle, Residence, Stream,
};
use tutti_abi::tracing::info;
use tutti_abi::{Error, Host, MemoryKind};

tutti_abi::export! {
    accelerator "hip": Component, params Params,
    about "AMD's GPUs. Tested on a model of the runtime, and never on a GPU",
    priority "40",
    alias "rocm",
    memory_kind "rocm",
    follows_library "libamdhip64.so",
}

struct Component {
    hip: Hip,
    /// Its release's number for it.
    memory_type_device: i32,
    stream_flags: u32,
    resets: Resets,
}

impl Component {
    fn runtime(&self) -> Runtime<'_> {
        Runtime { hip: &self.hip, device: None }
    }

    fn within<T>(
        &self,
        context: Context,
        body: impl FnOnce(Runtime<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.runtime().on(context.device, body)
    }
}

fn queue(runtime: Runtime<'_>, stream: Stream, copy: Copy2D) -> Result<(), Error> {
    let (Copy2D { to, from, width, rows, to_pitch, from_pitch }, kind) = (copy, hipMemcpyDefault);
    if rows == 1 {
        return call!(runtime, hipMemcpyAsync(to, from, width, kind, stream.0));
    }
    // SAFETY: the accelerator's contract.
    match unsafe {
        (runtime.hip.hipMemcpy2DAsync)(to, to_pitch, from, from_pitch, width, rows, kind, stream.0)
    } {
        // It refuses rows of several allocations.
        hipErrorInvalidValue => {
            runtime.forget_failure();
            copy.each_row().try_for_each(|row| queue(runtime, stream, row))
        }
        status => runtime.check("hipMemcpy2DAsync", status),
    }
}

fn logged<T>(result: Result<T, Error>) -> Result<T, Error> {
    result.inspect_err(|why| info!("{why}, so messages go through the host's memory"))
}

impl Accelerator for Component {
    fn open(host: Host) -> Result<Self, Error> {
        let path = tutti_loader::loaded("libamdhip64.so")
            .ok_or("the process has not loaded libamdhip64")?;
        // SAFETY: a libamdhip64 has those functions.
        let (hip, mut version) = (unsafe { Hip::open(path) }?, 0);
        call!(Runtime { hip: &hip, device: None }, hipRuntimeGetVersion(&mut version))?;
        let memory_type_device =
            if version < ROCM_6 { OLD_MEMORY_TYPE_DEVICE } else { hipMemoryTypeDevice };
        let waits = Params::read(&host).waits_for_default_stream;
        let stream_flags = if waits { hipStreamDefault } else { hipStreamNonBlocking };
        Ok(Self { hip, memory_type_device, stream_flags, resets: Resets::default() })
    }

    fn locate(&self, address: *mut u8) -> Result<Option<Residence>, Error> {
        let mut found = PointerAttributes::default();
        // SAFETY: it stores one such struct.
        match unsafe { (self.hip.hipPointerGetAttributes)(&mut found, address) } {
            // ROCm 5 takes the host's memory for a mistake.
            hipErrorInvalidValue
            | hipErrorNotInitialized
            | hipErrorNoDevice
            | hipErrorInvalidDevice => {
                self.runtime().forget_failure();
                return Ok(None);
            }
            status => self.runtime().check("hipPointerGetAttributes", status)?,
        }
        let kind = match found.isManaged {
            1.. => MemoryKind::ROCM_MANAGED,
            _ if found.r#type == self.memory_type_device => MemoryKind::ROCM_DEVICE,
            _ => return Ok(None),
        };
        Ok(Some(Residence {
            kind,
            context: self.resets.context_of(self.runtime(), found.device.max(0))?,
        }))
    }

    unsafe fn create_stream(&self, context: Context, is_apart: bool) -> Result<Stream, Error> {
        let (mut stream, flags) =
            (0, if is_apart { hipStreamNonBlocking } else { self.stream_flags });
        self.within(context, |it| call!(it, hipStreamCreateWithFlags(&mut stream, flags)))?;
        Ok(Stream(stream))
    }

    unsafe fn copy(
        &self,
        context: Context,
        stream: Stream,
        copies: &[Copy2D],
        waits: bool,
    ) -> Result<(), Error> {
        self.within(context, |runtime| {
            copies.iter().try_for_each(|&copy| queue(runtime, stream, copy))?;
            if waits { call!(runtime, hipStreamSynchronize(stream.0)) } else { Ok(()) }
        })
    }

    unsafe fn allocate_pinned(&self, context: Context, len: usize) -> Result<*mut u8, Error> {
        let (mut address, flags) =
            (null_mut(), hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
        self.within(context, |it| call!(it, hipHostMalloc(&mut address, len, flags)))?;
        Ok(address)
    }

    unsafe fn free_pinned(&self, context: Context, address: *mut u8) -> Result<(), Error> {
        self.within(context, |it| call!(it, hipHostFree(address)))
    }

    fn allocate_as_program(&self, len: usize) -> Result<*mut u8, Error> {
        let mut address = null_mut();
        call!(self.runtime(), hipMalloc(&mut address, len)).map(|()| address)
    }

    unsafe fn export(&self, context: Context, len: usize) -> Result<Exported, Error> {
        let (mut address, mut handle) = (null_mut(), tutti_loader::Opaque([0; _]));
        logged(self.within(context, |it| {
            call!(it, hipMalloc(&mut address, len))?;
            call!(it, hipIpcGetMemHandle(&mut handle, address))
                .inspect_err(|_| _ = call!(it, hipFree(address)))
        }))?;
        Ok(Exported { address, handle: IpcHandle(handle.0) })
    }

    unsafe fn import(&self, context: Context, handle: IpcHandle) -> Result<*mut u8, Error> {
        let (mut address, handle) = (null_mut(), tutti_loader::Opaque(handle.0));
        logged(self.within(context, |it| {
            let mut open = |flags| call!(it, hipIpcOpenMemHandle(&mut address, handle, flags));
            open(hipIpcMemLazyEnablePeerAccess)
                .or_else(|why| open(OLD_LAZY_ENABLE_PEER_ACCESS).map_err(|_| why))
        }))?;
        Ok(address)
    }

    unsafe fn close_import(&self, context: Context, address: *mut u8) -> Result<(), Error> {
        self.within(context, |it| call!(it, hipIpcCloseMemHandle(address)))
    }

    unsafe fn context_of_stream(
        &self,
        type_name: &str,
        stream: Stream,
    ) -> Result<Option<Context>, Error> {
        if type_name != "hipStream_t" {
            return Ok(None);
        }
        let (runtime, mut device) = (self.runtime(), 0);
        match self.hip.hipStreamGetDevice {
            Some(entry) => {
                // SAFETY: the caller's promise.
                runtime.check("hipStreamGetDevice", unsafe { entry(stream.0, &mut device) })?
            }
            None => call!(runtime, hipGetDevice(&mut device))?,
        }
        self.resets.context_of(runtime, device).map(Some)
    }

    unsafe fn holds_default_stream(&self, context: Context, stream: Stream) -> Result<bool, Error> {
        let mut flags = 0;
        // Older releases take no null stream here.
        if stream.0 != 0 {
            self.within(context, |it| call!(it, hipStreamGetFlags(stream.0, &mut flags)))?;
        }
        Ok(flags & hipStreamNonBlocking == 0)
    }

    unsafe fn write_word(
        &self,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Result<(), Error> {
        self.within(context, |it| call!(it, hipStreamWriteValue32(stream.0, word, value, 0)))
    }

    unsafe fn await_word(
        &self,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Result<(), Error> {
        self.within(context, |it| {
            call!(it, hipStreamWaitValue32(stream.0, word, value, hipStreamWaitValueEq, u32::MAX))
        })
    }
}
