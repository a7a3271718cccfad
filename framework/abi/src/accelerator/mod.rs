//! Accelerators: components that reach a GPU's memory through its driver.

mod table;

pub use crate::raw::AcceleratorRef as Root;
pub use crate::raw::{Context, Copy2D, Exported, IpcHandle, Residence, Stream};
pub use table::{Driver, table};

use crate::raw::Instance;
use crate::{Error, Host};

/// A driver's calls, as Tutti needs them. Tutti plans the copies and owns the buffers.
///
/// The component is opened once the process has loaded the library that `follows_library` names in
/// [`crate::export!`], and is never closed. Any thread may call it, and several at once. A call makes no
/// context, and leaves the thread's own as it was. An error names the driver's call, the device and the
/// driver's words.
///
/// # Safety
/// For each `unsafe` method: contexts, streams, kernels and pinned memory came from this component,
/// and all memory stays valid until the work on it has been waited for.
#[allow(clippy::missing_safety_doc)]
pub trait Accelerator: Sync + Sized + 'static {
    /// Of the host's services, only parameters, logging and `fatal` may be used.
    fn open(host: Host) -> Result<Self, Error>;

    /// `None` for the host's memory, pinned or not. It is asked about every buffer of the program's, so
    /// it should make one query, and not start the driver.
    fn locate(&self, address: *mut u8) -> Result<Option<Residence>, Error>;

    /// A stream that lasts as long as the context.
    ///
    /// One that `is_apart` never waits for the program's default stream.
    unsafe fn create_stream(&self, context: Context, is_apart: bool) -> Result<Stream, Error>;

    /// Queues `copies`, which may be none. If it `waits`, it returns once the stream is idle.
    unsafe fn copy(
        &self,
        context: Context,
        stream: Stream,
        copies: &[Copy2D],
        waits: bool,
    ) -> Result<(), Error>;

    /// Host memory that the device reaches at the same address.
    unsafe fn allocate_pinned(&self, context: Context, len: usize) -> Result<*mut u8, Error>;

    /// It may wait for all streams.
    unsafe fn free_pinned(&self, context: Context, address: *mut u8) -> Result<(), Error>;

    /// Only for `tutti component check`: starts the driver and allocates device memory, as a program would.
    fn allocate_as_program(&self, len: usize) -> Result<*mut u8, Error>;

    /// Prepares [`Self::copy_in_kernel`]. Without kernels, scattered data takes more calls of `copy`.
    unsafe fn load_kernels(&self, _context: Context) -> Result<Instance, Error> {
        Err("it has no kernels".into())
    }

    /// Queues all `copies` in one call. Their list is itself pinned, and stays so until they have ended.
    unsafe fn copy_in_kernel(
        &self,
        _context: Context,
        _stream: Stream,
        _kernels: Instance,
        _copies: &[Copy2D],
    ) -> Result<(), Error> {
        Err("it has no kernels".into())
    }

    /// Allocates device memory that lasts as long as the context, for other processes to
    /// [`import`](Self::import). After an error from either, messages go through the host's memory.
    unsafe fn export(&self, _context: Context, _len: usize) -> Result<Exported, Error> {
        Err("it shares no memory between processes".into())
    }

    /// Maps what another process has exported. The handle may be another component's.
    unsafe fn import(&self, _context: Context, _handle: IpcHandle) -> Result<*mut u8, Error> {
        Err("it shares no memory between processes".into())
    }

    /// Undoes [`Self::import`].
    unsafe fn close_import(&self, _context: Context, _address: *mut u8) -> Result<(), Error> {
        Ok(())
    }

    /// For `MPIX_Stream_create`: the context of one of the program's streams, or `None` unless
    /// `type_name`, such as `cudaStream_t`, is one of this driver's.
    unsafe fn context_of_stream(
        &self,
        _type_name: &str,
        _stream: Stream,
    ) -> Result<Option<Context>, Error> {
        Ok(None)
    }

    /// Whether the default stream may have to wait for one of the program's streams, or is that one.
    unsafe fn holds_default_stream(
        &self,
        _context: Context,
        _stream: Stream,
    ) -> Result<bool, Error> {
        Ok(false)
    }

    /// Queues a store to a pinned word.
    unsafe fn write_word(
        &self,
        _context: Context,
        _stream: Stream,
        _word: *mut u32,
        _value: u32,
    ) -> Result<(), Error> {
        Err("its streams cannot signal".into())
    }

    /// Holds the stream's later work back until a pinned word has that value.
    unsafe fn await_word(
        &self,
        _context: Context,
        _stream: Stream,
        _word: *mut u32,
        _value: u32,
    ) -> Result<(), Error> {
        Err("its streams cannot wait".into())
    }
}
