//! Data representations: how the elements of memory look in a file.

use crate::datatype::Type;
use crate::{Engine, Handle, Result, fail};

/// Converts elements. It is given the program's buffer and its datatype, how many elements to
/// convert, the file's bytes, the first element's position in the buffer, and the extra state.
pub type Conversion = Box<dyn Fn(*mut u8, Handle<Type>, usize, *mut u8, i64, *mut u8) -> i32>;

/// How many bytes a predefined datatype takes in the file, or else an error code.
pub type Extent = Box<dyn Fn(Handle<Type>, *mut u8) -> std::result::Result<i64, i32>>;

pub fn register(
    _: &Engine,
    _: &[u8],
    _: Option<Conversion>,
    _: Option<Conversion>,
    _: Extent,
    _: *mut u8,
) -> Result<()> {
    Err(fail!(ERR_UNSUPPORTED_OPERATION, "this function is not implemented yet"))
}
