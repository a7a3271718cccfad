//! The packed copies that belong to a request. The C library says when to fill and store them.

use super::Packed;
use crate::Address;
use crate::entries::Request;
use crate::handle::Slot;

// The steps of the engine's `request::Step`.
const FILL: i32 = 0;
const STORE: i32 = 1;

unsafe extern "C" {
    fn tutti_stage_request(
        request: Address,
        hook: unsafe extern "C" fn(Address, i32),
        state: Address,
    ) -> i32;
}

/// Each with what it held when the operation began, if the operation writes it.
pub struct Copies(Vec<(Packed, Vec<u128>)>);

impl Copies {
    /// It must come before the call, which may complete at once.
    pub(super) fn new(copies: Vec<Packed>) -> Self {
        let mut copies = Self(copies.into_iter().map(|packed| (packed, Vec::new())).collect());
        copies.remember();
        copies
    }

    fn remember(&mut self) {
        let written = self.0.iter_mut().filter(|(packed, _)| packed.is_written);
        written.for_each(|(packed, before)| before.clone_from(&packed.copy));
    }

    /// Gives them to the request whose Fortran handle is at `request`.
    pub(super) unsafe fn attach(self, request: Address) -> i32 {
        // SAFETY: the program's word, and the hook is given what it expects.
        unsafe {
            let mut handle = Slot::<Request>::new(request);
            tutti_stage_request(handle.address(), take_step, Box::into_raw(Box::new(self)).cast())
        }
    }
}

unsafe extern "C" fn take_step(copies: Address, step: i32) {
    let copies = copies.cast::<Copies>();
    // SAFETY: it came from `attach`, and the last step frees it.
    unsafe {
        match step {
            FILL => {
                (*copies).0.iter_mut().for_each(|(packed, _)| packed.fill());
                (*copies).remember();
            }
            STORE => {
                (*copies).0.iter_mut().for_each(|(packed, before)| store_changes(packed, before))
            }
            _ => drop(Box::from_raw(copies)),
        }
    }
}

/// The rest of the section may have been the program's to write meanwhile, or another request's.
fn store_changes(packed: &mut Packed, before: &[u128]) {
    let first = packed.copy.as_ptr().addr();
    if packed.is_written && packed.is_on_device {
        super::device::store(packed, Some(before));
    } else if packed.is_written {
        // SAFETY: the program's word for the section, and both copies have its size.
        packed.each(|stretch, copy, len| unsafe {
            let before = before.as_ptr().cast::<u8>().add(copy.addr() - first);
            for at in (0..len).filter(|&at| *copy.add(at) != *before.add(at)) {
                *stretch.add(at) = *copy.add(at);
            }
        });
    }
}
