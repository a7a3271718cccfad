//! Components in C: `include/tutti/component.h` says what each function does, and what its caller promises.
//!
//! The library has a root for each kind, over the table that the C code defines. Linking names one of them
//! as the component's.

mod bcol;
mod btl;
mod host;
mod pml;

use host::CHost;
use std::ffi::{CStr, c_char, c_void};
use tutti_abi::{Error, Host};

tutti_abi::export!(root "tutti_btl_root", btl: tutti_abi::btl::table::<btl::CBtl>());
tutti_abi::export!(root "tutti_pml_root", pml: tutti_abi::pml::table::<pml::CPml>());
tutti_abi::export!(root "tutti_bcol_root", bcol: tutti_abi::bcol::table::<bcol::CBcol>());

/// The C code's own state.
type Own = *mut c_void;
type Open = Option<unsafe extern "C" fn(*const CHost, *mut Own) -> *const c_char>;

unsafe extern "C" {
    /// Of the kind that the library is linked for.
    static tutti_entries: c_void;
}

/// Defines functions of the header's. A panic in one ends the job.
macro_rules! exported {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe)]
        unsafe extern "C" fn $name($($argument: $kind),*) $(-> $result)? {
            // SAFETY: the promises in the header.
            tutti_abi::__private::guard(|| unsafe { $body })
        }
    )*};
}
use exported;

/// An open component, whose table is a `T`.
struct Opened<T: 'static> {
    entries: &'static T,
    own: Own,
    _host: Box<CHost>,
}

impl<T> Opened<T> {
    /// `parts` gives the table's `open`, and whether it has all other entries that are not optional.
    fn new(host: Host, parts: impl Fn(&T) -> (Open, bool)) -> Result<Self, Error> {
        // SAFETY: the manifest, by which this kind was chosen, comes from the macro that defines the table.
        let entries = unsafe { &*(&raw const tutti_entries).cast::<T>() };
        let (Some(open), true) = parts(entries) else {
            return Err("its table lacks an entry that is not optional".into());
        };
        let (host, mut own) = (Box::new(CHost::new(host)), std::ptr::null_mut());
        // SAFETY: the promises in the header.
        unsafe { refusal(open(&*host, &mut own))? };
        Ok(Self { entries, own, _host: host })
    }
}

/// Calls an entry that [`Opened::new`] has seen to be there, or an optional one.
macro_rules! entry {
    ($opened:expr, $name:ident($($argument:expr),*)) => {
        $crate::entry!($opened, $name?($($argument),*)).expect("it is not optional")
    };
    ($opened:expr, $name:ident?($($argument:expr),*)) => {
        // SAFETY: the promises in the header.
        $opened.entries.$name.map(|entry| unsafe { entry($opened.own, $($argument),*) })
    };
}
use entry;

/// # Safety
/// It is a C string.
unsafe fn text_at(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(start) }.to_string_lossy().into()
}

/// # Safety
/// It is null, or a C string.
unsafe fn refusal(reason: *const c_char) -> Result<(), Error> {
    // SAFETY: the caller's promise.
    if reason.is_null() { Ok(()) } else { Err(unsafe { text_at(reason) }.into()) }
}

/// # Safety
/// Unless `len` is zero, so many bytes at `start` are valid for `'a`.
unsafe fn bytes_at<'a>(start: *const u8, len: usize) -> tutti_abi::Target<'a> {
    // SAFETY: the caller's promise.
    unsafe {
        tutti_abi::Target::from_raw(tutti_abi::raw::Buffer::contiguous(start.cast_mut(), len))
    }
}

/// # Safety
/// As for [`bytes_at`], and nothing writes them meanwhile.
unsafe fn slice_at<'a>(start: *const u8, len: usize) -> &'a [u8] {
    // SAFETY: the caller's promise.
    if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::offset_of;
    use tutti_abi::bcol::{Collective, ElementType, Operation};
    use tutti_abi::raw::*;

    #[unsafe(export_name = "tutti_entries")]
    static NO_ENTRIES: u8 = 0;

    macro_rules! named {
        ($($kind:ident: $($name:ident)*;)*) => {
            [$($((concat!("TUTTI_", stringify!($name)), $kind::$name.0 as i64),)*)*]
        };
    }

    macro_rules! placed {
        ($($kind:ty = $c_name:literal: $($field:ident)*;)*) => {
            [$($((concat!("struct tutti_", $c_name), stringify!($field), offset_of!($kind, $field)),)*)*]
        };
    }

    #[test]
    fn the_header_has_the_interfaces_constants_and_layouts() {
        let constants = named! {
            Outcome: DONE PENDING NO_ROOM DECLINED CANCELLED TRUNCATED UNREACHABLE PEER_FAILED NO_MEMORY;
            Sleep: NOT_NOW BRIEFLY UNTIL_WOKEN;
            Abilities: ORDERED PUT GET ATOMIC;
            Collective: BARRIER BCAST GATHER GATHERV SCATTER SCATTERV ALLGATHER ALLGATHERV ALLTOALL ALLTOALLV;
            Collective: REDUCE ALLREDUCE REDUCE_SCATTER SCAN EXSCAN;
            Operation: SUM PROD MIN MAX BAND BOR BXOR LAND LOR LXOR;
            ElementType: INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT32 FLOAT64;
        };
        let fields = placed! {
            Limits = "limits": abilities max_payload eager_limit direct_min least_piece reserved;
            Region = "region": address len key;
            Transfer = "transfer": local remote local_offset remote_offset len token;
            Atomic = "atomic": remote remote_offset operation operand expected old token;
            Envelope = "envelope": peer context source tag;
            Probed = "probed": envelope len message;
            btl::Entries = "btl": open reach send poll arm close register_region deregister_region put get atomic part;
            pml::Entries = "pml": open send receive probe receive_claimed cancel progress arm close;
            bcol::Entries = "bcol": open offer state_bytes advance close attach detach;
            bcol::Facts = "call": collective rank size root operation element_type is_persistent is_bracketed team state;
        };
        let header = include_str!("../include/tutti/component.h");
        assert!(tutti_loader::compare_with_header([], header, &constants, &fields).unwrap());
        assert!(header.contains(&format!("TUTTI_INTERFACE {:?}", tutti_abi::INTERFACE_VERSION)));
    }
}
