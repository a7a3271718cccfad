//! Reductions over packed elements.

mod description;
mod kernel;
mod number;
mod quad;
mod table;
mod user;
#[cfg(target_arch = "x86_64")]
mod x87;

pub use user::UserReduction;

use crate::{Basic, Datatype, Error};
use tutti_abi::raw::Reduction;

/// A built-in operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Sum,
    Min,
    Max,
    Prod,
    Band,
    Bor,
    Bxor,
    Land,
    Lor,
    Lxor,
    Minloc,
    Maxloc,
    /// Gives the right operand.
    Replace,
    /// Gives the left operand.
    NoOp,
}

impl Op {
    /// Every one, in order.
    pub const ALL: [Self; 14] = {
        use Op::*;
        [Sum, Min, Max, Prod, Band, Bor, Bxor, Land, Lor, Lxor, Minloc, Maxloc, Replace, NoOp]
    };

    /// As C spells it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "MPI_SUM",
            Self::Min => "MPI_MIN",
            Self::Max => "MPI_MAX",
            Self::Prod => "MPI_PROD",
            Self::Band => "MPI_BAND",
            Self::Bor => "MPI_BOR",
            Self::Bxor => "MPI_BXOR",
            Self::Land => "MPI_LAND",
            Self::Lor => "MPI_LOR",
            Self::Lxor => "MPI_LXOR",
            Self::Minloc => "MPI_MINLOC",
            Self::Maxloc => "MPI_MAXLOC",
            Self::Replace => "MPI_REPLACE",
            Self::NoOp => "MPI_NO_OP",
        }
    }

    /// The operation on packed elements of `basic`. It costs one look into a table.
    #[inline(always)]
    pub fn on(self, basic: Basic) -> Result<&'static Reduction, Error> {
        table::TABLE[basic as usize][self as usize].as_ref().ok_or_else(|| self.refusal(basic))
    }

    /// The operation on the packed form of a type whose data is all of one predefined type.
    /// [`Self::Replace`] and [`Self::NoOp`] take any type.
    #[inline]
    pub fn on_datatype(self, datatype: &Datatype) -> Result<&'static Reduction, Error> {
        match (datatype.uniform(), self) {
            (_, Self::Replace | Self::NoOp) => self.on(Basic::Byte),
            (Some(basic), _) => self.on(basic),
            // There is nothing to combine, so any reduction will do.
            (None, _) if datatype.size() == 0 => Self::Bor.on(Basic::Byte),
            (None, _) => Err(Error::UndefinedOp {
                op: self.name(),
                datatype: "a datatype that mixes predefined types",
            }),
        }
    }

    #[cold]
    fn refusal(self, basic: Basic) -> Error {
        let (op, datatype) = (self.name(), basic.name());
        if table::is_defined(self, basic) {
            Error::UnsupportedOp { op, datatype }
        } else {
            Error::UndefinedOp { op, datatype }
        }
    }
}
