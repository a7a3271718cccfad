//! What the accumulates do to a window's elements.

use super::place::{Run, gather, scatter};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use tutti_datatype::{Basic, Op};

/// An operation that is known to be defined on its type.
#[derive(Clone, Copy)]
pub(super) struct Update {
    /// `None` is compare-and-swap, whose operand is the new element and then the expected one.
    pub op: Option<Op>,
    pub basic: Basic,
}

impl Update {
    /// The bytes of operand that go with `len` bytes of window.
    pub fn operand_len(self, len: usize) -> usize {
        match self.op {
            None => 2 * len,
            Some(Op::NoOp) => 0,
            Some(_) => len,
        }
    }

    /// For a sum. Of the types that have one, only integers have bitwise operations.
    #[inline(always)]
    pub fn is_integral(self) -> bool {
        Op::Band.on(self.basic).is_ok()
    }

    /// Whether one atomic instruction makes it, on an element that [`Self::suits_cpu`].
    #[inline(always)]
    pub fn has_instruction(self) -> bool {
        matches!(self.op, None | Some(Op::NoOp | Op::Replace))
            || self.op == Some(Op::Sum) && self.is_integral()
    }

    /// Updates `len` packed bytes, which nothing else touches meanwhile.
    ///
    /// # Safety
    /// Both pointers are valid for their lengths.
    #[inline]
    unsafe fn apply(self, current: *mut u8, operand: *const u8, len: usize) {
        use std::slice::from_raw_parts as bytes;
        // SAFETY: the caller's promise.
        unsafe {
            match self.op {
                None if bytes(current, len) != bytes(operand.add(len), len) => {}
                Some(Op::NoOp) => {}
                None | Some(Op::Replace) => current.copy_from(operand, len),
                Some(op) => {
                    let reduction = op.on(self.basic).expect("the origin has checked it");
                    (reduction.combine)(reduction, current, operand, current, len);
                }
            }
        }
    }

    /// Updates runs that nothing else touches meanwhile, and stores what they were at `old` unless
    /// that is null.
    ///
    /// # Safety
    /// The runs can be read and written at `base`. The other two are as long as the runs call for,
    /// and apart.
    pub unsafe fn apply_to_runs(
        self,
        base: *mut u8,
        runs: &[Run],
        (mut operand, mut old): (*const u8, *mut u8),
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if !old.is_null() {
                for run in runs {
                    old.copy_from(run.within(base).raw().base, run.len);
                    old = old.add(run.len);
                }
            }
            if self.op == Some(Op::NoOp) {
            } else if self.basic.is_contiguous() {
                for run in runs {
                    self.apply(run.within(base).raw().base, operand, run.len);
                    operand = operand.add(run.len);
                }
            } else {
                // Padding splits such elements between runs.
                let mut packed = gather(base, runs);
                self.apply(packed.as_mut_ptr(), operand, packed.len());
                scatter(base, runs, &packed);
            }
        }
    }

    /// Whether the CPU can update an element at `address` atomically. The operation has no say in
    /// this, so all ranks treat one element alike.
    #[inline(always)]
    pub fn suits_cpu(self, address: *mut u8) -> bool {
        let size = self.basic.size();
        matches!(size, 1 | 2 | 4 | 8)
            && self.basic.is_contiguous()
            && address.addr() & (size - 1) == 0
    }

    /// Updates one element atomically, and stores what it was at `old` unless that is null.
    ///
    /// # Safety
    /// [`Self::suits_cpu`] holds, and the three pointers are valid for their lengths.
    #[inline(always)]
    pub unsafe fn apply_atomically(self, element: *mut u8, operand: *const u8, old: *mut u8) {
        macro_rules! on {
            ($atomic:ty, $word:ty) => {{
                let cell = <$atomic>::from_ptr(element.cast());
                let given = |index| operand.cast::<$word>().add(index).read_unaligned();
                let was = match self.op {
                    Some(Op::Sum) if self.is_integral() => cell.fetch_add(given(0), SeqCst),
                    Some(Op::NoOp) => cell.load(SeqCst),
                    Some(Op::Replace) => cell.swap(given(0), SeqCst),
                    None => cell
                        .compare_exchange(given(1), given(0), SeqCst, SeqCst)
                        .unwrap_or_else(|was| was),
                    Some(_) => cell
                        .fetch_update(SeqCst, Relaxed, |mut word| {
                            self.apply((&raw mut word).cast(), operand, size_of::<$word>());
                            Some(word)
                        })
                        .unwrap_or_else(|was| was),
                };
                if !old.is_null() {
                    old.cast::<$word>().write_unaligned(was)
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.basic.size() {
                8 => on!(AtomicU64, u64),
                4 => on!(AtomicU32, u32),
                2 => on!(AtomicU16, u16),
                _ => on!(AtomicU8, u8),
            }
        }
    }
}
