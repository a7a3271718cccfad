//! Packs and unpacks by a [`PackPlan`].
//!
//! Every function here is unsafe for one reason: the elements at `memory` and the bytes at
//! `packed` must be valid for the stretch that is copied. `PACK` says which way bytes go.
//! Addresses in the program's memory wrap, since `MPI_BOTTOM` is null.

use crate::indexed::Places;
use crate::plan::{PackNode, PackPlan, Pattern};
use std::mem::MaybeUninit;
use tutti_abi::copy_bytes;
use tutti_abi::raw::Layout;

/// A structure with no more runs than this is copied a field at a time, so that the choice of loop
/// is made once for many elements.
const FEW_FIELDS: usize = 8;
/// Elements copied that way at once: few enough to stay in the cache from field to field.
const BATCH: usize = 64;

pub(crate) unsafe extern "C" fn pack(
    layout: *const Layout,
    base: *const u8,
    offset: usize,
    to: *mut u8,
    len: usize,
) {
    // SAFETY: this entry is only ever found at the start of a plan.
    let plan = unsafe { &*layout.cast::<PackPlan>() };
    // SAFETY: the caller's promise. Packing only reads `base`.
    unsafe { repeat::<true>(&plan.element, plan.extent, base.cast_mut(), offset, to, len) }
}

pub(crate) unsafe extern "C" fn unpack(
    layout: *const Layout,
    base: *mut u8,
    offset: usize,
    from: *const u8,
    len: usize,
) {
    // SAFETY: this entry is only ever found at the start of a plan.
    let plan = unsafe { &*layout.cast::<PackPlan>() };
    // SAFETY: the caller's promise. Unpacking only reads `from`.
    unsafe { repeat::<false>(&plan.element, plan.extent, base, offset, from.cast_mut(), len) }
}

/// Copies packed bytes `offset..offset + len` of an endless row of `body`s.
unsafe fn repeat<const PACK: bool>(
    body: &PackNode,
    stride: isize,
    mut memory: *mut u8,
    mut offset: usize,
    mut packed: *mut u8,
    mut len: usize,
) {
    if len == 0 {
        return;
    }
    if offset >= body.size {
        memory = step(memory, stride, offset / body.size);
        offset %= body.size;
    }
    // SAFETY: the head, the whole bodies and the tail together are the caller's stretch.
    unsafe {
        if offset > 0 || len <= body.size {
            let head = len.min(body.size - offset);
            within::<PACK>(body, memory, offset, packed, head);
            (memory, packed, len) = (step(memory, stride, 1), packed.add(head), len - head);
            if len == 0 {
                return;
            }
        }
        let (count, tail) = (len / body.size, len % body.size);
        whole::<PACK>(body, stride, count, memory, packed);
        if tail > 0 {
            within::<PACK>(body, step(memory, stride, count), 0, packed.add(len - tail), tail);
        }
    }
}

/// Copies packed bytes `offset..offset + len` of one part.
#[inline(always)]
unsafe fn within<const PACK: bool>(
    part: &PackNode,
    memory: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    let memory = memory.wrapping_offset(part.at);
    // SAFETY: each arm copies the caller's stretch.
    unsafe {
        match part.pattern.as_deref() {
            None => run::<PACK>(memory.wrapping_add(offset), packed, len),
            Some(Pattern::Loop { stride, body }) => {
                repeat::<PACK>(body, *stride, memory, offset, packed, len)
            }
            Some(Pattern::Index { places, body }) => {
                index::<PACK>(places, body, memory, offset, packed, len)
            }
            Some(Pattern::List(parts)) => list::<PACK>(parts, memory, offset, packed, len),
        }
    }
}

