//! Why a datatype or a reduction cannot be made.

/// A request that the standard does not allow, or that this machine cannot meet.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// `MPI_ERR_COUNT`.
    #[error("the count is {0}, and must not be negative")]
    NegativeCount(i64),
    /// `MPI_ERR_COUNT`.
    #[error("the datatype's size or extent does not fit in 63 bits; use smaller counts or strides")]
    Overflow,
    /// `MPI_ERR_ARG`.
    #[error("{argument} is {value}, and must be from {least} to {most}")]
    OutOfRange { argument: &'static str, value: i64, least: i64, most: i64 },
    /// `MPI_ERR_ARG`.
    #[error("the process grid has {grid} places, and must have one for each of {size} processes")]
    GridMismatch { grid: i64, size: i64 },
    /// `MPI_ERR_OP`.
    #[error("{op} is not defined on {datatype}; use another datatype, or MPI_Op_create")]
    UndefinedOp { op: &'static str, datatype: &'static str },
    /// `MPI_ERR_OP`.
    #[error("{op} on {datatype} is not implemented on this machine; use MPI_Op_create")]
    UnsupportedOp { op: &'static str, datatype: &'static str },
}

/// `value`, if it lies from `least` to `most`.
pub(crate) fn within(
    argument: &'static str,
    value: i64,
    least: i64,
    most: i64,
) -> Result<i64, Error> {
    if (least..=most).contains(&value) {
        return Ok(value);
    }
    Err(Error::OutOfRange { argument, value, least, most })
}

pub(crate) fn product(a: i64, b: i64) -> Result<i64, Error> {
    a.checked_mul(b).ok_or(Error::Overflow)
}

pub(crate) fn sum(a: i64, b: i64) -> Result<i64, Error> {
    a.checked_add(b).ok_or(Error::Overflow)
}
