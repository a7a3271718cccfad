//! Sections of arrays in a GPU's memory, which only the C library can copy.

use super::Packed;
use super::shape::Shape;
use crate::Address;
use std::slice;

#[repr(C)]
struct Run {
    address: Address,
    len: usize,
}

unsafe extern "C" {
    safe fn tutti_is_on_device(address: Address) -> bool;
    fn tutti_copy_runs(runs: *const Run, count: usize, packed: Address, stores: bool);
}

pub fn holds(shape: &Shape) -> bool {
    shape.size() > 0 && tutti_is_on_device(shape.first)
}

fn runs_of(shape: &Shape) -> Vec<Run> {
    let mut runs = Vec::new();
    shape.for_each(&mut |address, len| runs.push(Run { address, len }));
    runs
}

fn bytes(copy: &[u128]) -> &[u8] {
    // SAFETY: any memory that has a value can be read as bytes.
    unsafe { slice::from_raw_parts(copy.as_ptr().cast(), size_of_val(copy)) }
}

pub fn fill(packed: &mut Packed) {
    let runs = runs_of(&packed.shape);
    // SAFETY: the program's word for the section, and the copy has its size.
    unsafe { tutti_copy_runs(runs.as_ptr(), runs.len(), packed.copy.as_mut_ptr().cast(), false) }
}

/// With `before`, it stores only the bytes that differ from those.
pub fn store(packed: &Packed, before: Option<&[u128]>) {
    let (now, mut runs, mut changes, mut at) =
        (bytes(&packed.copy), Vec::<Run>::new(), Vec::new(), 0);
    for Run { address, len } in runs_of(&packed.shape) {
        for offset in (0..len)
            .filter(|offset| before.is_none_or(|it| bytes(it)[at + offset] != now[at + offset]))
        {
            let address = address.wrapping_add(offset);
            match runs.last_mut().filter(|last| last.address.wrapping_add(last.len) == address) {
                Some(last) => last.len += 1,
                None => runs.push(Run { address, len: 1 }),
            }
            changes.push(now[at + offset]);
        }
        at += len;
    }
    // SAFETY: the program's word for the section, and the runs have as many bytes as have changed.
    unsafe { tutti_copy_runs(runs.as_ptr(), runs.len(), changes.as_mut_ptr(), true) }
}
