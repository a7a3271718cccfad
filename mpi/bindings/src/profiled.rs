//! The way that a call takes while the profile is on.

use crate::abi::{RequestArray, facts};
use crate::enter::catching;
use std::ffi::c_int;
use tutti_engine::Handle;
use tutti_engine::profile::{self, Arguments, Function, Return};
use tutti_engine::request::Requests;

/// Defines an exported function that jumps to `$body`, or under the profile to `$profiled`. That gets a
/// [`Link`] as a further argument, in registers that no MPI function uses.
macro_rules! exported {
    ($name:ident, $body:ident, $profiled:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            #[cfg(target_arch = "aarch64")]
            std::arch::naked_asm!(
                "adrp x16, {is_on}",
                "ldrb w16, [x16, :lo12:{is_on}]",
                "cbnz w16, 2f",
                "b {body}",
                "2: mov x16, sp",
                "fmov d0, x16",
                "fmov d1, x30",
                "b {profiled}",
                is_on = sym tutti_engine::profile::IS_ON,
                body = sym $body,
                profiled = sym $profiled,
            );
            #[cfg(target_arch = "x86_64")]
            std::arch::naked_asm!(
                "cmp byte ptr [rip + {is_on}], 0",
                "je {body}",
                "movq xmm0, rsp",
                "jmp {profiled}",
                is_on = sym tutti_engine::profile::IS_ON,
                body = sym $body,
                profiled = sym $profiled,
            );
        }
    };
}
pub(crate) use exported;

/// The way back from an exported function, as it was on entry.
#[repr(C)]
pub struct Link {
    stack_pointer: f64,
    #[cfg(target_arch = "aarch64")]
    link_register: f64,
}

impl Link {
    /// # Safety
    /// It is from [`exported`], whose call is in progress.
    #[inline(always)]
    unsafe fn follow(self) -> Return {
        let stack = std::ptr::with_exposed_provenance(self.stack_pointer.to_bits() as usize);
        #[cfg(target_arch = "aarch64")]
        return Return { address: self.link_register.to_bits() as usize, stack };
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the call has pushed its return address there.
        return unsafe { Return { address: *stack, stack: stack.add(1) } };
    }
}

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
/// `link` is from [`exported`], and the requests are as for [`RequestArray::new`].
#[inline(always)]
pub unsafe fn profiled_inline(
    function: &'static Function,
    link: Link,
    arguments: impl Fn() -> Arguments,
    Given { first, count, are_made }: Given,
    body: impl FnOnce() -> c_int,
) -> c_int {
    let count = if first.is_null() { 0 } else { count.max(0) as usize };
    // SAFETY: the caller's promise.
    unsafe {
        let get = move |index| {
            RequestArray::new(first, count, "").map_or(Handle::NULL, |it| it.get(index))
        };
        let requests = profile::Requests { count, are_made: are_made && count > 0, get };
        let from = link.follow();
        catching(
            function.name,
            #[inline(always)]
            move || profile::call(function, from, (arguments, requests), body),
        )
    }
}

/// [`profiled_inline`], shared by all the calls whose speed does not matter.
///
/// # Safety
/// As there.
#[inline(never)]
pub unsafe fn profiled(
    function: &'static Function,
    link: Link,
    arguments: &dyn Fn() -> Arguments,
    given: Given,
    body: &mut dyn FnMut() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise.
    unsafe { profiled_inline(function, link, arguments, given, body) }
}
