use abi_stable::StableAbi;

/// A stretch of a message in the program's memory.
///
/// Without a layout it is the `len` bytes at `base`. With one, `base` is the address that the
/// program gave, and the stretch is bytes `offset..offset + len` of the packed stream.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Buffer {
    /// Where the data is.
    pub base: *mut u8,
    /// Packed bytes.
    pub len: usize,
    /// Null if the bytes are contiguous, and the CPU can reach them.
    pub layout: *const Layout,
    /// Packed bytes that come before this stretch. Zero without a layout.
    pub offset: usize,
    /// [`Self::memory_kind`] and [`Self::device`]. Zero is ordinary memory.
    pub memory: usize,
}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self::contiguous(std::ptr::null_mut(), 0);

    /// `len` contiguous bytes.
    #[inline(always)]
    pub const fn contiguous(base: *mut u8, len: usize) -> Self {
        Self { base, len, layout: std::ptr::null(), offset: 0, memory: 0 }
    }

    /// The first `len` packed bytes of as many elements of `layout` as that takes.
    #[inline(always)]
    pub const fn scattered(base: *mut u8, len: usize, layout: *const Layout) -> Self {
        Self { base, len, layout, offset: 0, memory: 0 }
    }

    /// Packed bytes `offset..offset + len`, in the same kind of memory. Bounds are not checked.
    #[inline(always)]
    pub const fn part(self, offset: usize, len: usize) -> Self {
        match self.layout.is_null() {
            true => Self { base: self.base.wrapping_add(offset), len, ..self },
            false => Self { offset: self.offset + offset, len, ..self },
        }
    }

    /// The same addresses, in memory of another kind.
    ///
    /// # Panics
    /// If the CPU cannot reach that kind, and the buffer has no layout to do so.
    pub const fn in_memory(self, kind: MemoryKind, device: u32) -> Self {
        assert!(kind.is_cpu_accessible() || !self.layout.is_null(), "device memory needs a layout");
        Self { memory: (device as usize) << 32 | kind.0 as usize, ..self }
    }

    /// What kind of memory the data is in.
    #[inline(always)]
    pub const fn memory_kind(&self) -> MemoryKind {
        MemoryKind(self.memory as u32)
    }

    /// The driver's number for the device that owns the memory. Zero if none does.
    #[inline(always)]
    pub const fn device(&self) -> u32 {
        (self.memory >> 32) as u32
    }
}

/// A kind of memory.
///
/// A buffer that the CPU cannot reach always has a [`Layout`], whose `pack` and `unpack` copy from
/// and to it. So code that knows nothing of kinds never follows such an address.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryKind(pub u32);

impl MemoryKind {
    /// Ordinary memory, which every component accepts.
    pub const SYSTEM: Self = Self(0);
    /// Host memory that CUDA has pinned.
    pub const CUDA_HOST: Self = Self(1);
    /// Memory that CUDA moves between host and device.
    pub const CUDA_MANAGED: Self = Self(2);
    /// The memory of a CUDA device.
    pub const CUDA_DEVICE: Self = Self(3);
    /// Host memory that ROCm has pinned.
    pub const ROCM_HOST: Self = Self(4);
    /// Memory that ROCm moves between host and device.
    pub const ROCM_MANAGED: Self = Self(5);
    /// The memory of a ROCm device.
    pub const ROCM_DEVICE: Self = Self(6);
    /// The memory of any other maker's device.
    pub const OTHER_DEVICE: Self = Self(7);

    /// Every kind's name in a manifest, by number.
    pub const NAMES: &[&str] = &[
        "system",
        "cuda:host",
        "cuda:managed",
        "cuda:device",
        "rocm:host",
        "rocm:managed",
        "rocm:device",
        "other:device",
    ];

    /// Whether the CPU can read and write it. False for a kind that is newer than this interface.
    pub const fn is_cpu_accessible(self) -> bool {
        matches!(
            self,
            Self::SYSTEM
                | Self::CUDA_HOST
                | Self::CUDA_MANAGED
                | Self::ROCM_HOST
                | Self::ROCM_MANAGED
        )
    }
}

