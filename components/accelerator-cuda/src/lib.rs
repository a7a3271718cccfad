//! The memory of NVIDIA's GPUs, through the driver that the program has loaded.

mod driver;
mod kernels;
mod params;

use cuda_sys::*;
use driver::{Driver, call};
use kernels::Kernels;
use params::Params;
use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};
use tutti_abi::accelerator::*;
use tutti_abi::raw::Instance;
use tutti_abi::tracing::info;
use tutti_abi::{Error, Host, MemoryKind};

tutti_abi::export! {
    accelerator "cuda": Component, params Params,
    about "NVIDIA's GPUs. Tested on an H100, and on a model of the driver",
    priority "50",
    follows_library "libcuda.so.1",
}

/// With any of these, the driver has not allocated anything.
const NOT_RUNNING: [Status; 4] = [
    CUDA_ERROR_NOT_INITIALIZED,
    CUDA_ERROR_DEINITIALIZED,
    CUDA_ERROR_STUB_LIBRARY,
    CUDA_ERROR_NO_DEVICE,
];

struct Component {
    cuda: Cuda,
    stream_flags: u32,
}

impl Component {
    fn driver(&self) -> Driver<'_> {
        Driver { cuda: &self.cuda, device: None }
    }

    fn within<T>(
        &self,
        context: Context,
        body: impl FnOnce(Driver<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.driver().within(context, body)
    }
}

fn queue(driver: Driver<'_>, stream: Stream, copy: Copy2D) -> Result<(), Error> {
    let (to, from) = (copy.to.expose_provenance(), copy.from.expose_provenance());
    if copy.rows == 1 {
        return call!(driver, cuMemcpyAsync(to, from, copy.width, stream.0));
    }
    let described = Memcpy2D {
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcDevice: from,
        srcPitch: copy.from_pitch,
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstDevice: to,
        dstPitch: copy.to_pitch,
        WidthInBytes: copy.width,
        Height: copy.rows,
        ..Memcpy2D::default()
    };
    // SAFETY: the accelerator's contract.
    match unsafe { (driver.cuda.cuMemcpy2DAsync_v2)(&described, stream.0) } {
        // It refuses some pitches, and rows of several allocations.
        CUDA_ERROR_INVALID_VALUE => copy.each_row().try_for_each(|row| queue(driver, stream, row)),
        status => driver.check("cuMemcpy2DAsync_v2", status),
    }
}

fn logged<T>(consequence: &str, result: Result<T, Error>) -> Result<T, Error> {
    result.inspect_err(|why| info!("{why}, so {consequence}"))
}

const THROUGH_HOST: &str = "messages go through the host's memory";

