//! Limits, refusals and the record of how a type was made.

use std::sync::Arc;
use tutti_abi::Target;
use tutti_datatype::{Basic, Codes, Combiner, Datatype, Dimension, Distribution, Error, Order};

const CODES: Codes = Codes {
    undefined: -1,
    order_c: 100,
    order_fortran: 101,
    distribute_none: 102,
    distribute_block: 103,
    distribute_cyclic: 104,
    distribute_default_darg: 105,
};

fn int() -> Arc<Datatype> {
    Datatype::predefined(Basic::Int)
}

#[test]
fn the_tables_agree_with_the_objects() {
    for basic in Basic::ALL {
        let made = Datatype::predefined(basic);
        assert_eq!(
            (made.size(), made.extent() as usize, made.is_contiguous(2), made.as_basic()),
            (basic.size(), basic.extent(), basic.is_contiguous(), Some(basic)),
        );
    }
}

#[test]
fn a_type_of_terabytes_takes_no_memory_and_seeks_at_once() {
    // A stride of zero lets a few bytes stand for all of it.
    let row = Datatype::vector(2, 1, 2, &int()).unwrap();
    let huge = Datatype::hvector(1 << 40, 1, 0, &row).unwrap();
    assert_eq!(huge.size(), 8 << 40);
    let mut memory: Vec<u8> = (0..12).collect();
    // SAFETY: every element lies within the twelve bytes.
    let data = unsafe { Target::from_raw(huge.buffer(memory.as_mut_ptr(), 1)) };
    assert_eq!(data.slice((8 << 40) - 10, 10).to_vec(), [10, 11, 0, 1, 2, 3, 8, 9, 10, 11]);
}

#[test]
fn absolute_addresses_work_from_a_null_base() {
    let (first, second) = (Box::new(7i32), 9i32);
    let places = [&raw const *first, &raw const second].map(|at| at.expose_provenance() as i64);
    let both = Datatype::hindexed_block(1, places.into(), &int()).unwrap();
    // SAFETY: the type names two live integers, which are only read.
    let data = unsafe { tutti_abi::Source::from_raw(both.buffer(std::ptr::null_mut(), 1)) };
    assert_eq!(data.to_vec(), [7i32.to_ne_bytes(), 9i32.to_ne_bytes()].concat());
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let refusal = |made: Result<Arc<Datatype>, Error>| made.unwrap_err().to_string();
    assert_eq!(Datatype::contiguous(-1, &int()).unwrap_err(), Error::NegativeCount(-1));
    for made in [
        Datatype::contiguous(i64::MAX / 2, &int()),
        Datatype::vector(2, 1, i64::MAX / 2, &int()),
        Datatype::hindexed(vec![1, 1], vec![i64::MIN, 0], &int()),
        Datatype::resized(i64::MAX, 1, &int()),
        Datatype::subarray(&[1 << 40; 2], &[1; 2], &[0; 2], Order::C, &int()),
    ] {
        assert_eq!(made.unwrap_err(), Error::Overflow);
    }
    assert!(refusal(Datatype::indexed(vec![-2], vec![0], &int())).contains("block length is -2"));
    let beyond = Datatype::subarray(&[4], &[3], &[2], Order::C, &int());
    assert_eq!(refusal(beyond), "a subarray's start is 2, and must be from 0 to 1");
    let axis = Dimension { size: 9, distribution: Distribution::Block(Some(2)), processes: 2 };
    assert!(refusal(Datatype::darray(3, 0, &[axis], Order::C, &int())).contains("has 2 places"));
    assert!(refusal(Datatype::darray(2, 0, &[axis], Order::C, &int())).contains("argument is 2"));
    assert!(refusal(Datatype::f90_real(Some(40), None)).contains("precision is 40"));
}

#[test]
fn contents_follow_the_form_of_the_constructor() {
    let hvector = Datatype::hvector(2, 3, 40, &int()).unwrap();
    let small = hvector.contents(&CODES);
    assert_eq!((small.integers, small.addresses), (vec![2, 3], vec![40]));
    assert_eq!(
        (hvector.combiner(), small.datatypes[0].as_basic()),
        (Combiner::Hvector, Some(Basic::Int))
    );

    let axis = Dimension { size: 9, distribution: Distribution::Cyclic(None), processes: 2 };
    let darray = Datatype::darray(2, 1, &[axis], Order::Fortran, &int()).unwrap();
    assert_eq!(darray.contents(&CODES).integers, [2, 1, 1, 9, 104, 105, 2, 101]);
    darray.mark_large();
    let large = darray.contents(&CODES);
    assert_eq!((large.integers, large.large_counts), (vec![2, 1, 1, 104, 105, 2, 101], vec![9]));

    let real = Datatype::f90_real(Some(10), None).unwrap();
    assert_eq!((real.size(), real.contents(&CODES).integers), (8, vec![10, -1]));
    let extended = if cfg!(target_arch = "x86_64") { Basic::LongDouble } else { Basic::Real16 };
    assert_eq!(Datatype::f90_real(Some(16), None).unwrap().uniform(), Some(extended));
    assert_eq!(Datatype::f90_integer(10).unwrap().size(), 8);
}

#[test]
fn external32_has_its_own_sizes_and_formats() {
    let round_trip = |basic, native: &[u8], external: &[u8]| {
        let (datatype, mut out) = (Datatype::predefined(basic), vec![0; external.len()]);
        datatype.pack_external(native.into(), &mut out);
        assert_eq!((out.as_slice(), datatype.external_size()), (external, external.len()));
        let mut back = vec![0x55; native.len()];
        datatype.unpack_external(external, back.as_mut_slice().into());
        assert_eq!(back, native);
    };
    round_trip(Basic::Long, &(-2i64).to_ne_bytes(), &(-2i32).to_be_bytes());
    round_trip(Basic::UnsignedLong, &0xf000_0001u64.to_ne_bytes(), &[0xf0, 0, 0, 1]);
    let parts = [1.5f32, -2.0];
    let (native, external) = (parts.map(f32::to_ne_bytes), parts.map(f32::to_be_bytes));
    round_trip(Basic::Complex, native.as_flattened(), external.as_flattened());
    // -1.5, as x87 and as binary128.
    let (x87, quad) = (0xbfff_c000u128 << 48, 0xbfff_8000u128 << 96);
    let native = if cfg!(target_arch = "x86_64") { x87 } else { quad };
    round_trip(Basic::LongDouble, &native.to_ne_bytes(), &quad.to_be_bytes());
}