/// How a datatype's bytes lie in memory, element after element.
///
/// Offsets count packed bytes. They may fall anywhere and come in any order.
#[repr(C)]
#[derive(StableAbi, Debug)]
pub struct Layout {
    /// Gathers `len` packed bytes, starting at `offset`, from the elements at `base` into `to`.
    pub pack: unsafe extern "C" fn(
        layout: *const Layout,
        base: *const u8,
        offset: usize,
        to: *mut u8,
        len: usize,
    ),
    /// The reverse of `pack`.
    pub unpack: unsafe extern "C" fn(
        layout: *const Layout,
        base: *mut u8,
        offset: usize,
        from: *const u8,
        len: usize,
    ),
    /// [`Self::geometry`], [`Self::on_device`], and then zeros.
    pub reserved: [usize; 4],
}

impl Layout {
    /// Sets [`Self::geometry`].
    pub fn with_geometry(mut self, geometry: &'static Geometry) -> Self {
        self.reserved[0] = std::ptr::from_ref(geometry).expose_provenance();
        self
    }

    /// Null if the layout can only pack and unpack.
    pub fn geometry(&self) -> *const Geometry {
        std::ptr::with_exposed_provenance(self.reserved[0])
    }

    /// Sets [`Self::on_device`].
    pub fn with_on_device(mut self, entries: &'static OnDevice) -> Self {
        self.reserved[1] = std::ptr::from_ref(entries).expose_provenance();
        self
    }

    /// Null unless the bytes are a device's.
    pub fn on_device(&self) -> *const OnDevice {
        std::ptr::with_exposed_provenance(self.reserved[1])
    }
}

/// Ways to move a device's bytes that spare the host's memory. [`crate::Source`] and [`crate::Target`]
/// describe each, under the same name.
#[repr(C)]
#[derive(StableAbi, Debug)]
#[allow(missing_docs)]
pub struct OnDevice {
    /// Null for `None`.
    pub device_address: unsafe extern "C" fn(buffer: *const Buffer, may_write: bool) -> *mut u8,
    /// A loan of no bytes for `None`.
    pub lend: unsafe extern "C" fn(buffer: *const Buffer) -> Loan,
    pub reclaim: unsafe extern "C" fn(buffer: *const Buffer, loan: Loan),
    pub take: unsafe extern "C" fn(buffer: *const Buffer, loan: Loan) -> bool,
    /// Zero.
    pub reserved: [usize; 4],
}

/// Packed bytes in device memory that Tutti owns, which any process of the host can be told of.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loan {
    /// In bytes.
    pub len: u64,
    /// Where they are, in words that only Tutti understands.
    pub place: [u64; 11],
}

/// Where a [`Layout`]'s bytes are, for those who move them without packing. No entry reads them.
#[repr(C)]
#[derive(StableAbi, Debug)]
pub struct Geometry {
    /// Writes to `out` the first runs, at most `most`, of `len` packed bytes from `offset` on of the
    /// elements at `base`, and returns how many. None is empty, and none begins where the one before
    /// it ends.
    pub runs: unsafe extern "C" fn(
        layout: *const Layout,
        base: *mut u8,
        offset: usize,
        len: usize,
        out: *mut Run,
        most: usize,
    ) -> usize,
    /// Describes the elements at `base` in `out`, or returns false if they have no such description.
    pub strides:
        unsafe extern "C" fn(layout: *const Layout, base: *mut u8, out: *mut Strides) -> bool,
    /// Zero.
    pub reserved: [usize; 4],
}

/// Contiguous bytes.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The first byte.
    pub address: *mut u8,
    /// In bytes.
    pub len: usize,
}

impl Run {
    /// No bytes.
    pub const EMPTY: Self = Self { address: std::ptr::null_mut(), len: 0 };
}

/// One loop of [`Strides`].
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stride {
    /// Repetitions.
    pub count: usize,
    /// Bytes from each to the next.
    pub step: isize,
}

/// Elements that consist of one run, repeated by nested loops.
#[repr(C)]
#[derive(StableAbi, Clone, Copy, Debug)]
pub struct Strides {
    /// The first run of the first element.
    pub first: Run,
    /// Bytes from each element to the next.
    pub extent: isize,
    /// How many of `loops` there are within an element.
    pub depth: usize,
    /// Innermost first.
    pub loops: [Stride; 6],
}

impl Strides {
    /// Elements of one run each, with no gap between them.
    pub const fn contiguous(first: Run) -> Self {
        let loops = [Stride { count: 0, step: 0 }; 6];
        Self { first, extent: first.len as isize, depth: 0, loops }
    }
}

