//! What the user wants done with the ranks' standard streams.

use serde::{Deserialize, Serialize};
use std::time::SystemTime;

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

impl Streams {
    /// What starts each line that a rank wrote to a stream at `time`.
    pub fn prefix(&self, (rank, host): (usize, &str), stream: usize, time: SystemTime) -> String {
        let stamp =
            self.timestamps.then(|| format!("[{}] ", humantime::format_rfc3339_millis(time)));
        let tag = self.tag.as_ref().map(|tag| match tag {
            Tag::OpenMpi => format!("[1,{rank}]<{}>: ", ["stdout", "stderr"][stream]),
            Tag::Pattern(pattern) => fill_in(pattern, rank, host),
        });
        stamp.into_iter().chain(tag).collect()
    }

    /// The stream's file, if all hosts have the same. The supervisor writes it, since hosts that
    /// append to one file on NFS lose each other's lines.
    pub fn common_file(&self, stream: usize) -> Option<&str> {
        self.files[stream].as_deref().filter(|name| !name.contains("%r") && !name.contains("%h"))
    }

    /// The stream's file otherwise, which is written on the rank's host.
    pub fn own_file(&self, stream: usize, rank: usize, host: &str) -> Option<String> {
        let pattern = self.files[stream].as_ref().filter(|_| self.common_file(stream).is_none())?;
        Some(fill_in(pattern, rank, host))
    }

    /// Whether the stream goes to the launcher's own.
    pub fn is_shown(&self, stream: usize) -> bool {
        self.files[stream].is_none() || self.copied
    }
}

fn fill_in(pattern: &str, rank: usize, host: &str) -> String {
    pattern.replace("%r", &rank.to_string()).replace("%h", host)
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
