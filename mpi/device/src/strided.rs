//! The copies for a regular datatype, worked out from its loops without listing its runs.

use crate::copies::{LONGEST_PERIOD, LONGEST_PITCH};
use std::ops::Range;
use tutti_abi::accelerator::Copy2D;
use tutti_abi::raw::{Stride, Strides};

/// The copies that pack bytes `range` of the elements at `packed`: one for each pass of the innermost
/// loop. `None` if a driver cannot take its step, or if it is so short that columns might be fewer.
pub fn packing(strides: &Strides, range: Range<usize>, packed: *mut u8) -> Option<Vec<Copy2D>> {
    let elements = Stride { count: usize::MAX, step: strides.extent };
    let loops = || strides.loops[..strides.depth].iter().chain([&elements]);
    let (inner, width) = (loops().next()?, strides.first.len);
    let pitch = inner.step as usize;
    if inner.count <= LONGEST_PERIOD || width == 0 || !(width + 1..=LONGEST_PITCH).contains(&pitch)
    {
        return None;
    }
    let (mut copies, mut at) = (Vec::<Copy2D>::new(), range.start);
    while at < range.end {
        let (row, skipped, left) = (at / width, at % width, range.end - at);
        let (from, _) = loops().fold((strides.first.address, row), |(address, rest), it| {
            (address.wrapping_offset((rest % it.count) as isize * it.step), rest / it.count)
        });
        let to = packed.wrapping_add(at - range.start);
        if skipped > 0 || left < width {
            let len = left.min(width - skipped);
            copies.push(Copy2D::run(to, from.wrapping_add(skipped), len));
            at += len;
            continue;
        }
        let rows = (left / width).min(inner.count - row % inner.count);
        let leads_here = |last: &&mut Copy2D| {
            last.width == width && last.from.wrapping_add(last.rows * pitch) == from
        };
        match copies.last_mut().filter(leads_here) {
            Some(last) => last.rows += rows,
            None => copies.push(Copy2D { rows, from_pitch: pitch, ..Copy2D::run(to, from, width) }),
        }
        at += rows * width;
    }
    Some(copies)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use std::ptr::without_provenance_mut as at;
    use tutti_abi::raw::Run;

    const FIRST: usize = 1 << 30;

    fn strides(width: usize, loops: &[(usize, isize)], extent: isize) -> Strides {
        let mut strides = Strides::contiguous(Run { address: at(FIRST), len: width });
        for (room, &(count, step)) in strides.loops.iter_mut().zip(loops) {
            *room = Stride { count, step };
        }
        Strides { depth: loops.len(), extent, ..strides }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn each_packed_byte_comes_from_its_place(
            width in 1..5_usize, gap in 1..3_usize, count in 65..70_usize, depth in 0..3_usize,
            outer in (1..4_usize, -3..4_isize), extent in -3..9_isize, start in 0..700_usize, len in 0..900_usize,
        ) {
            let pitch = (width + gap) as isize;
            let pass = pitch * count as isize;
            let loops = &[(count, pitch), (outer.0, outer.1 * pass)][..depth];
            let extent = if depth == 0 { pitch } else { extent * pass };
            let mut element = Vec::from_iter(0..width as isize);
            for &(count, step) in loops {
                element = (0..count as isize).flat_map(|n| element.iter().map(move |it| it + n * step)).collect();
            }
            let places = (0..).flat_map(|n| element.iter().map(move |it| FIRST.wrapping_add_signed(it + n * extent)));
            let copies = packing(&strides(width, loops, extent), start..start + len, at(8)).unwrap();
            let rows = copies.into_iter().flat_map(Copy2D::each_row);
            let bytes = rows.flat_map(|row| (0..row.width).map(move |n| (row.to.addr() + n, row.from.addr() + n)));
            prop_assert_eq!(Vec::from_iter(bytes), Vec::from_iter((8..).zip(places.skip(start).take(len))));
        }
    }

    #[test]
    fn the_work_does_not_grow_with_the_rows() {
        let count = |loops, extent| {
            packing(&strides(8, loops, extent), 0..1 << 40, at(8)).map(|it| it.len())
        };
        assert_eq!(count(&[], 16), Some(1));
        assert_eq!(count(&[(1 << 35, 16)], 16 << 35), Some(1));
        assert_eq!(count(&[(1 << 35, 16), (4, 1 << 50)], 0), Some(4));
        assert_eq!([count(&[(2, 16)], 64), count(&[(100, -16)], 8)], [None, None]);
    }
}
