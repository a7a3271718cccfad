//! An error on its way to a handler.

use crate::Comm;
use crate::errhandler::Target;
use std::rc::Rc;
use tutti_abi::{Outcome, Peer};
use tutti_core::Runtime;

pub type Result<T> = std::result::Result<T, Error>;

/// One word wide, so that a `Result` travels in registers.
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    code: i32,
    message: String,
    target: Option<Target>,
    has_taken_part: bool,
}

/// An [`Error`] of the named class, whose message is built out of line.
#[macro_export]
macro_rules! fail {
    ($class:ident, $($message:tt)+) => {
        $crate::Error::new($crate::constants::$class, move || format!($($message)+))
    };
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: i32, message: impl FnOnce() -> String) -> Self {
        Self(Box::new(Details { code, message: message(), target: None, has_taken_part: false }))
    }

    pub fn code(&self) -> i32 {
        self.0.code
    }

    /// The cause, and if possible the cure.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Sends the error to this communicator's handler, whatever the call's arguments are.
    #[cold]
    pub(crate) fn on(self, comm: Option<Rc<Comm>>) -> Self {
        self.to(comm.map(|comm| Target::of_comm(&comm)))
    }

    /// [`Self::on`] for an object of any kind. The first that is named counts.
    #[cold]
    pub(crate) fn to(mut self, target: impl Into<Option<Target>>) -> Self {
        self.0.target = self.0.target.take().or(target.into());
        self
    }

    /// Marks an error of a collective in which this rank has had its turn, and need not abstain.
    #[cold]
    pub(crate) fn after_taking_part(mut self) -> Self {
        self.0.has_taken_part = true;
        self
    }

    pub(crate) fn has_taken_part(&self) -> bool {
        self.0.has_taken_part
    }

    pub(crate) fn target(&self) -> Option<Target> {
        self.0.target.clone()
    }

    /// The result of one of the program's callbacks.
    pub(crate) fn check_callback(code: i32, what: &'static str) -> Result<()> {
        match code {
            crate::constants::SUCCESS => Ok(()),
            _ => Err(Self::from_callback(code, what)),
        }
    }

    pub(crate) fn from_callback(code: i32, what: &'static str) -> Self {
        Self::new(code, || format!("the program's {what} callback returned error {code}"))
    }

    /// A component's failure. `peer` is absent for a collective.
    #[cold]
    pub(crate) fn from_outcome(outcome: Outcome, runtime: &Runtime, peer: Option<Peer>) -> Self {
        tutti_core::lock::widen();
        let peer = peer.filter(|&peer| peer != Peer::ANY);
        let who = peer.map_or("another rank".to_owned(), |peer| runtime.describe(peer));
        match outcome {
            Outcome::UNREACHABLE => Self::new(crate::constants::ERR_OTHER, || match peer {
                Some(peer) => runtime.why_unreachable(peer),
                None => runtime.last_unreachable(),
            }),
            Outcome::ABSTAINED => fail!(
                ERR_OTHER,
                "another rank has not taken part in this collective call; the error that its own \
                 call returned says why"
            ),
            Outcome::TRUNCATED if peer.is_none() => fail!(
                ERR_TRUNCATE,
                "the ranks disagree on a length in this collective call, or are in different calls; \
                 the calls, counts and datatypes must agree, and `mpiexec --check` shows which do not"
            ),
            Outcome::TRUNCATED => fail!(
                ERR_TRUNCATE,
                "{who} sent more than this rank has room for; counts and datatypes must agree"
            ),
            Outcome::PEER_FAILED => {
                let why = runtime.why_failed(peer).unwrap_or_else(|| format!("{who} has given up"));
                match runtime.tolerates_faults() {
                    true => fail!(X_ERR_PROC_FAILED, "{why}"),
                    false => fail!(ERR_PROC_ABORTED, "{why}"),
                }
            }
            Outcome::REVOKED => {
                fail!(X_ERR_REVOKED, "the communicator was revoked; shrink it, or free it")
            }
            Outcome::NO_MEMORY => {
                fail!(ERR_NO_MEM, "there is no memory left for the messages; check `ulimit -v`")
            }
            Outcome::DECLINED => fail!(ERR_OTHER, "{}", runtime.why_declined()),
            Outcome(number) => fail!(ERR_INTERN, "a component failed with outcome {number}"),
        }
    }
}

impl Clone for Error {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl From<tutti_datatype::Error> for Error {
    #[cold]
    fn from(error: tutti_datatype::Error) -> Self {
        use tutti_datatype::Error::*;
        match error {
            NegativeCount(_) | Overflow => fail!(ERR_COUNT, "{error}"),
            OutOfRange { .. } | GridMismatch { .. } => fail!(ERR_ARG, "{error}"),
            UndefinedOp { .. } | UnsupportedOp { .. } => fail!(ERR_OP, "{error}"),
        }
    }
}
