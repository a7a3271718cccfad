//! From runs of bytes to as few 2D copies as will move them.

use tutti_abi::accelerator::Copy2D;
use tutti_abi::raw::Run;

/// Drivers take no longer step between rows.
pub const LONGEST_PITCH: usize = i32::MAX as usize;
/// Most runs of a pattern that is looked for, such as the members of a struct.
pub const LONGEST_PERIOD: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// From the runs to their packed form.
    Pack,
    Unpack,
}

impl Way {
    /// Turns copies that pack into copies that go this way.
    pub(crate) fn of(self, mut copies: Vec<Copy2D>) -> Vec<Copy2D> {
        if self == Self::Unpack {
            for Copy2D { to, from, to_pitch, from_pitch, .. } in &mut copies {
                (*to, *from) = (from.cast_mut(), *to);
                std::mem::swap(to_pitch, from_pitch);
            }
        }
        copies
    }
}

/// The copies between `runs` and the bytes at `packed`, which touch no gap. Equal runs at equal steps
/// make one copy if they `may_join`, which needs them to be of one allocation.
pub fn plan(
    runs: impl Iterator<Item = Run>,
    packed: *mut u8,
    way: Way,
    may_join: bool,
) -> Vec<Copy2D> {
    let (mut copies, mut packed) = (Vec::<Copy2D>::new(), packed);
    for Run { address, len } in runs {
        let last = copies.last_mut().filter(|last| may_join && last.width == len);
        if !last.is_some_and(|last| add_row(last, address)) {
            copies.push(Copy2D::run(packed, address, len));
        }
        packed = packed.wrapping_add(len);
    }
    if may_join && let Some(fewer) = by_period(&copies) {
        copies = fewer;
    }
    way.of(copies)
}

fn add_row(copy: &mut Copy2D, address: *mut u8) -> bool {
    let distance = address.addr().wrapping_sub(copy.from.addr());
    if copy.rows == 1 && (copy.width..=LONGEST_PITCH).contains(&distance) {
        copy.from_pitch = distance;
    }
    let fits = distance == copy.rows * copy.from_pitch;
    copy.rows += usize::from(fits);
    fits
}

/// One copy for each run of a pattern that `copies` repeat, if those are fewer.
fn by_period(copies: &[Copy2D]) -> Option<Vec<Copy2D>> {
    // The ends may be cut short.
    let rows = Vec::from_iter(copies.get(4).and(Some(copies))?.iter().flat_map(|it| it.each_row()));
    let [first, middle @ .., last] = &rows[..] else { return None };
    let steps = |[one, next]: [&Copy2D; 2]| {
        [next.to.addr() - one.to.addr(), next.from.addr().wrapping_sub(one.from.addr())]
    };
    let longest = LONGEST_PERIOD.min(copies.len() - 3).min(middle.len() / 2);
    (2..=longest).find_map(|period| {
        let pitches @ [to_pitch, from_pitch] = steps([&middle[0], &middle[period]]);
        let repeats = |(one, next): (&Copy2D, &Copy2D)| {
            (one.width, steps([one, next])) == (next.width, pitches)
                && (one.width..=LONGEST_PITCH).contains(&from_pitch)
        };
        let column = |(at, &run): (usize, &Copy2D)| Copy2D {
            rows: (middle.len() - at).div_ceil(period),
            to_pitch,
            from_pitch,
            ..run
        };
        let columns = middle[..period].iter().enumerate().map(column);
        let is_periodic = middle.iter().zip(&middle[period..]).all(repeats);
        is_periodic.then(|| columns.chain([*first, *last]).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use std::ptr::without_provenance_mut as at;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_rows_of_a_plan_are_its_runs(
            pattern in prop::collection::vec((1..12_usize, 1..4_usize), 0..20), times in 1..6_usize, step in 0..40_usize,
        ) {
            let once = |time| pattern.iter().map(move |&(place, len)| Run { address: at(place * 2 + time * step), len });
            let runs = || (0..times).flat_map(once);
            let rows = |way| {
                let mut rows = Vec::from_iter(plan(runs(), at(1000), way, true).into_iter().flat_map(Copy2D::each_row));
                rows.sort_by_key(|row| row.to.addr().max(row.from.addr()));
                rows
            };
            let mut packed = 1000;
            prop_assert_eq!(rows(Way::Pack).len(), runs().count());
            for ((run, pack), unpack) in runs().zip(rows(Way::Pack)).zip(rows(Way::Unpack)) {
                prop_assert_eq!(pack, Copy2D::run(at(packed), run.address, run.len));
                prop_assert_eq!(unpack, Copy2D::run(run.address, at(packed), run.len));
                packed += run.len;
            }
        }
    }

    #[test]
    fn an_array_of_structs_is_a_copy_for_each_member_and_end() {
        let members = |start: usize| {
            [(0, 8), (12, 2), (16, 4)].map(|(place, len)| Run { address: at(start + place), len })
        };
        let runs = (1..=10_000).flat_map(|index| members(index * 24));
        assert_eq!(plan(runs, at(8), Way::Pack, true).len(), 5);
    }

    #[test]
    fn a_vector_is_one_copy_unless_its_runs_may_be_of_several_allocations() {
        let runs = || (1..=10_000).map(|index| Run { address: at(index * 12), len: 4 });
        let count = |may_join| plan(runs(), at(8), Way::Pack, may_join).len();
        assert_eq!([count(true), count(false)], [1, 10_000]);
    }
}
