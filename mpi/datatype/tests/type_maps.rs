//! Random nested types against type maps that are written out in full, as the standard defines them.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::sync::Arc;
use tutti_abi::Target;
use tutti_abi::raw::{Run, Stride, Strides};
use tutti_datatype::{Basic, Datatype, Dimension, Distribution, Order};

/// A type, and its map.
#[derive(Clone, Debug)]
struct Model(Arc<Datatype>, Vec<(Basic, i64)>);

/// Stands for the last byte of a part's padding, which counts for the extent and holds no data.
const PADDING: Basic = Basic::Packed;

fn is_data(&(basic, _): &(Basic, i64)) -> bool {
    basic.size() > 0 && basic != PADDING
}

impl Model {
    fn places(&self, keep: impl Fn(Basic) -> bool) -> impl Iterator<Item = (i64, i64)> {
        let kept = self.1.iter().filter(move |entry| keep(entry.0));
        kept.map(|&(basic, at)| (at, at + basic.size() as i64))
    }

    fn lb(&self) -> i64 {
        let marked = self.places(|basic| basic == Basic::Lb).min();
        marked.or(self.places(|_| true).min()).map_or(0, |place| place.0)
    }

    fn extent(&self) -> i64 {
        let alignment = self.1.iter().map(|entry| entry.0.alignment()).max().unwrap_or(1);
        let last = self.places(|_| true).map(|place| place.1).max().unwrap_or(0);
        let padded = ((last - self.lb()) as usize).next_multiple_of(alignment) as i64;
        self.places(|basic| basic == Basic::Ub).max().map_or(padded, |ub| ub.0 - self.lb())
    }

    /// `len` copies from `at` on.
    fn block(&self, at: i64, len: i64) -> Vec<(Basic, i64)> {
        let extent = self.extent();
        let (ub, last) = (self.lb() + extent, self.places(|_| true).map(|place| place.1).max());
        let is_padded =
            self.places(|it| it == Basic::Ub).count() == 0 && last.is_some_and(|it| it < ub);
        let entries = || self.1.iter().copied().chain(is_padded.then_some((PADDING, ub - 1)));
        let copy = |n| entries().map(move |(basic, place)| (basic, at + n * extent + place));
        (0..len).flat_map(copy).collect()
    }

    /// The address of each packed byte of `count` elements.
    fn bytes(&self, count: i64) -> Vec<i64> {
        let entries = self.block(0, count).into_iter().filter(is_data);
        entries.flat_map(|(basic, at)| at..at + basic.size() as i64).collect()
    }

    /// The elements of a two-dimensional array that `keep` picks.
    fn select(&self, sizes: [i64; 2], order: Order, keep: impl Fn(usize, i64) -> bool) -> Entries {
        let (slow, fast) = if order == Order::C { (0, 1) } else { (1, 0) };
        let all = sizes[0] * sizes[1];
        let picked =
            (0..all).filter(|n| keep(slow, n / sizes[fast]) && keep(fast, n % sizes[fast]));
        marked(picked.flat_map(|n| self.block(n * self.extent(), 1)), 0, all * self.extent())
    }
}

type Entries = Vec<(Basic, i64)>;

fn marked(entries: impl IntoIterator<Item = (Basic, i64)>, lb: i64, ub: i64) -> Entries {
    let data = entries.into_iter().filter(is_data);
    data.chain([(Basic::Lb, lb), (Basic::Ub, ub)]).collect()
}

fn predefined() -> impl Strategy<Value = Model> {
    use Basic::*;
    let some =
        vec![Char, Short, Int, Int, Double, Double, Long, LongDouble, ShortInt, DoubleInt, Lb, Ub];
    prop::sample::select(some).prop_map(|basic| {
        let entries = match basic {
            ShortInt => vec![(Short, 0), (Int, 4)],
            DoubleInt => vec![(Double, 0), (Int, 8)],
            _ => vec![(basic, 0)],
        };
        Model(Datatype::predefined(basic), entries)
    })
}

