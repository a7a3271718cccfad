//! What the user wants done with the ranks' standard streams.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Streams {
    pub reader: Reader,
    pub tag: Option<Tag>,
    /// Whether each line starts with the time at which it was written.
    pub timestamps: bool,
    /// File names for stdout and stderr, in which `%r` is the rank and `%h` its host.
    pub files: [Option<String>; 2],
    /// Whether what goes to those files goes to the launcher's own streams too.
    pub copied: bool,
    /// Whether stderr goes with stdout.
    pub merged: bool,
    /// Whether every rank's exit status is listed at the end.
    pub exit_codes: bool,
}

/// Who gets standard input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reader {
    Nobody,
    Rank(usize),
    All,
}

impl Default for Reader {
    fn default() -> Self {
        Self::Rank(0)
    }
}

impl Reader {
    pub fn includes(self, rank: usize) -> bool {
        self == Self::All || self == Self::Rank(rank)
    }

    pub fn rank(self) -> Option<usize> {
        if let Self::Rank(rank) = self { Some(rank) } else { None }
    }
}

/// What goes before each line of output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tag {
    /// `[1,RANK]<stdout>: `
    OpenMpi,
    /// This text, in which `%r` is the rank and `%h` its host.
    Pattern(String),
}
