//! Other compilers' array descriptors, rewritten as gfortran's.

use super::shape::{Descriptor, Dimension};
use crate::Address;
use std::mem::MaybeUninit;

/// Intel's limit. The standard's is 15.
const MOST_AXES: u8 = 31;

#[repr(C)]
pub struct Converted {
    descriptor: Descriptor,
    dimensions: [Dimension; MOST_AXES as usize],
}

/// flang's `CFI_cdesc_t`. Each axis follows as its lower bound, extent and stride.
#[repr(C)]
struct OfFlang {
    first: Address,
    element_size: usize,
    version: i32,
    rank: u8,
    kind_and_attributes: [u8; 3],
}

/// Intel's own descriptor. Each axis follows as its extent, stride and lower bound.
#[repr(C)]
struct OfIntel {
    first: Address,
    element_size: usize,
    offset: isize,
    flags: usize,
    rank: usize,
    reserved: usize,
}

impl Converted {
    pub const ROOM: MaybeUninit<Self> = MaybeUninit::uninit();

    pub unsafe fn from_flang(given: Address, room: &mut MaybeUninit<Self>) -> Address {
        let given = given.cast::<OfFlang>();
        // SAFETY: the program's word.
        unsafe {
            let OfFlang { first, element_size, rank, .. } = given.read();
            let axes = given.add(1).cast::<[isize; 3]>();
            let axes = (0..rank.into()).map(|index| axes.add(index).read());
            Self::fill(room, first, element_size, axes.map(|[_, extent, stride]| (extent, stride)))
        }
    }

    pub unsafe fn from_intel(given: Address, room: &mut MaybeUninit<Self>) -> Address {
        let given = given.cast::<OfIntel>();
        // SAFETY: the program's word. The compiler need not set the fields that are not read.
        unsafe {
            let (first, element_size) = ((*given).first, (*given).element_size);
            let axes = given.add(1).cast::<[isize; 3]>();
            let axes = (0..(*given).rank).map(|index| axes.add(index).read());
            Self::fill(room, first, element_size, axes.map(|[extent, stride, _]| (extent, stride)))
        }
    }

    /// `axes` are extents, with strides in bytes.
    fn fill(
        room: &mut MaybeUninit<Self>,
        first: Address,
        element_size: usize,
        axes: impl Iterator<Item = (isize, isize)>,
    ) -> Address {
        let (room, mut rank) = (room.as_mut_ptr(), 0);
        // SAFETY: these only write, and within the room.
        unsafe {
            for (highest, stride) in axes.take(MOST_AXES.into()) {
                let place = &raw mut (*room).dimensions[usize::from(rank)];
                place.write(Dimension { stride, lowest: 1, highest });
                rank += 1;
            }
            (&raw mut (*room).descriptor).write(Descriptor::new(first, element_size, rank));
        }
        room.cast()
    }
}
