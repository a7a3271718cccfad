//! A fault to plant in the raw table of a new PML: it completes its first send a second time.

use std::cell::Cell;
use tutti_abi::raw::*;

thread_local!(static FIRST: Cell<*mut Request> = const { Cell::new(std::ptr::null_mut()) });

fn sound() -> PmlTable {
    tutti_abi::pml::table::<crate::Plain>()
}

pub fn table() -> PmlTable {
    PmlTable { send, ..sound() }
}

unsafe extern "C" fn send(pml: Instance, request: *mut Request) {
    match unsafe { FIRST.get().as_mut() } {
        Some(first) => first.outcome = Outcome::DONE,
        None => FIRST.set(request),
    }
    unsafe { (sound().send)(pml, request) }
}
