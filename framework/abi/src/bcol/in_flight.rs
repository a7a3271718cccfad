//! A call's future behind a handle of one word, in one allocation.

use crate::SpareBox;
use crate::raw::{Instance, Outcome};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

type Advance = unsafe fn(Instance) -> Outcome;

/// `advance` comes first, where it is found without knowing `F`.
#[repr(C)]
struct InFlight<'a, F> {
    advance: Advance,
    spare: &'a SpareBox,
    future: F,
}

/// The box comes first, so that the future is made in it and not copied there.
#[inline(always)]
pub fn new<F: Future<Output = Outcome>>(spare: &SpareBox, make: impl FnOnce() -> F) -> Instance {
    let whole =
        Box::write(spare.take(), InFlight { advance: advance_as::<F>, spare, future: make() });
    Instance(Box::into_raw(whole).cast())
}

/// Polls the future, and drops it if it has ended.
///
/// # Safety
/// `operation` came from [`new`], has not ended, and is in no other call. What it borrows is alive.
#[inline(always)]
pub unsafe fn advance(operation: Instance) -> Outcome {
    // SAFETY: the caller's promise.
    unsafe { (*operation.get::<Advance>())(operation) }
}

unsafe fn advance_as<F: Future<Output = Outcome>>(operation: Instance) -> Outcome {
    // SAFETY: `new` stored this function beside an `F`, which stays in its box until it is dropped.
    unsafe {
        let future = Pin::new_unchecked(&mut operation.get_mut::<InFlight<F>>().future);
        let Poll::Ready(outcome) = future.poll(&mut Context::from_waker(Waker::noop())) else {
            return Outcome::PENDING;
        };
        let whole = operation.into_inner::<InFlight<F>>();
        let spare = whole.spare;
        spare.keep(Box::into_pin(whole));
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::rc::Rc;

    #[test]
    fn a_future_of_any_alignment_is_polled_to_its_end_and_then_freed() {
        #[repr(align(128))]
        struct Wide(#[expect(dead_code)] Rc<()>);
        let owner = Rc::new(());
        let (mut polls, wide) = (0, Wide(owner.clone()));
        let spare = SpareBox::default();
        let operation = new(&spare, || {
            std::future::poll_fn(move |_| {
                polls += usize::from((&raw const wide).is_aligned());
                if polls < 3 { Poll::Pending } else { Poll::Ready(Outcome::TRUNCATED) }
            })
        });
        // SAFETY: the third poll is the first that ends it.
        let steps = [(); 3].map(|()| (unsafe { advance(operation) }, Rc::strong_count(&owner)));
        assert_eq!(steps, [(Outcome::PENDING, 2), (Outcome::PENDING, 2), (Outcome::TRUNCATED, 1)]);
    }
}