fn derived(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    let order = || prop::sample::select(vec![Order::C, Order::Fortran]);
    let blocks = |reach: i64| prop::collection::vec((0..4i64, -reach..reach), 0..5);
    let split = |blocks: &[(i64, i64)]| -> (Vec<i64>, Vec<i64>) { blocks.iter().copied().unzip() };
    prop_oneof![
        (old.clone(), 0..5i64)
            .prop_map(|(old, n)| Model(Datatype::contiguous(n, &old.0).unwrap(), old.block(0, n))),
        (old.clone(), 0..5i64, 0..4i64, -4..5i64).prop_map(|(old, count, len, stride)| {
            let entries = (0..count).flat_map(|n| old.block(n * stride * old.extent(), len));
            Model(Datatype::vector(count, len, stride, &old.0).unwrap(), entries.collect())
        }),
        (old.clone(), 0..5i64, 0..4i64, -40..40i64).prop_map(|(old, count, len, stride)| {
            let entries = (0..count).flat_map(|n| old.block(n * stride, len));
            Model(Datatype::hvector(count, len, stride, &old.0).unwrap(), entries.collect())
        }),
        (old.clone(), blocks(6), 0..4u8).prop_map(move |(old, blocks, form)| {
            let ((lens, places), bytes) = (split(&blocks), form % 2 == 1);
            let made = match form {
                0 => Datatype::indexed(lens.clone(), places.clone(), &old.0),
                1 => Datatype::hindexed(lens.clone(), places.clone(), &old.0),
                2 => Datatype::indexed_block(2, places.clone(), &old.0),
                _ => Datatype::hindexed_block(2, places.clone(), &old.0),
            };
            let entries = blocks.iter().flat_map(|&(len, at)| {
                old.block(
                    if bytes { at } else { at * old.extent() },
                    if form < 2 { len } else { 2 },
                )
            });
            Model(made.unwrap(), entries.collect())
        }),
        (prop::collection::vec(old.clone(), 4), blocks(32)).prop_map(move |(olds, blocks)| {
            let (lens, places) = split(&blocks);
            let types: Vec<_> = olds[..lens.len()].iter().map(|old| old.0.clone()).collect();
            let entries = blocks.iter().zip(&olds).flat_map(|(&(len, at), old)| old.block(at, len));
            Model(Datatype::structure(&lens, &places, &types).unwrap(), entries.collect())
        }),
        (old.clone(), -16..16i64, -24..48i64).prop_map(|(old, lb, extent)| {
            let made = Datatype::dup(&Datatype::resized(lb, extent, &old.0).unwrap());
            Model(made, marked(old.1, lb, lb + extent))
        }),
        (old.clone(), [[0..3i64, 1..3, 0..2], [0..3i64, 1..3, 0..2]], order()).prop_map(
            |(old, sides, order)| {
                let sizes = sides.map(|side| side.iter().sum());
                let (starts, lens) = (sides.map(|side| side[0]), sides.map(|side| side[1]));
                let keep =
                    |axis: usize, at| (starts[axis]..starts[axis] + lens[axis]).contains(&at);
                let made = Datatype::subarray(&sizes, &lens, &starts, order, &old.0);
                Model(made.unwrap(), old.select(sizes, order, keep))
            }
        ),
        (old, [dimension(), dimension()], 0..36i32, order()).prop_map(
            |(old, axes, rank, order)| {
                let (columns, size) = (axes[1].processes, axes[0].processes * axes[1].processes);
                let place = [rank % size / columns, rank % columns].map(i64::from);
                let keep = |axis: usize, at: i64| {
                    let (Dimension { size, distribution, .. }, grid) =
                        (axes[axis], axes[axis].processes);
                    let len = match distribution {
                        Distribution::Cyclic(len) => len.unwrap_or(1).into(),
                        Distribution::Block(Some(len)) => len.into(),
                        _ => (size + i64::from(grid) - 1) / i64::from(grid),
                    };
                    at / len % i64::from(grid) == place[axis]
                };
                let made = Datatype::darray(size, rank % size, &axes, order, &old.0);
                Model(made.unwrap(), old.select(axes.map(|axis| axis.size), order, keep))
            }
        ),
    ]
}