impl Accelerator for Component {
    fn open(host: Host) -> Result<Self, Error> {
        let path =
            tutti_loader::loaded("libcuda.so.1").ok_or("the process has not loaded libcuda")?;
        let waits = Params::read(&host).waits_for_default_stream;
        let stream_flags = if waits { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        // SAFETY: a libcuda has those functions.
        Ok(Self { cuda: unsafe { Cuda::open(path) }?, stream_flags })
    }

    fn locate(&self, address: *mut u8) -> Result<Option<Residence>, Error> {
        let (mut handle, mut memory_type, mut is_managed, mut device) =
            (0_usize, 0_u32, 0_u32, 0_u32);
        let names = [
            CU_POINTER_ATTRIBUTE_CONTEXT,
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let answers: [*mut c_void; 4] = [
            (&raw mut handle).cast(),
            (&raw mut memory_type).cast(),
            (&raw mut is_managed).cast(),
            (&raw mut device).cast(),
        ];
        // SAFETY: each answer has the type of its attribute.
        let status = unsafe {
            (self.cuda.cuPointerGetAttributes)(4, names.as_ptr(), answers.as_ptr(), address.addr())
        };
        if !NOT_RUNNING.contains(&status) {
            self.driver().check("cuPointerGetAttributes", status)?;
        }
        let kind = match (is_managed, memory_type) {
            (1.., _) => MemoryKind::CUDA_MANAGED,
            (_, CU_MEMORYTYPE_DEVICE) => MemoryKind::CUDA_DEVICE,
            _ => return Ok(None),
        };
        let driver = Driver { device: Some(device), ..self.driver() };
        let handle = if handle == 0 { driver.any_context_of(device)? } else { handle };
        Ok(Some(Residence { kind, context: driver.context(handle, device)? }))
    }

    unsafe fn create_stream(&self, context: Context, is_apart: bool) -> Result<Stream, Error> {
        let (mut stream, flags) =
            (0, if is_apart { CU_STREAM_NON_BLOCKING } else { self.stream_flags });
        self.within(context, |it| call!(it, cuStreamCreate(&mut stream, flags)))?;
        Ok(Stream(stream))
    }

    unsafe fn copy(
        &self,
        context: Context,
        stream: Stream,
        copies: &[Copy2D],
        waits: bool,
    ) -> Result<(), Error> {
        self.within(context, |driver| {
            copies.iter().try_for_each(|&copy| queue(driver, stream, copy))?;
            if waits { call!(driver, cuStreamSynchronize(stream.0)) } else { Ok(()) }
        })
    }

    unsafe fn allocate_pinned(&self, context: Context, len: usize) -> Result<*mut u8, Error> {
        let (mut address, flags) =
            (null_mut(), CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
        self.within(context, |it| call!(it, cuMemHostAlloc(&mut address, len, flags)))?;
        Ok(address)
    }

    unsafe fn free_pinned(&self, context: Context, address: *mut u8) -> Result<(), Error> {
        self.within(context, |it| call!(it, cuMemFreeHost(address)))
    }

    fn allocate_as_program(&self, len: usize) -> Result<*mut u8, Error> {
        let (driver, mut device, mut handle, mut address) = (self.driver(), 0, 0, 0);
        call!(driver, cuInit(0))?;
        call!(driver, cuDeviceGet(&mut device, 0))?;
        call!(driver, cuDevicePrimaryCtxRetain(&mut handle, device))?;
        let context = Context { handle, ..Context::default() };
        self.within(context, |it| call!(it, cuMemAlloc_v2(&mut address, len)))?;
        Ok(with_exposed_provenance_mut(address))
    }

    unsafe fn load_kernels(&self, context: Context) -> Result<Instance, Error> {
        logged("scattered data takes more copies", self.within(context, Kernels::load))
            .map(Instance::new)
    }

    unsafe fn copy_in_kernel(
        &self,
        context: Context,
        stream: Stream,
        kernels: Instance,
        copies: &[Copy2D],
    ) -> Result<(), Error> {
        // SAFETY: the caller's promise.
        self.within(context, |it| unsafe { kernels.get::<Kernels>().launch(it, stream, copies) })
    }

    unsafe fn export(&self, context: Context, len: usize) -> Result<Exported, Error> {
        let (mut address, mut handle) = (0, tutti_loader::Opaque([0; _]));
        let export = |it: Driver<'_>| {
            call!(it, cuMemAlloc_v2(&mut address, len))?;
            call!(it, cuIpcGetMemHandle(&mut handle, address))
                .inspect_err(|_| _ = call!(it, cuMemFree_v2(address)))
        };
        logged(THROUGH_HOST, self.within(context, export))?;
        Ok(Exported { address: with_exposed_provenance_mut(address), handle: IpcHandle(handle.0) })
    }

    unsafe fn import(&self, context: Context, handle: IpcHandle) -> Result<*mut u8, Error> {
        let (mut address, handle) = (0, tutti_loader::Opaque(handle.0));
        let flags = CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS;
        let open = |it: Driver<'_>| call!(it, cuIpcOpenMemHandle_v2(&mut address, handle, flags));
        logged(THROUGH_HOST, self.within(context, open))?;
        Ok(with_exposed_provenance_mut(address))
    }

    unsafe fn close_import(&self, context: Context, address: *mut u8) -> Result<(), Error> {
        self.within(context, |it| call!(it, cuIpcCloseMemHandle(address.addr())))
    }

    unsafe fn context_of_stream(
        &self,
        type_name: &str,
        stream: Stream,
    ) -> Result<Option<Context>, Error> {
        if !["cudaStream_t", "CUstream"].contains(&type_name) {
            return Ok(None);
        }
        let (driver, mut handle, mut device) = (self.driver(), 0, 0);
        call!(driver, cuStreamGetCtx(stream.0, &mut handle))?;
        self.within(Context { handle, ..Context::default() }, |it| {
            call!(it, cuCtxGetDevice(&mut device))
        })?;
        driver.context(handle, device as u32).map(Some)
    }

    unsafe fn holds_default_stream(&self, context: Context, stream: Stream) -> Result<bool, Error> {
        let mut flags = 0;
        self.within(context, |it| call!(it, cuStreamGetFlags(stream.0, &mut flags)))?;
        Ok(flags & CU_STREAM_NON_BLOCKING == 0)
    }

    unsafe fn write_word(
        &self,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Result<(), Error> {
        let word = word.expose_provenance();
        self.within(
            context,
            |it| call!(it, optional cuStreamWriteValue32_v2(stream.0, word, value, 0)),
        )
    }

    unsafe fn await_word(
        &self,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Result<(), Error> {
        let (word, flags) = (word.expose_provenance(), CU_STREAM_WAIT_VALUE_EQ);
        self.within(
            context,
            |it| call!(it, optional cuStreamWaitValue32_v2(stream.0, word, value, flags)),
        )
    }
}
