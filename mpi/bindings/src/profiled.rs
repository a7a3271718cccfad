//! The way that a call takes while the profile is on.

use crate::abi::{RequestArray, facts};
use crate::enter::catching;
use std::ffi::c_int;
use tutti_engine::Handle;
use tutti_engine::profile::{self, Arguments, Function};
use tutti_engine::request::Requests;

/// Defines an exported function that jumps to `$body`, or under the profile to `$profiled`. That gets the
/// address of the return address as a further argument, in a register that no MPI function uses.
macro_rules! exported {
    ($name:ident, $body:ident, $profiled:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                "cmp byte ptr [rip + {is_on}], 0",
                "je {body}",
                "movq xmm0, rsp",
                "jmp {profiled}",
                is_on = sym tutti_engine::profile::IS_ON,
                body = sym $body,
                profiled = sym $profiled,
            )
        }
    };
}
pub(crate) use exported;

/// The requests among a call's arguments.
pub struct Given {
    pub first: *mut facts::Request,
    pub count: c_int,
    pub are_made: bool,
}

impl Given {
    pub const NONE: Self = Self { first: std::ptr::null_mut(), count: 0, are_made: false };
}

/// # Safety
/// `return_slot` is from [`exported`], and the requests are as for [`RequestArray::new`].
#[inline(never)]
pub unsafe fn profiled(
    function: &'static Function,
    return_slot: f64,
    arguments: &Arguments,
    Given { first, count, are_made }: Given,
    body: &mut dyn FnMut() -> c_int,
) -> c_int {
    let count = if first.is_null() { 0 } else { count.max(0) as usize };
    // SAFETY: the caller's promise.
    unsafe {
        let get =
            |index| RequestArray::new(first, count, "").map_or(Handle::NULL, |it| it.get(index));
        let requests = profile::Requests { count, are_made: are_made && count > 0, get: &get };
        let return_slot = std::ptr::with_exposed_provenance(return_slot.to_bits() as usize);
        catching(function.name, || {
            profile::call(function, return_slot, (arguments, requests), body)
        })
    }
}
