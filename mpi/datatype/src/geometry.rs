//! Tells components where the bytes of a [`PackPlan`] lie, so that they can move them without packing.

use crate::plan::{PackNode, PackPlan, Pattern};
use tutti_abi::raw::{Geometry, Layout, Run, Stride, Strides};

pub(crate) static ENTRIES: Geometry = Geometry { runs, strides, reserved: [0; 4] };

unsafe extern "C" fn runs(
    layout: *const Layout,
    base: *mut u8,
    offset: usize,
    len: usize,
    out: *mut Run,
    most: usize,
) -> usize {
    // SAFETY: this entry is only ever found in a plan.
    let (plan, mut count) = (unsafe { &*layout.cast::<PackPlan>() }, 0);
    let mut list = |run: Run| {
        // SAFETY: `out` has room for `most` runs, of which `count` have been written.
        unsafe {
            match (count > 0).then(|| &mut *out.add(count - 1)) {
                Some(last) if last.address.wrapping_add(last.len) == run.address => {
                    last.len += run.len
                }
                _ if count == most => return None,
                _ => {
                    out.add(count).write(run);
                    count += 1;
                }
            }
        }
        Some(())
    };
    in_row(&plan.element, plan.extent, base, offset, len, &mut list);
    count
}

/// Takes a run, or returns `None` if it has no more room.
type List<'a> = &'a mut dyn FnMut(Run) -> Option<()>;

/// Lists packed bytes `offset..offset + len` of an endless row of `body`s.
fn in_row(
    body: &PackNode,
    stride: isize,
    origin: *mut u8,
    mut offset: usize,
    len: usize,
    list: List,
) -> Option<()> {
    let end = offset + len;
    while offset < end {
        let (index, within) = (offset / body.size, offset % body.size);
        let len = (body.size - within).min(end - offset);
        in_part(
            body,
            origin.wrapping_offset(stride.wrapping_mul(index as isize)),
            within,
            len,
            list,
        )?;
        offset += len;
    }
    Some(())
}

fn in_part(part: &PackNode, origin: *mut u8, offset: usize, len: usize, list: List) -> Option<()> {
    let (start, end) = (origin.wrapping_offset(part.at), offset + len);
    match part.pattern.as_deref() {
        None => list(Run { address: start.wrapping_add(offset), len }),
        Some(Pattern::Loop { stride, body }) => in_row(body, *stride, start, offset, len, list),
        Some(Pattern::Index { places, body }) => (offset / body.size..end.div_ceil(body.size))
            .try_for_each(|index| {
                let (before, origin) =
                    (index * body.size, start.wrapping_offset(places.get(index) as isize));
                let within = offset.saturating_sub(before);
                in_part(body, origin, within, body.size.min(end - before) - within, list)
            }),
        Some(Pattern::List(parts)) => {
            let first = parts.partition_point(|(before, _)| *before <= offset) - 1;
            let mut wanted = parts[first..].iter().take_while(|(before, _)| *before < end);
            wanted.try_for_each(|(before, part)| {
                let within = offset.saturating_sub(*before);
                in_part(part, start, within, part.size.min(end - before) - within, list)
            })
        }
    }
}

unsafe extern "C" fn strides(layout: *const Layout, base: *mut u8, out: *mut Strides) -> bool {
    // SAFETY: this entry is only ever found in a plan.
    let plan = unsafe { &*layout.cast::<PackPlan>() };
    let (mut part, mut strides) = (&plan.element, Strides::contiguous(Run::EMPTY));
    let mut address = base.wrapping_offset(part.at);
    while let Some(pattern) = part.pattern.as_deref() {
        let (Pattern::Loop { stride, body }, Some(next)) =
            (pattern, strides.loops.get_mut(strides.depth))
        else {
            return false;
        };
        *next = Stride { count: part.size / body.size, step: *stride };
        (part, address, strides.depth) =
            (body, address.wrapping_offset(body.at), strides.depth + 1);
    }
    strides.loops[..strides.depth].reverse();
    let first = Run { address, len: part.size };
    // SAFETY: the caller gives room for the answer.
    unsafe { out.write(Strides { first, extent: plan.extent, ..strides }) };
    true
}