/// A reduction over packed elements.
#[repr(C)]
#[derive(StableAbi, Debug)]
pub struct Reduction {
    /// Sets `out[i] = left[i] op right[i]` over `len` bytes, a whole number of elements. `left`
    /// stands for the lower ranks. `out` is either operand exactly, or overlaps neither. No
    /// alignment is needed.
    pub combine: unsafe extern "C" fn(
        reduction: *const Reduction,
        left: *const u8,
        right: *const u8,
        out: *mut u8,
        len: usize,
    ),
    /// Packed bytes in one element. Never zero.
    pub element_bytes: usize,
    /// Whether operands may be swapped.
    pub commutative: bool,
    /// Whether `combine` runs the program's own code, which belongs on the program's threads.
    pub user_defined: bool,
    /// [`Self::operation`] and [`Self::element_type`].
    pub reserved: [usize; 2],
}

impl Reduction {
    /// Says what `combine` computes.
    pub const fn described(self, operation: Operation, element_type: ElementType) -> Self {
        Self { reserved: [operation.0 as usize, element_type.0 as usize], ..self }
    }

    /// What `combine` does. It is the same on all ranks.
    pub const fn operation(&self) -> Operation {
        Operation(self.reserved[0] as u32)
    }

    /// What `combine` takes the elements for. It is the same on all ranks.
    pub const fn element_type(&self) -> ElementType {
        ElementType(self.reserved[1] as u32)
    }
}

/// The operation of a [`Reduction`]. Treat a number that you do not know as [`Self::OTHER`].
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation(pub u32);

impl Operation {
    /// Only [`Reduction::combine`] can apply it, as with an operation of the program's own.
    pub const OTHER: Self = Self(0);
    /// Integers wrap.
    pub const SUM: Self = Self(1);
    /// Integers wrap.
    pub const PROD: Self = Self(2);
    /// The lesser.
    pub const MIN: Self = Self(3);
    /// The greater.
    pub const MAX: Self = Self(4);
    /// Bitwise and.
    pub const BAND: Self = Self(5);
    /// Bitwise or.
    pub const BOR: Self = Self(6);
    /// Bitwise exclusive or.
    pub const BXOR: Self = Self(7);
    /// One if neither is zero, or else zero.
    pub const LAND: Self = Self(8);
    /// One if either is not zero, or else zero.
    pub const LOR: Self = Self(9);
    /// One if just one is zero, or else zero.
    pub const LXOR: Self = Self(10);
    /// The pair with the lesser value or, if the values are equal, the lesser index.
    pub const MINLOC: Self = Self(11);
    /// The pair with the greater value or, if the values are equal, the lesser index.
    pub const MAXLOC: Self = Self(12);
}

/// The type of a [`Reduction`]'s elements. Treat a number that you do not know as [`Self::OTHER`].
///
/// Bytes and truth values count as unsigned integers. A pair is packed: a value, and then an index.
#[repr(transparent)]
#[derive(StableAbi, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ElementType(pub u32);

#[allow(missing_docs)]
impl ElementType {
    /// Only [`Reduction::combine`] knows it.
    pub const OTHER: Self = Self(0);
    pub const INT8: Self = Self(1);
    pub const INT16: Self = Self(2);
    pub const INT32: Self = Self(3);
    pub const INT64: Self = Self(4);
    pub const INT128: Self = Self(5);
    pub const UINT8: Self = Self(6);
    pub const UINT16: Self = Self(7);
    pub const UINT32: Self = Self(8);
    pub const UINT64: Self = Self(9);
    pub const UINT128: Self = Self(10);
    pub const FLOAT16: Self = Self(11);
    pub const FLOAT32: Self = Self(12);
    pub const FLOAT64: Self = Self(13);
    pub const FLOAT128: Self = Self(14);
    pub const LONG_DOUBLE: Self = Self(15);
    pub const FLOAT16_COMPLEX: Self = Self(16);
    pub const FLOAT32_COMPLEX: Self = Self(17);
    pub const FLOAT64_COMPLEX: Self = Self(18);
    pub const FLOAT128_COMPLEX: Self = Self(19);
    pub const LONG_DOUBLE_COMPLEX: Self = Self(20);
    pub const INT16_INT32: Self = Self(21);
    pub const INT32_INT32: Self = Self(22);
    pub const INT64_INT32: Self = Self(23);
    pub const FLOAT32_INT32: Self = Self(24);
    pub const FLOAT64_INT32: Self = Self(25);
    pub const LONG_DOUBLE_INT32: Self = Self(26);
    pub const FLOAT32_FLOAT32: Self = Self(27);
    pub const FLOAT64_FLOAT64: Self = Self(28);
}
