//! Reductions against plain arithmetic, at every alignment and with every aliasing allowed.

use std::sync::Arc;
use tutti_abi::raw::{ElementType, Operation, Reduction};
use tutti_datatype::{Basic, Datatype, Error, Op, UserReduction};

/// `left op right`, having checked that it is the same whichever operand is overwritten.
fn combined(reduction: *const Reduction, left: &[u8], right: &[u8]) -> Vec<u8> {
    let len = left.len();
    let results = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 3), (2, 5)].map(|(out, shift)| {
        let mut rooms =
            [left, right, left].map(|data| [&vec![0; shift], data, &[0xee; 8]].concat());
        let at = rooms.each_mut().map(|room| room[shift..].as_mut_ptr());
        // SAFETY: all three hold `len` bytes, and `out` is an operand exactly or apart from both.
        unsafe { ((*reduction).combine)(reduction, at[0], at[1], at[out], len) };
        assert_eq!(rooms[out][shift + len..], [0xee; 8]);
        rooms[out][shift..][..len].to_vec()
    });
    assert!(results.iter().all(|result| *result == results[0]));
    results[0].clone()
}

/// Small numbers of either sign, with many zeros and ties.
fn numbers(seed: u64, count: usize) -> impl Iterator<Item = i8> {
    (0..count as u64).map(move |n| {
        let mixed = ((n * n + seed * n + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as i8;
        if n % 2 == 0 { mixed } else { mixed % 2 }
    })
}

fn check<T: Copy>(
    op: Op,
    basic: Basic,
    make: fn(i8) -> T,
    bytes: fn(T) -> Vec<u8>,
    f: fn(T, T) -> T,
) {
    for count in [0, 1, 2, 15, 16, 17, 128, 301] {
        let [left, right] = [3, 77].map(|seed| numbers(seed, count).map(make).collect::<Vec<_>>());
        let packed = |values: &[T]| values.iter().copied().flat_map(bytes).collect::<Vec<_>>();
        let expected: Vec<T> = left.iter().zip(&right).map(|(&a, &b)| f(a, b)).collect();
        let got = combined(op.on(basic).unwrap(), &packed(&left), &packed(&right));
        assert_eq!(got, packed(&expected), "{op:?} on {count} of {basic:?}");
    }
}

macro_rules! each {
    ($($basic:ident $number:ty),* => $operations:tt) => {$(each!(@ $basic $number, $operations);)*};
    (@ $basic:ident $number:ty, {$($op:ident $f:expr,)*}) => {$(
        check::<$number>(Op::$op, Basic::$basic, |n| n as _, |n| n.to_ne_bytes().into(), $f);
    )*};
}

#[test]
fn integers_wrap_and_keep_their_signedness() {
    each!(Int8 i8, Uint8 u8, Short i16, UnsignedShort u16, Int i32, Unsigned u32, Long i64,
          UnsignedLong u64, Aint i64, Integer i32, Integer16 i128 => {
        Sum |a, b| a.wrapping_add(b),
        Prod |a, b| a.wrapping_mul(b),
        Min |a, b| a.min(b),
        Max |a, b| a.max(b),
        Band |a, b| a & b,
        Bor |a, b| a | b,
        Bxor |a, b| a ^ b,
        Replace |_, b| b,
        NoOp |a, _| a,
    });
}

#[test]
fn anything_but_zero_is_true() {
    each!(CBool u8, Short i16, Logical i32, Uint64 u64, Aint i64, Logical16 i128 => {
        Land |a, b| (a != 0 && b != 0).into(),
        Lor |a, b| (a != 0 || b != 0).into(),
        Lxor |a, b| ((a != 0) != (b != 0)).into(),
    });
}

#[test]
fn reals_and_complex_numbers() {
    each!(Float f32, Double f64, Real8 f64 => {
        Sum |a, b| a + b,
        Prod |a, b| a * b,
        Min |a, b| a.min(b),
        Max |a, b| a.max(b),
    });
    let make = |n| [f64::from(n), f64::from(n % 7) + 0.5];
    let bytes = |z: [f64; 2]| z.map(f64::to_ne_bytes).concat();
    check(Op::Sum, Basic::DoubleComplex, make, bytes, |a, b| [a[0] + b[0], a[1] + b[1]]);
    check(Op::Prod, Basic::DoubleComplex, make, bytes, |[a, b], [c, d]| {
        [a * c - b * d, a * d + b * c]
    });
}

#[test]
fn long_doubles() {
    let bytes = |value: f64| {
        let bits = u128::from(value.to_bits());
        let (exponent, fraction) = ((bits >> 52 & 0x7ff) + 15360, bits & ((1 << 52) - 1));
        let (sign, magnitude) = match cfg!(target_arch = "x86_64") {
            true => (bits >> 63 << 79, exponent << 64 | 1 << 63 | fraction << 11),
            false => (bits >> 63 << 127, exponent << 112 | fraction << 60),
        };
        (sign | if value == 0.0 { 0 } else { magnitude }).to_ne_bytes().into()
    };
    check(Op::Sum, Basic::LongDouble, f64::from, bytes, |a, b| a + b);
    check(Op::Prod, Basic::LongDouble, f64::from, bytes, |a, b| a * b);
    check(Op::Min, Basic::LongDouble, f64::from, bytes, f64::min);
    check(Op::Max, Basic::LongDouble, f64::from, bytes, f64::max);
}

#[test]
fn a_tie_goes_to_the_lower_index() {
    let make = |n| (i16::from(n % 3), i32::from(n));
    let bytes = |(value, at): (i16, i32)| [&value.to_ne_bytes()[..], &at.to_ne_bytes()].concat();
    check(Op::Minloc, Basic::ShortInt, make, bytes, |a, b| a.min(b));
    check(
        Op::Maxloc,
        Basic::ShortInt,
        make,
        bytes,
        |a, b| if a.0 == b.0 { a.min(b) } else { a.max(b) },
    );
}

#[test]
fn every_kernel_takes_whole_elements_and_the_rest_are_refused() {
    for (op, basic) in Op::ALL[..12].iter().flat_map(|op| Basic::ALL.map(|basic| (op, basic))) {
        match op.on(basic) {
            Ok(reduction) => assert_eq!(reduction.element_bytes, basic.size(), "{op:?} {basic:?}"),
            Err(Error::UnsupportedOp { .. }) => panic!("{op:?} {basic:?}"),
            Err(_) => {}
        }
    }
    for (op, basic) in [
        (Op::Band, Basic::Double),
        (Op::Max, Basic::Complex),
        (Op::Sum, Basic::Byte),
        (Op::Land, Basic::Integer),
        (Op::Maxloc, Basic::Int),
        (Op::Sum, Basic::TwoInt),
    ] {
        assert!(matches!(op.on(basic), Err(Error::UndefinedOp { .. })), "{op:?} {basic:?}");
    }
    let [int, float] = [Basic::Int, Basic::Float].map(Datatype::predefined);
    let column = Datatype::vector(3, 1, 2, &int).unwrap();
    assert_eq!(Op::Sum.on_datatype(&column).unwrap().element_bytes, 4);
    let mixed = Datatype::structure(&[1, 1], &[0, 4], &[int, float]).unwrap();
    assert!(Op::Sum.on_datatype(&mixed).is_err() && Op::Replace.on_datatype(&mixed).is_ok());
}

#[test]
fn a_user_function_sees_aligned_operands_in_its_own_layout() {
    let int = Datatype::predefined(Basic::Int);
    let pair = |places: [i64; 2]| Datatype::indexed_block(1, places.into(), &int).unwrap();
    let resized = |extent, old: Arc<Datatype>| Datatype::resized(0, extent, &old).unwrap();
    for (datatype, places) in [
        (pair([0, 1]), [0, 1]),
        (pair([5, 6]), [5, 6]),
        (pair([2, -3]), [2, -3]),
        (resized(4, pair([0, 9000])), [0, 9000]),
        (resized(-8, pair([0, 1])), [0, 1]),
    ] {
        let extent = datatype.extent() as isize / 4;
        let user = UserReduction::new(datatype, false, move |left, right, count| {
            let (left, right) = (left.cast::<i32>(), right.cast::<i32>());
            assert!(left.is_aligned() && right.is_aligned());
            for at in (0..count as isize).flat_map(|n| places.map(|place| n * extent + place)) {
                // SAFETY: the datatype has an integer there.
                unsafe {
                    *right.wrapping_offset(at) =
                        *left.wrapping_offset(at) * 3 - *right.wrapping_offset(at)
                }
            }
        });
        let packed =
            |f: fn(i32) -> i32| (0..10_000).map(f).flat_map(i32::to_ne_bytes).collect::<Vec<_>>();
        assert_eq!(combined(user.raw(), &packed(|n| n), &packed(|n| 7 - n)), packed(|n| 4 * n - 7));
    }
}

#[test]
fn a_built_in_reduction_names_its_operation_and_type_and_a_users_does_not() {
    let described = |reduction: &Reduction| (reduction.operation(), reduction.element_type());
    for (op, basic, expected) in [
        (Op::Sum, Basic::Int, (Operation::SUM, ElementType::INT32)),
        (Op::Sum, Basic::Unsigned, (Operation::SUM, ElementType::UINT32)),
        (Op::Max, Basic::Float, (Operation::MAX, ElementType::FLOAT32)),
        (Op::Min, Basic::Aint, (Operation::MIN, ElementType::INT64)),
        (Op::Prod, Basic::CDoubleComplex, (Operation::PROD, ElementType::FLOAT64_COMPLEX)),
        (Op::Lxor, Basic::CBool, (Operation::LXOR, ElementType::UINT8)),
        (Op::Bor, Basic::Byte, (Operation::BOR, ElementType::UINT8)),
        (Op::Minloc, Basic::DoubleInt, (Operation::MINLOC, ElementType::FLOAT64_INT32)),
        (Op::Maxloc, Basic::TwoReal, (Operation::MAXLOC, ElementType::FLOAT32_FLOAT32)),
    ] {
        assert_eq!(described(op.on(basic).unwrap()), expected, "{op:?} on {basic:?}");
    }
    for op in Op::ALL.into_iter().filter(|op| ![Op::Replace, Op::NoOp].contains(op)) {
        for (operation, element) in
            Basic::ALL.iter().filter_map(|&it| op.on(it).ok()).map(described)
        {
            assert!(operation != Operation::OTHER && element != ElementType::OTHER, "{op:?}");
        }
    }
    let users = UserReduction::new(Datatype::predefined(Basic::Int), true, |_, _, _| {});
    // SAFETY: `users` is alive.
    assert_eq!(described(unsafe { &*users.raw() }), (Operation::OTHER, ElementType::OTHER));
}
