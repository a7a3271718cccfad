//! The error handler with which a program starts, as `mpiexec` or a spawn's hint sets it.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InitialErrhandler {
    #[default]
    Fatal,
    Abort,
    Return,
}

impl InitialErrhandler {
    /// Holds its [`Self::name`].
    pub const VARIABLE: &str = "TUTTI_INITIAL_ERRHANDLER";

    pub fn of_this_process() -> Self {
        std::env::var(Self::VARIABLE).ok().and_then(|name| name.parse().ok()).unwrap_or_default()
    }

    /// As the standard spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Fatal => "mpi_errors_are_fatal",
            Self::Abort => "mpi_errors_abort",
            Self::Return => "mpi_errors_return",
        }
    }
}

impl FromStr for InitialErrhandler {
    type Err = String;

    /// Case does not matter, and Open MPI's short names will do.
    fn from_str(name: &str) -> Result<Self, String> {
        match &*name.trim().to_ascii_lowercase() {
            "mpi_errors_are_fatal" | "fatal" => Ok(Self::Fatal),
            "mpi_errors_abort" | "abort" => Ok(Self::Abort),
            "mpi_errors_return" | "return" => Ok(Self::Return),
            _ => Err(format!(
                "\"{name}\" is not mpi_errors_are_fatal, mpi_errors_abort or mpi_errors_return"
            )),
        }
    }
}
