//! Test data that any rank can work out, and memory to keep it in.

use tutti_abi::Target;
use tutti_abi::raw::{Buffer, Layout};

/// A well-mixed function of `seed`.
pub fn mixed(seed: u64) -> u64 {
    let stirred = (seed ^ seed >> 31).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (stirred ^ stirred >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 11
}

/// The `len` bytes that go with `seed`.
pub fn bytes(seed: u64, len: usize) -> Vec<u8> {
    let (start, words) = (mixed(seed), 0..len.div_ceil(4) as u64);
    let words: Vec<_> = words.map(|index| (mixed(start + index) as u32).to_le_bytes()).collect();
    words.as_flattened()[..len].to_vec()
}

const UNTOUCHED: u8 = 0xee;

/// Memory for one message, contiguous or with a gap after each byte, and with a guard at its end.
/// It is never freed, so that a component which touches it too late is caught and not obeyed.
#[derive(Clone, Copy)]
pub struct TestBuffer {
    pub buffer: Buffer,
}

impl TestBuffer {
    pub fn new(len: usize, scattered: bool) -> Self {
        let base = vec![UNTOUCHED; (1 + usize::from(scattered)) * len + 1].leak().as_mut_ptr();
        let layout = if scattered { &raw const EVERY_OTHER_BYTE } else { std::ptr::null() };
        Self { buffer: Buffer::scattered(base, len, layout) }
    }

    pub fn holding(bytes: &[u8], scattered: bool) -> Self {
        let memory = Self::new(bytes.len(), scattered);
        memory.target().write(bytes);
        memory
    }

    pub fn target(&self) -> Target<'static> {
        // SAFETY: the memory is leaked, and reached only through such views.
        unsafe { Target::from_raw(self.buffer) }
    }

    /// Whether it begins with `expected`, and nothing else in it or around it was written.
    pub fn holds(&self, expected: &[u8]) -> bool {
        let model = Self::new(self.buffer.len, !self.buffer.layout.is_null());
        model.target().write(expected);
        let same = self.memory() == model.memory();
        // SAFETY: it was leaked from a box just now, and nothing else has seen it.
        drop(unsafe { Box::from_raw(model.extent()) });
        same
    }

    /// As [`Self::holds`], but any byte may have been left as it was.
    pub fn holds_part_of(&self, expected: &[u8]) -> bool {
        let part = |(found, &byte)| if found == UNTOUCHED { found } else { byte };
        self.holds(&self.target().to_vec().into_iter().zip(expected).map(part).collect::<Vec<_>>())
    }

    fn extent(&self) -> *mut [u8] {
        let stride = if self.buffer.layout.is_null() { 1 } else { 2 };
        std::ptr::slice_from_raw_parts_mut(self.buffer.base, stride * self.buffer.len + 1)
    }

    fn memory(&self) -> &[u8] {
        // SAFETY: that is all of the leaked memory, which nothing writes while it is compared.
        unsafe { &*self.extent() }
    }
}

static EVERY_OTHER_BYTE: Layout = Layout { pack, unpack, reserved: [0; 4] };

unsafe extern "C" fn pack(
    _: *const Layout,
    base: *const u8,
    offset: usize,
    to: *mut u8,
    len: usize,
) {
    // SAFETY: the caller keeps within a `TestBuffer` and its own buffer.
    (0..len).for_each(|index| unsafe { *to.add(index) = *base.add(2 * (offset + index)) })
}

unsafe extern "C" fn unpack(
    _: *const Layout,
    base: *mut u8,
    offset: usize,
    from: *const u8,
    len: usize,
) {
    // SAFETY: the caller keeps within a `TestBuffer` and its own buffer.
    (0..len).for_each(|index| unsafe { *base.add(2 * (offset + index)) = *from.add(index) })
}