fn dimension() -> impl Strategy<Value = Dimension> {
    use Distribution::{Block, Cyclic};
    let ways =
        vec![Distribution::None(None), Block(None), Block(Some(8)), Cyclic(None), Cyclic(Some(2))];
    (1..8i64, prop::sample::select(ways), 1..4i32).prop_map(|(size, distribution, processes)| {
        let processes = if distribution == Distribution::None(None) { 1 } else { processes };
        Dimension { size, distribution, processes }
    })
}

fn any_type() -> impl Strategy<Value = Model> {
    let deeper =
        |old: BoxedStrategy<Model>| prop_oneof![1 => old.clone(), 4 => derived(old)].boxed();
    deeper(deeper(deeper(predefined().boxed())))
}

/// Memory that holds all of `bytes`, with a margin, and the index in it of address zero.
fn memory_for(bytes: &[i64]) -> (Vec<u8>, i64) {
    let low = bytes.iter().min().unwrap_or(&0) - 8;
    let len = bytes.iter().max().unwrap_or(&0) + 9 - low;
    ((0..len).map(|at| (at * 131 + at / 251) as u8).collect(), -low)
}

fn view<'a>(model: &'a Model, memory: &'a mut [u8], origin: i64, count: i64) -> Target<'a> {
    let base = memory.as_mut_ptr().wrapping_offset(origin as isize);
    // SAFETY: the memory was sized for those elements, and the type outlives the view.
    unsafe { Target::from_raw(model.0.buffer(base, count as usize)) }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn bounds_and_sizes_are_those_of_the_map(model in any_type()) {
        let (made, bytes) = (&model.0, model.bytes(1));
        prop_assert_eq!((made.size(), made.lb(), made.extent()), (bytes.len(), model.lb(), model.extent()));
        let low = bytes.iter().min().copied().unwrap_or(0);
        let high = bytes.iter().max().map_or(0, |last| last + 1);
        prop_assert_eq!((made.true_lb(), made.true_extent()), (low, high - low));
    }

    #[test]
    fn each_packed_byte_is_found_where_the_map_has_it(model in any_type()) {
        let bytes = model.bytes(2);
        for (offset, &expected) in bytes.iter().enumerate().take(300) {
            let mut row = model.0.row_at(offset as u64);
            prop_assert_eq!(row.at, expected);
            for &next in bytes[offset + 1..].iter().take(100) {
                if !row.advance(1) {
                    break;
                }
                prop_assert_eq!(row.at, next);
            }
        }
    }

    #[test]
    fn any_stretch_packs_and_unpacks_as_the_map_says(
        model in any_type(),
        count in prop_oneof![0..4i64, Just(70)],
        cuts in any::<[usize; 2]>(),
    ) {
        prop_assume!(model.0.size() as i64 * count < 100_000);
        let bytes = model.bytes(count);
        let (mut memory, origin) = memory_for(&bytes);
        let mut expected = memory.clone();
        let packed: Vec<u8> = bytes.iter().map(|at| memory[(origin + at) as usize]).collect();
        let data = view(&model, &mut memory, origin, count);
        prop_assert_eq!(&data.to_vec(), &packed);
        let side_by_side = bytes.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        prop_assert_eq!(data.address().is_some(), side_by_side);

        let start = cuts[0] % (bytes.len() + 1);
        let stretch = start..start + cuts[1] % (bytes.len() - start + 1);
        prop_assert_eq!(&data.slice(start, stretch.len()).to_vec(), &packed[stretch.clone()]);
        // Bytes that overlap get the same value, so the order of writing does not matter.
        let flipped: Vec<u8> = packed[stretch.clone()].iter().map(|byte| !byte).collect();
        data.slice(start, stretch.len()).write(&flipped);
        for (at, byte) in bytes[stretch].iter().zip(flipped) {
            expected[(origin + at) as usize] = byte;
        }
        prop_assert_eq!(memory, expected);
    }

    #[test]
    fn runs_and_strides_lead_to_the_bytes_of_the_map(
        model in any_type(),
        count in prop_oneof![0..4i64, Just(70)],
        cuts in any::<[usize; 2]>(),
    ) {
        prop_assume!(model.0.size() as i64 * count < 100_000);
        let bytes = model.bytes(count);
        let (mut memory, origin) = memory_for(&bytes);
        let zero = memory.as_ptr().addr() as i64 + origin;
        let data = view(&model, &mut memory, origin, count);
        let places = |run: Run| (run.address.addr() as i64 - zero..).take(run.len);

        let start = cuts[0] % (bytes.len() + 1);
        let stretch = start..start + cuts[1] % (bytes.len() - start + 1);
        let runs: Vec<_> = data.slice(start, stretch.len()).runs().unwrap().collect();
        prop_assert_eq!(Vec::from_iter(runs.iter().copied().flat_map(places)), &bytes[stretch.clone()]);
        prop_assert_eq!(runs.len(), bytes[stretch].chunk_by(|a, b| a + 1 == *b).count());

        if let Some(Strides { first, extent, depth, loops }) = data.strides() {
            let repeat = |inner: Vec<i64>, Stride { count, step }| {
                let moved = |index: usize| inner.iter().map(move |at| at + index as i64 * step as i64);
                (0..count).flat_map(moved).collect::<Vec<_>>()
            };
            let element = loops.into_iter().take(depth).fold(places(first).collect(), repeat);
            let elements = Stride { count: bytes.len() / element.len().max(1), step: extent };
            prop_assert_eq!(repeat(element, elements), bytes);
        }
    }

    #[test]
    fn elements_and_bytes_convert_at_every_boundary(model in any_type()) {
        let (mut bytes, entries) = (0, model.block(0, 2));
        for (before, (basic, _)) in entries.iter().filter(|e| is_data(e)).enumerate().take(300) {
            prop_assert_eq!(model.0.elements_in(bytes), Some(before as u64));
            prop_assert_eq!(model.0.bytes_in(before as u64), Some(bytes));
            prop_assert_eq!(model.0.elements_in(bytes + 1).is_some(), basic.size() == 1);
            bytes += basic.size() as u64;
        }
    }

    #[test]
    fn external32_is_each_element_in_big_endian_order(model in any_type()) {
        let plain = |entry: &(Basic, i64)| !matches!(entry.0, Basic::Long | Basic::LongDouble);
        if !model.1.iter().all(plain) {
            return Ok(());
        }
        let (mut memory, origin) = memory_for(&model.bytes(2));
        let (before, mut external) = (memory.clone(), vec![0; 2 * model.0.external_size()]);
        let entries = model.block(origin, 2).into_iter().filter(is_data);
        let reversed = entries.flat_map(|(basic, at)| before[at as usize..][..basic.size()].iter().rev());
        let data = view(&model, &mut memory, origin, 2);
        model.0.pack_external(data.source(), &mut external);
        prop_assert!(external.iter().eq(reversed));
        data.write(&vec![0; data.len()]);
        model.0.unpack_external(&external, data);
        prop_assert_eq!(memory, before);
    }
}

#[test]
fn a_vector_of_vectors_is_two_loops() {
    let row = Datatype::vector(5, 2, 3, &Datatype::predefined(Basic::Int)).unwrap();
    let face = Datatype::hvector(4, 1, 1000, &row).unwrap();
    // SAFETY: the bytes are never read.
    let strides =
        unsafe { Target::from_raw(face.buffer(std::ptr::null_mut(), 1)) }.strides().unwrap();
    assert_eq!(strides.first.len, 8);
    let loops = [Stride { count: 5, step: 12 }, Stride { count: 4, step: 1000 }];
    assert_eq!(strides.loops[..strides.depth], loops);
}
