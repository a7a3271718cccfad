//! From Fortran's special arguments to C's.

use crate::Address;
use crate::entries::facts::*;

#[inline]
pub fn buffer(given: Address) -> Address {
    match given {
        _ if is_in_place(given) => IN_PLACE,
        _ if is_bottom(given) => BOTTOM,
        _ if is_buffer_automatic(given) => BUFFER_AUTOMATIC,
        _ => given,
    }
}

#[inline]
pub fn status(given: Address) -> Address {
    if is_status_ignore(given) || is_statuses_ignore(given) { STATUS_IGNORE } else { given }
}

pub fn weights(given: Address) -> Address {
    match given {
        _ if is_unweighted(given) => UNWEIGHTED,
        _ if is_weights_empty(given) => WEIGHTS_EMPTY,
        _ => given,
    }
}

pub fn codes(given: Address) -> Address {
    if is_errcodes_ignore(given) { ERRCODES_IGNORE } else { given }
}
