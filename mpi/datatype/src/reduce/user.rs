//! A program's own operation, as a reduction over packed elements.

use crate::Datatype;
use std::cell::Cell;
use std::sync::Arc;
use tutti_abi::raw::Reduction;
use tutti_abi::{Target, copy_bytes};

/// Bytes of each operand that are laid out at once, unless one element takes more.
const PIECE: usize = 32 << 10;
/// Laid-out elements start at a multiple of this, which suits every type.
const ALIGNMENT: usize = align_of::<u128>();

/// Called as `function(in, inout, count)`, with `count` at most `i32::MAX`.
type Function = Box<dyn Fn(*mut u8, *mut u8, usize)>;

/// Shows a user function its operands as its datatype lays them out, properly aligned.
#[repr(C)]
pub struct UserReduction {
    /// First, so that `combine` can find the rest.
    raw: Reduction,
    datatype: Arc<Datatype>,
    function: Function,
    scratch: Cell<Vec<u128>>,
}

impl UserReduction {
    /// `function(in, inout, count)` sets `inout = in op inout` for `count` elements of `datatype`,
    /// which is never more than `i32::MAX`.
    pub fn new(
        datatype: Arc<Datatype>,
        commutative: bool,
        function: impl Fn(*mut u8, *mut u8, usize) + 'static,
    ) -> Box<Self> {
        let element_bytes = datatype.size().max(1);
        let raw =
            Reduction { combine, element_bytes, commutative, user_defined: true, reserved: [0; 2] };
        Box::new(Self { raw, datatype, function: Box::new(function), scratch: Cell::default() })
    }

    /// The reduction, which is valid while `self` lives and does not move.
    pub fn raw(&self) -> *const Reduction {
        std::ptr::from_ref(self).cast()
    }

    /// Calls the function on the packed bytes themselves.
    ///
    /// # Safety
    /// As for [`Reduction::combine`], and `out` is not `left`.
    unsafe fn directly(&self, left: *const u8, right: *const u8, out: *mut u8, len: usize) {
        let size = self.datatype.size();
        if right != out {
            // SAFETY: `out` is not `right`, so it does not overlap it.
            unsafe { copy_bytes(right, out, len) };
        }
        let most = size.saturating_mul(i32::MAX as usize);
        for at in (0..len).step_by(most) {
            let base = |data: *mut u8| {
                data.wrapping_add(at).wrapping_offset(-self.datatype.true_lb() as isize)
            };
            (self.function)(base(left.cast_mut()), base(out), most.min(len - at) / size);
        }
    }

    /// Calls the function on copies.
    ///
    /// # Safety
    /// As for [`Reduction::combine`].
    unsafe fn laid_out(&self, left: *const u8, right: *const u8, out: *mut u8, len: usize) {
        let datatype = &*self.datatype;
        let (size, extent) = (datatype.size(), datatype.extent());
        // Elements that overlap or run backwards go one at a time.
        let most = match extent >= datatype.true_extent() {
            true => (PIECE / extent as usize).clamp(1, len / size),
            false => 1,
        };
        // A function may assign whole structures, so there is room for padding as well as data.
        let (mut low, mut high) = (datatype.true_lb(), datatype.true_lb() + datatype.true_extent());
        if datatype.lb() <= low && high <= datatype.ub() && extent as usize <= PIECE {
            (low, high) = (datatype.lb(), datatype.ub());
        }
        low -= low.rem_euclid(ALIGNMENT as i64);
        let span = ((high - low + (most as i64 - 1) * extent) as usize).next_multiple_of(ALIGNMENT);
        let mut scratch = self.scratch.take();
        scratch.reserve_exact(2 * span / ALIGNMENT);
        let first = scratch.as_mut_ptr().cast::<u8>().wrapping_offset(-low as isize);
        let second = first.wrapping_add(span);
        for at in (0..len).step_by(most * size) {
            let count = most.min((len - at) / size);
            // SAFETY: each half of the scratch spans `most` elements, and the operands have `count`
            // more from `at`. Both are read before `out` is written.
            unsafe {
                let laid_out = |base| Target::from_raw(datatype.buffer(base, count));
                laid_out(first).unpack_from(left.add(at));
                laid_out(second).unpack_from(right.add(at));
                (self.function)(first, second, count);
                laid_out(second).pack_to(out.add(at));
            }
        }
        self.scratch.set(scratch);
    }
}

unsafe extern "C" fn combine(
    reduction: *const Reduction,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    // SAFETY: this entry is only ever found at the start of a `UserReduction`.
    let user = unsafe { &*reduction.cast::<UserReduction>() };
    if len == 0 {
        return;
    }
    let aligned = (left.addr() | out.addr()).is_multiple_of(user.datatype.alignment());
    // SAFETY: the caller's promise.
    unsafe {
        if aligned && left != out && user.datatype.is_contiguous(2) {
            user.directly(left, right, out, len)
        } else {
            user.laid_out(left, right, out, len)
        }
    }
}
