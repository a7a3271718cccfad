//! MPI's datatypes: what they describe, how to pack them, and how to reduce them.
//!
//! - [`Basic`] names the predefined types. Its tables are constant, so a message of a
//!   [contiguous](Basic::is_contiguous) one needs no object.
//! - [`Datatype`] is any type, as an immutable object behind an `Arc`. [`Datatype::buffer`]
//!   describes a message to the components.
//! - [`Op::on`] and [`UserReduction`] give reductions over packed elements.
//!
//! This crate knows no handle and no constant of any C interface. Names, attributes and whether a
//! type was committed belong with the handle.

mod array;
mod basic;
mod bounds;
mod construct;
mod contents;
mod copy;
mod cursor;
mod datatype;
mod error;
mod external;
mod geometry;
mod in_file;
mod indexed;
mod plan;
mod reduce;
mod signature;

pub use array::{Dimension, Distribution, Order};
pub use basic::{Basic, TypeClass};
pub use contents::{Codes, Combiner, Contents};
pub use cursor::Cursor;
pub use datatype::Datatype;
pub use error::Error;
pub use in_file::{Course, Row, Widths};
pub use reduce::{Op, UserReduction};
