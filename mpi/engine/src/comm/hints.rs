//! The hints that a communicator keeps.

use crate::device::Asserted;
use crate::info::{Hints, Info};
use crate::{Error, fail};
use std::cell::Cell;

/// Each is false unless the program says otherwise.
const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// MPICH's name for it.
const EAGER_LIMIT: &str = "eager_rendezvous_threshold";

/// By its place in [`ASSERTIONS`].
#[derive(Clone, Copy)]
pub(crate) enum Assertion {
    NoAnyTag,
    NoAnySource,
}

pub(crate) struct CommHints {
    asserted: [Cell<bool>; ASSERTIONS.len()],
    /// A longer standard send waits for its receive, whatever the transport would allow.
    pub eager_limit: Cell<usize>,
    /// A window's or a file's is in its private communicator.
    pub memory: Asserted,
}

impl Default for CommHints {
    fn default() -> Self {
        let (asserted, memory) = Default::default();
        Self { asserted, eager_limit: Cell::new(usize::MAX), memory }
    }
}

impl CommHints {
    /// Keeps what it has for a key that is absent, or whose value makes no sense.
    pub fn adopt(&self, given: Hints) {
        self.memory.adopt(&given);
        let Some(given) = given else { return };
        for (key, asserted) in ASSERTIONS.iter().zip(&self.asserted) {
            asserted.set(given.parsed(key).unwrap_or(asserted.get()));
        }
        if let Some(limit) = given.parsed::<i64>(EAGER_LIMIT) {
            self.eager_limit.set(usize::try_from(limit).unwrap_or(usize::MAX));
        }
    }

    pub fn report(&self, info: &Info) {
        ASSERTIONS.iter().zip(&self.asserted).for_each(|(key, value)| info.put(key, value.get()));
        if self.eager_limit.get() != usize::MAX {
            info.put(EAGER_LIMIT, self.eager_limit.get());
        }
    }

    #[inline(always)]
    pub fn has(&self, assertion: Assertion) -> bool {
        self.asserted[assertion as usize].get()
    }
}

impl Assertion {
    /// The error for a receive or a probe that has the wildcard.
    #[cold]
    pub fn broken(self) -> Error {
        let key = ASSERTIONS[self as usize];
        match self {
            Self::NoAnyTag => fail!(ERR_TAG, "tag is MPI_ANY_TAG, though comm has the hint {key}"),
            Self::NoAnySource => {
                fail!(ERR_RANK, "source is MPI_ANY_SOURCE, though comm has the hint {key}")
            }
        }
    }
}

impl super::Comm {
    /// The start of the hints that it reports, or a window or a file that has it.
    pub(crate) fn memory_hints(&self) -> Info {
        let info = Info::default();
        crate::device::report_kinds(&info, self.session.as_deref());
        self.hints.memory.report(&info);
        info
    }
}