unsafe fn index<const PACK: bool>(
    places: &Places,
    body: &PackNode,
    memory: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    let (size, skipped) = (body.size, offset % body.size);
    let head = if skipped > 0 { len.min(size - skipped) } else { 0 };
    let (first, count, tail) = (offset.div_ceil(size), (len - head) / size, (len - head) % size);
    let place = |index: usize| memory.wrapping_offset(places.get(index) as isize);
    // SAFETY: the head, the whole bodies and the tail together are the caller's stretch.
    unsafe {
        if head > 0 {
            within::<PACK>(body, place(first - 1), skipped, packed, head);
        }
        let starts = places.some(first, count).map(|it| memory.wrapping_offset(it as isize));
        match body.pattern {
            None => runs::<PACK>(size, starts, packed.add(head), size),
            Some(_) => starts.enumerate().for_each(|(index, start)| {
                within::<PACK>(body, start, 0, packed.add(head + index * size), size)
            }),
        }
        if tail > 0 {
            within::<PACK>(body, place(first + count), 0, packed.add(len - tail), tail);
        }
    }
}

unsafe fn list<const PACK: bool>(
    parts: &[(usize, PackNode)],
    memory: *mut u8,
    offset: usize,
    packed: *mut u8,
    len: usize,
) {
    let first = if offset == 0 { 0 } else { parts.partition_point(|each| each.0 <= offset) - 1 };
    let (mut skipped, mut done) = (offset - parts[first].0, 0);
    for (_, part) in &parts[first..] {
        let taken = (part.size - skipped).min(len - done);
        // SAFETY: this is the next piece of the caller's stretch.
        unsafe { within::<PACK>(part, memory, skipped, packed.add(done), taken) };
        (skipped, done) = (0, done + taken);
        if done == len {
            break;
        }
    }
}

/// Copies `count` whole bodies.
#[inline(always)]
unsafe fn whole<const PACK: bool>(
    body: &PackNode,
    stride: isize,
    count: usize,
    memory: *mut u8,
    packed: *mut u8,
) {
    let (start, size) = (memory.wrapping_offset(body.at), body.size);
    // SAFETY: each arm covers every byte of those bodies once, and no others.
    unsafe {
        match body.pattern.as_deref() {
            None => runs::<PACK>(size, row(start, stride, count), packed, size),
            Some(Pattern::List(fields))
                if fields.len() <= FEW_FIELDS && fields.iter().all(|f| f.1.pattern.is_none()) =>
            {
                for first in (0..count).step_by(BATCH) {
                    for (before, field) in fields {
                        let memory = step(start, stride, first).wrapping_offset(field.at);
                        let (packed, count) = (packed.add(first * size + before), count - first);
                        runs::<PACK>(
                            field.size,
                            row(memory, stride, count.min(BATCH)),
                            packed,
                            size,
                        );
                    }
                }
            }
            Some(_) => (0..count).for_each(|index| {
                within::<PACK>(body, step(memory, stride, index), 0, packed.add(index * size), size)
            }),
        }
    }
}

#[inline(always)]
fn row(first: *mut u8, stride: isize, count: usize) -> impl Iterator<Item = *mut u8> {
    (0..count).map(move |index| step(first, stride, index))
}

/// Copies runs of `len` bytes, which are `pitch` apart packed. The usual lengths become vector moves.
unsafe fn runs<const PACK: bool>(
    len: usize,
    starts: impl Iterator<Item = *mut u8>,
    packed: *mut u8,
    pitch: usize,
) {
    let pairs =
        starts.enumerate().map(|(index, start)| (start, packed.wrapping_add(index * pitch)));
    macro_rules! by_length {
        ($($len:literal)*) => {
            match len {
                $($len => pairs.for_each(|(memory, packed)| fixed::<PACK, $len>(memory, packed)),)*
                _ => pairs.for_each(|(memory, packed)| run::<PACK>(memory, packed, len)),
            }
        };
    }
    // SAFETY: every arm copies the same runs.
    unsafe { by_length!(1 2 4 8 12 16 24 32 40 48 64 128) }
}

#[inline(always)]
unsafe fn fixed<const PACK: bool, const LEN: usize>(memory: *mut u8, packed: *mut u8) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller's promise, and bytes need no alignment.
    unsafe { *to.cast::<MaybeUninit<[u8; LEN]>>() = *from.cast() }
}

#[inline(always)]
unsafe fn run<const PACK: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
    let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
    // SAFETY: the caller's promise.
    unsafe { copy_bytes(from, to, len) }
}

#[inline(always)]
fn step(memory: *mut u8, stride: isize, times: usize) -> *mut u8 {
    memory.wrapping_offset(stride.wrapping_mul(times as isize))
}
