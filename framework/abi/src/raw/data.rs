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
    /// Null if the bytes lie side by side.
    pub layout: *const Layout,
    /// Packed bytes that come before this stretch. Zero without a layout.
    pub offset: usize,
    /// The kind of memory. Zero, the only kind so far, is what the CPU can read.
    pub memory: usize,
}

impl Buffer {
    /// No bytes.
    pub const EMPTY: Self = Self::contiguous(std::ptr::null_mut(), 0);

    /// `len` bytes side by side.
    #[inline(always)]
    pub const fn contiguous(base: *mut u8, len: usize) -> Self {
        Self { base, len, layout: std::ptr::null(), offset: 0, memory: 0 }
    }

    /// The first `len` packed bytes of as many elements of `layout` as that takes.
    #[inline(always)]
    pub const fn scattered(base: *mut u8, len: usize, layout: *const Layout) -> Self {
        Self { base, len, layout, offset: 0, memory: 0 }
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
    /// Zero.
    pub reserved: [usize; 4],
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
    /// Zero.
    pub reserved: [usize; 2],
}
