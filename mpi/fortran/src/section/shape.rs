//! Where the elements of an array section lie.

use crate::Address;

/// gfortran's descriptor since release 8. A [`Dimension`] for each subscript follows it.
#[repr(C)]
pub struct Descriptor {
    first: Address,
    offset: isize,
    element_size: usize,
    version: i32,
    rank: u8,
    kind_and_attributes: [u8; 3],
    /// The bytes in a stride of 1.
    span: isize,
}

impl Descriptor {
    /// For dimensions whose strides are in bytes.
    pub fn new(first: Address, element_size: usize, rank: u8) -> Self {
        let kind_and_attributes = [0; 3];
        Self { first, offset: 0, element_size, version: 0, rank, kind_and_attributes, span: 1 }
    }
}

#[repr(C)]
pub struct Dimension {
    pub stride: isize,
    pub lowest: isize,
    pub highest: isize,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    /// In bytes.
    pub stride: isize,
}

/// A section with gaps, or out of order.
pub struct Shape {
    pub first: Address,
    pub element_size: usize,
    /// The fastest first. None is empty.
    pub axes: Vec<Axis>,
}

impl Shape {
    /// Fails with the address of a section that C can use as it is.
    #[inline]
    pub unsafe fn of(descriptor: Address) -> Result<Self, Address> {
        let descriptor = descriptor.cast::<Descriptor>();
        // SAFETY: the program's word. A scalar's span is not set, and not read.
        let (first, element_size, axes) = unsafe {
            let dimensions = descriptor.add(1).cast::<Dimension>();
            let axes = (0..(*descriptor).rank.into()).map(move |index| {
                let Dimension { stride, lowest, highest } = dimensions.add(index).read();
                let span = Some((*descriptor).span).filter(|&span| span != 0);
                let span = span.unwrap_or((*descriptor).element_size as isize);
                Axis { len: (highest - lowest + 1).max(0) as usize, stride: stride * span }
            });
            ((*descriptor).first, (*descriptor).element_size, axes)
        };
        let follows = |size, axis: Axis| {
            (axis.len == 1 || axis.stride == size as isize).then_some(size * axis.len)
        };
        // The last axis of an array of assumed size is empty too.
        let is_empty = || element_size == 0 || axes.clone().any(|axis| axis.len == 0);
        match axes.clone().try_fold(element_size, follows).is_some() || is_empty() {
            true => Err(first),
            false => Ok(Self { first, element_size, axes: axes.collect() }),
        }
    }

    pub fn size(&self) -> usize {
        self.axes.iter().map(|axis| axis.len).product::<usize>() * self.element_size
    }

    /// Visits each stretch of memory in the order of the elements, with its length.
    pub fn for_each(&self, visit: &mut impl FnMut(Address, usize)) {
        self.walk(self.first, &self.axes, visit);
    }

    fn walk(&self, first: Address, axes: &[Axis], visit: &mut impl FnMut(Address, usize)) {
        match *axes {
            [] => visit(first, self.element_size),
            [Axis { len, stride }] if stride == self.element_size as isize => {
                visit(first, len * self.element_size)
            }
            [ref faster @ .., Axis { len, stride }] => (0..len as isize)
                .for_each(|index| self.walk(first.wrapping_offset(index * stride), faster, visit)),
        }
    }
}
