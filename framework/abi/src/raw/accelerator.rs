use super::{Answer, HostHandle, Instance, MemoryKind};
use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RSlice, RStr};

/// What a driver's calls on some memory need: one of the program's contexts, or just its device.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    /// Only the component gives it meaning.
    pub handle: usize,
    /// Tells apart the contexts that have had one handle. What Tutti had in an earlier one has gone with it.
    pub generation: u64,
    /// The driver's number for the device.
    pub device: u32,
}

/// Memory that only its driver should copy.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Residence {
    /// A device's, or managed.
    pub kind: MemoryKind,
    /// Whose it is.
    pub context: Context,
}

/// The driver's handle for a queue of work that runs in order.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stream(pub usize);

/// A copy of `rows` runs of `width` bytes. Either side is a device's memory or pinned.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Copy2D {
    /// Where the first row goes.
    pub to: *mut u8,
    /// Where it comes from.
    pub from: *const u8,
    /// Not zero.
    pub width: usize,
    /// Not zero.
    pub rows: usize,
    /// Bytes from each row of `to` to the next: at least `width`.
    pub to_pitch: usize,
    /// The same for `from`.
    pub from_pitch: usize,
}

impl Copy2D {
    /// One run.
    pub const fn run(to: *mut u8, from: *const u8, len: usize) -> Self {
        Self { to, from, width: len, rows: 1, to_pitch: len, from_pitch: len }
    }

    /// The same, as a copy for each row.
    pub fn each_row(self) -> impl Iterator<Item = Self> {
        let Self { to, from, width, rows, to_pitch, from_pitch } = self;
        let row = move |at| (to.wrapping_add(at * to_pitch), from.wrapping_add(at * from_pitch));
        (0..rows).map(row).map(move |(to, from)| Self::run(to, from, width))
    }
}

/// Names device memory to the other processes of a host.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IpcHandle(pub [u64; 8]);

/// Device memory that other processes can open.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Exported {
    pub address: *mut u8,
    pub handle: IpcHandle,
}

/// A GPU's driver. [`crate::accelerator::Accelerator`] states each entry's contract.
///
/// Unlike other instances, this one is called from several threads at once, and is never closed.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = AcceleratorRef)), missing_field(option))]
#[allow(missing_docs)]
pub struct AcceleratorTable {
    pub open: unsafe extern "C" fn(host: HostHandle) -> Answer<Instance>,
    pub locate: unsafe extern "C" fn(it: Instance, address: *mut u8) -> Answer<ROption<Residence>>,
    pub create_stream:
        unsafe extern "C" fn(it: Instance, context: Context, is_apart: bool) -> Answer<Stream>,
    pub copy: unsafe extern "C" fn(
        it: Instance,
        context: Context,
        stream: Stream,
        copies: RSlice<'_, Copy2D>,
        waits: bool,
    ) -> Answer<()>,
    pub allocate_pinned:
        unsafe extern "C" fn(it: Instance, context: Context, len: usize) -> Answer<*mut u8>,
    pub free_pinned:
        unsafe extern "C" fn(it: Instance, context: Context, address: *mut u8) -> Answer<()>,
    pub allocate_as_program: unsafe extern "C" fn(it: Instance, len: usize) -> Answer<*mut u8>,
    pub load_kernels: unsafe extern "C" fn(it: Instance, context: Context) -> Answer<Instance>,
    pub copy_in_kernel: unsafe extern "C" fn(
        it: Instance,
        context: Context,
        stream: Stream,
        kernels: Instance,
        copies: RSlice<'_, Copy2D>,
    ) -> Answer<()>,
    pub export:
        unsafe extern "C" fn(it: Instance, context: Context, len: usize) -> Answer<Exported>,
    pub import:
        unsafe extern "C" fn(it: Instance, context: Context, handle: IpcHandle) -> Answer<*mut u8>,
    pub close_import:
        unsafe extern "C" fn(it: Instance, context: Context, address: *mut u8) -> Answer<()>,
    pub context_of_stream: unsafe extern "C" fn(
        it: Instance,
        type_name: RStr<'_>,
        stream: Stream,
    ) -> Answer<ROption<Context>>,
    pub holds_default_stream:
        unsafe extern "C" fn(it: Instance, context: Context, stream: Stream) -> Answer<bool>,
    pub write_word: unsafe extern "C" fn(
        it: Instance,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Answer<()>,
    #[sabi(last_prefix_field)]
    pub await_word: unsafe extern "C" fn(
        it: Instance,
        context: Context,
        stream: Stream,
        word: *mut u32,
        value: u32,
    ) -> Answer<()>,
}

super::root_of_framework!(AcceleratorRef, "accelerator");
