//! What a completed operation reports.

use crate::constants::{ANY_SOURCE, ANY_TAG, PROC_NULL, SUCCESS, UNDEFINED};
use crate::datatype::Type;
use crate::{Engine, Result, fail};

#[derive(Clone, Copy, PartialEq)]
pub struct Status {
    pub source: i32,
    pub tag: i32,
    pub error: i32,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Self =
        Self { source: ANY_SOURCE, tag: ANY_TAG, error: SUCCESS, bytes: 0, cancelled: false };
    pub(crate) const FROM_NOBODY: Self = Self { source: PROC_NULL, ..Self::EMPTY };
}

/// For an operation that has nothing to report.
impl From<()> for Status {
    fn from((): ()) -> Self {
        Self::EMPTY
    }
}

/// Where a call reports its statuses, if the program wants them.
pub trait Statuses: Copy {
    /// Sets all but the error field, which most calls must leave alone.
    fn set(self, index: usize, status: impl FnOnce() -> Status);

    fn set_error(self, index: usize, code: i32);

    /// For a null or inactive request.
    #[inline(always)]
    fn set_empty(self, index: usize) {
        self.set(index, || Status::EMPTY);
        self.set_error(index, SUCCESS);
    }
}

pub fn get_count(_: &Engine, status: Status, datatype: &Type) -> Result<i64> {
    Ok(match datatype.inner.size() {
        0 if status.bytes == 0 => 0,
        size if size > 0 && status.bytes.is_multiple_of(size) => (status.bytes / size) as i64,
        _ => UNDEFINED.into(),
    })
}

pub fn get_elements(_: &Engine, status: Status, datatype: &Type) -> Result<i64> {
    Ok(datatype.inner.elements_in(status.bytes as u64).map_or(UNDEFINED.into(), |it| it as i64))
}

pub fn set_elements(_: &Engine, status: &mut Status, datatype: &Type, count: i64) -> Result<()> {
    let bytes = u64::try_from(count).ok().and_then(|count| datatype.inner.bytes_in(count));
    let impossible = || fail!(ERR_COUNT, "count is {count}; no message has that many elements");
    status.bytes = bytes.ok_or_else(impossible)? as usize;
    Ok(())
}

/// Between C's and Fortran's forms, which the bindings read and write.
pub fn convert(_: &Engine, status: Status) -> Result<Status> {
    Ok(status)
}

macro_rules! accessors {
    ($($field:ident: $type:ty = $get:ident, $set:ident;)*) => {$(
        pub fn $get(_: &Engine, status: Status) -> Result<$type> {
            Ok(status.$field)
        }

        pub fn $set(_: &Engine, status: &mut Status, value: $type) -> Result<()> {
            status.$field = value;
            Ok(())
        }
    )*};
}

accessors! {
    source: i32 = get_source, set_source;
    tag: i32 = get_tag, set_tag;
    error: i32 = get_error, set_error;
    cancelled: bool = test_cancelled, set_cancelled;
}
