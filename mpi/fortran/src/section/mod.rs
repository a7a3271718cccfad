//! Array sections that have gaps, as buffers.
//!
//! A blocking call works on a packed copy. Another gets a datatype that follows the section if it
//! can, and otherwise a copy that its request fills at each start and stores on completion.

mod converted;
mod datatype;
mod device;
mod shape;
mod staged;

use crate::entries::Datatype;
use crate::entries::facts::ERR_BUFFER;
use crate::handle::Handle;
use crate::{Address, error, read};
pub use converted::Converted;
use datatype::Made;
use shape::Shape;

/// How long a call uses its buffers.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    FirstElement,
    DuringCall,
    /// For as long as the request that it makes, persistent or not.
    WithRequest,
    Lasting,
}

/// A section's elements without the gaps.
struct Packed {
    shape: Shape,
    /// Aligned for any element.
    copy: Vec<u128>,
    is_written: bool,
    is_on_device: bool,
}

impl Packed {
    /// Calls `transfer` with each stretch of the section, its place in the copy, and its length.
    fn each(&mut self, transfer: impl Fn(Address, Address, usize)) {
        let mut next = self.copy.as_mut_ptr().cast::<u8>();
        self.shape.for_each(&mut |stretch, len| {
            transfer(stretch, next, len);
            next = next.wrapping_add(len);
        });
    }

    fn fill(&mut self) {
        if self.is_on_device {
            return device::fill(self);
        }
        // SAFETY: the program's word for the section, and the copy has its size.
        self.each(|stretch, copy, len| unsafe { copy.copy_from(stretch, len) });
    }

    fn store(&mut self) {
        if self.is_written && self.is_on_device {
            device::store(self, None);
        } else if self.is_written {
            // SAFETY: the program's word for the section, and the copy has its size.
            self.each(|stretch, copy, len| unsafe { stretch.copy_from(copy, len) });
        }
    }
}

/// The buffers of one call.
pub struct Sections {
    duration: Use,
    copies: Vec<Packed>,
    /// Each with its Fortran handle, whose address the call is given.
    datatypes: Vec<(Made, Box<i32>)>,
    is_refused: bool,
}

impl Sections {
    #[inline]
    pub fn new(duration: Use) -> Self {
        Self { duration, copies: Vec::new(), datatypes: Vec::new(), is_refused: false }
    }

    pub unsafe fn buffer(&mut self, descriptor: Address, is_written: bool) -> Address {
        // SAFETY: the program's word.
        let shape = match unsafe { Shape::of(descriptor) } {
            Ok(shape) => shape,
            Err(first) => return first,
        };
        if matches!(self.duration, Use::FirstElement | Use::Lasting) {
            self.is_refused |= self.duration == Use::Lasting;
            return shape.first;
        }
        let (copy, is_on_device) = (vec![0; shape.size().div_ceil(16)], device::holds(&shape));
        let mut packed = Packed { copy, shape, is_written, is_on_device };
        packed.fill();
        let first = packed.copy.as_mut_ptr().cast();
        self.copies.push(packed);
        first
    }

    /// Returns what to pass as the buffer, the count and the datatype. With `partitions`, the count
    /// is that of each.
    pub unsafe fn region(
        &mut self,
        descriptor: Address,
        is_written: bool,
        (count, is_wide): (Address, bool),
        datatype: Address,
        partitions: Option<i32>,
    ) -> (Address, Address, Address) {
        /// Its lower half serves as an `INTEGER`.
        static ONE: i64 = 1;
        // SAFETY: the program's word.
        unsafe {
            let shape = match Shape::of(descriptor) {
                Ok(shape) => shape,
                Err(first) => return (first, count, datatype),
            };
            let items = if is_wide { read(count) } else { i64::from(read::<i32>(count)) };
            let items = usize::try_from(items).ok().filter(|_| self.duration != Use::DuringCall);
            let item = Datatype::from_fortran(read(datatype));
            let made = items.and_then(|items| match partitions {
                Some(partitions @ 2..) => Made::partition(&shape, partitions as usize, items, item),
                _ => Made::following(&shape, items, item),
            });
            let Some(made) = made else {
                return (self.buffer(descriptor, is_written), count, datatype);
            };
            let mut handle = Box::new(made.0.to_fortran());
            let place = (&raw mut *handle).cast();
            self.datatypes.push((made, handle));
            (shape.first, (&raw const ONE).cast_mut().cast(), place)
        }
    }

    /// Makes the call, which takes a place for its error code. `request` is null if it has none.
    #[inline]
    pub unsafe fn pass(mut self, name: &str, request: Address, call: &dyn Fn(Address)) -> i32 {
        if self.is_refused {
            let cure = "cannot keep an array section that has gaps; pass a contiguous array";
            return error::raise(ERR_BUFFER, &format!("{name} {cure}"));
        }
        let mut code = 0;
        if self.copies.is_empty() || request.is_null() {
            call((&raw mut code).cast());
            self.copies.iter_mut().for_each(Packed::store);
            return code;
        }
        let copies = staged::Copies::new(self.copies);
        call((&raw mut code).cast());
        // SAFETY: the program's word.
        if code == 0 { unsafe { copies.attach(request) } } else { code }
    }
}
