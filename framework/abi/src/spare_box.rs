//! The memory of a future that has ended, kept for the next one.

use std::alloc::{Layout, dealloc};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::ptr::NonNull;

/// Lets a run of like operations do without the allocator, which is a tenth of a short collective's work.
#[derive(Default)]
pub struct SpareBox(Cell<Option<Allocation>>);

/// Memory of the global allocator that holds no value.
struct Allocation {
    start: NonNull<u8>,
    layout: Layout,
}

impl SpareBox {
    /// The memory that was kept last, if it suits a `T` exactly, or else new memory.
    #[inline(always)]
    pub fn take<T>(&self) -> Box<MaybeUninit<T>> {
        match self.0.take().filter(|spare| spare.layout == Layout::new::<T>()) {
            // SAFETY: it was allocated with that layout, and passes to the box.
            Some(spare) => unsafe {
                Box::from_raw(std::mem::ManuallyDrop::new(spare).start.as_ptr().cast())
            },
            None => Box::new_uninit(),
        }
    }

    /// Drops the value, and keeps its memory.
    #[inline(always)]
    pub fn keep<T: ?Sized>(&self, value: Pin<Box<T>>) {
        let layout = Layout::for_value::<T>(&value);
        // SAFETY: the value is dropped where it is, as its pin demands, and is not used again.
        let start = unsafe {
            let value = NonNull::from(Box::leak(Pin::into_inner_unchecked(value)));
            value.drop_in_place();
            value.cast()
        };
        if layout.size() > 0 {
            self.0.set(Some(Allocation { start, layout }));
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: a box allocated it with that layout.
        unsafe { dealloc(self.start.as_ptr(), self.layout) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::any::Any;
    use std::rc::Rc;

    #[test]
    fn a_value_is_dropped_at_once_and_its_memory_goes_only_to_one_of_the_same_layout() {
        #[repr(align(256))]
        struct Wide;
        let (spare, owner) = (SpareBox::default(), Rc::new(()));
        let first: Pin<Box<dyn Any>> = Box::pin((owner.clone(), [0usize; 31]));
        let address = (&raw const *first).addr();
        spare.keep(first);
        spare.keep(Box::pin(()));
        assert_eq!(Rc::strong_count(&owner), 1);
        let second = spare.take::<[usize; 32]>();
        assert_eq!(second.as_ptr().addr(), address);
        spare.keep(Box::into_pin(second));
        let third = spare.take::<(Wide, u8)>();
        assert!(third.as_ptr().is_aligned());
        assert!(spare.0.take().is_none());
    }
}
