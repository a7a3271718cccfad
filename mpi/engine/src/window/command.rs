//! What origins say to servers.
//!
//! A command is a header, its runs and its operand. Runs or an operand that are too long to go with
//! the header follow as messages of their own. Replies come in the order of their commands, and an
//! empty one says that an access was refused.

use super::place::Run;
use super::update::Update;
use tutti_datatype::{Basic, Op};

const HEADER_BYTES: usize = 24;
pub(super) const RUN_BYTES: usize = 16;
/// The most bytes of runs, and of operand, that go with the header.
pub(super) const INLINE_BYTES: usize = 2048;
pub(super) const COMMAND_BYTES: usize = HEADER_BYTES + 2 * INLINE_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Tag {
    Command,
    Sequel,
    Reply,
    Grant,
    Posted,
    Completed,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Put,
    Get,
    Update {
        update: Update,
        fetches: bool,
    },
    Flush,
    Lock {
        exclusive: bool,
    },
    /// Also a flush.
    Unlock,
    Stop,
}

pub(super) struct Header {
    pub verb: Verb,
    pub runs: usize,
    pub operand_len: usize,
}

impl Header {
    pub fn encode(&self, bytes: &mut Vec<u8>) {
        let verb = match self.verb {
            Verb::Put => [0, 0, 0, 0],
            Verb::Get => [1, 0, 0, 0],
            Verb::Update { update: Update { op, basic }, fetches } => {
                [2, fetches.into(), op.map_or(u8::MAX, |op| op as u8), basic as u8]
            }
            Verb::Flush => [3, 0, 0, 0],
            Verb::Lock { exclusive } => [4, exclusive.into(), 0, 0],
            Verb::Unlock => [5, 0, 0, 0],
            Verb::Stop => [6, 0, 0, 0],
        };
        for word in [u32::from_le_bytes(verb) as usize, self.runs, self.operand_len] {
            bytes.extend((word as u64).to_le_bytes());
        }
    }

    /// Also returns what follows it.
    pub fn decode(bytes: &[u8]) -> (Self, &[u8]) {
        let (flag, op) = (bytes[1] != 0, Op::ALL.get(usize::from(bytes[2])).copied());
        let update = Update { op, basic: Basic::ALL[usize::from(bytes[3])] };
        let verb = match bytes[0] {
            0 => Verb::Put,
            1 => Verb::Get,
            2 => Verb::Update { update, fetches: flag },
            3 => Verb::Flush,
            4 => Verb::Lock { exclusive: flag },
            5 => Verb::Unlock,
            6 => Verb::Stop,
            other => unreachable!("no origin sends verb {other}"),
        };
        (Self { verb, runs: word(bytes, 1), operand_len: word(bytes, 2) }, &bytes[HEADER_BYTES..])
    }
}

pub(super) fn encode_runs(runs: &[Run], bytes: &mut Vec<u8>) {
    for word in runs.iter().flat_map(|run| [run.at, run.len]) {
        bytes.extend((word as u64).to_le_bytes());
    }
}

pub(super) fn decode_runs(bytes: &[u8]) -> Vec<Run> {
    bytes.chunks(RUN_BYTES).map(|run| Run { at: word(run, 0), len: word(run, 1) }).collect()
}

fn word(bytes: &[u8], index: usize) -> usize {
    u64::from_le_bytes(std::array::from_fn(|byte| bytes[8 * index + byte])) as usize
}
