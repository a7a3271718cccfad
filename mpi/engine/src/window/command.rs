//! What origins say to servers.
//!
//! A command is a header, its runs and its operand. Runs or an operand that are too long to go with
//! the header follow as messages of their own. A lock shares its message with the commands that it
//! covers, up to a flush or an unlock. Replies come in the order of their commands, and an
//! empty one says that an access was refused.

use super::link::Load;
use super::lock_all::Entry;
use super::place::Run;
use super::update::Update;
use tutti_datatype::{Basic, Op};

pub(super) const HEADER_BYTES: usize = 16;
pub(super) const RUN_BYTES: usize = 16;
/// The most bytes of runs, and of operand, that go with the header.
pub(super) const INLINE_BYTES: usize = 2048;
pub(super) const COMMAND_BYTES: usize = HEADER_BYTES + 2 * INLINE_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Tag {
    Command,
    Continuation,
    Reply,
    /// The end of a lease, and the answer to that.
    Recall,
    Returned,
    Posted,
    Completed,
    /// The answer to [`Verb::Register`], which may come after later replies.
    Registered,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Put,
    Get,
    Update {
        update: Update,
        fetches: bool,
        /// The origin holds an exclusive lock.
        alone: bool,
    },
    Flush,
    Lock {
        exclusive: bool,
    },
    /// Asks for a shared lock if it is to be had at once.
    TryShare,
    Register(Entry),
    /// Also a flush.
    Unlock {
        exclusive: bool,
    },
    /// Asks for a key to the memory. The reply is empty if there is none.
    Open,
    /// Asks for a lease on the transport's atomics.
    Borrow,
    Stop,
    /// Short accesses, which its operand lists. In place of the runs it has the length of their replies.
    Gathered {
        /// Whether it is also a flush.
        confirms: bool,
        /// Whether there is an update among them that other origins' atomics could meet.
        needs_cpu: bool,
    },
}

pub(super) struct Command<'a> {
    pub verb: Verb,
    pub runs: &'a [Run],
    pub operand: Option<Load>,
    /// Room for the reply, if there is to be one.
    pub reply: Option<Load>,
}

impl Command<'_> {
    pub fn bare(verb: Verb) -> Self {
        Self { verb, runs: &[], operand: None, reply: None }
    }

    /// One whose reply says whether all the writes before it were accepted.
    pub fn confirming(verb: Verb) -> Self {
        Self { reply: Some(Load::Own(vec![0])), ..Self::bare(verb) }
    }

    /// Its bytes, if it needs no message but its own.
    pub fn inline_len(&self) -> Option<usize> {
        let (runs, operand) = (self.runs.len() * RUN_BYTES, self.operand_len());
        (runs.max(operand) <= INLINE_BYTES).then_some(HEADER_BYTES + runs + operand)
    }

    /// Appends it to `bytes`, and returns the messages that must follow.
    pub fn encode(self, bytes: &mut Vec<u8>) -> Vec<Load> {
        let (runs, operand_len, mut continuations) =
            (self.runs.len(), self.operand_len(), Vec::new());
        bytes.extend(Header { verb: self.verb, runs, operand_len }.encode());
        if runs * RUN_BYTES <= INLINE_BYTES {
            encode_runs(self.runs, bytes);
        } else {
            let mut encoded = Vec::new();
            encode_runs(self.runs, &mut encoded);
            continuations.push(Load::Own(encoded));
        }
        match self.operand {
            Some(operand) if operand_len <= INLINE_BYTES => operand.source().append_to(bytes),
            operand => continuations.extend(operand),
        }
        continuations
    }

    pub fn operand_len(&self) -> usize {
        self.operand.as_ref().map_or(0, |operand| operand.source().len())
    }
}

pub(super) struct Header {
    pub verb: Verb,
    pub runs: usize,
    pub operand_len: usize,
}

impl Header {
    pub fn encode(&self) -> [u8; HEADER_BYTES] {
        let words =
            [u32::from_le_bytes(self.verb.encode()) as usize | self.runs << 32, self.operand_len];
        let words = words.map(|word| (word as u64).to_le_bytes());
        words.as_flattened().try_into().expect("a header has two words")
    }

    /// Takes it off the front of `rest`.
    pub fn decode(rest: &mut &[u8]) -> Self {
        let bytes;
        (bytes, *rest) = rest.split_at(HEADER_BYTES);
        let verb = Verb::decode((word(bytes, 0) as u32).to_le_bytes());
        Self { verb, runs: word(bytes, 0) >> 32, operand_len: word(bytes, 1) }
    }
}

impl Verb {
    #[inline]
    pub fn fetches(self) -> bool {
        matches!(self, Verb::Get | Verb::Update { fetches: true, .. })
    }

    /// The bytes of operand that go with an access to `len` bytes.
    #[inline]
    pub fn operand_len(self, len: usize) -> usize {
        match self {
            Verb::Put => len,
            Verb::Update { update, .. } => update.operand_len(len),
            _ => 0,
        }
    }

    #[inline]
    pub fn encode(self) -> [u8; 4] {
        match self {
            Verb::Put => [0, 0, 0, 0],
            Verb::Get => [1, 0, 0, 0],
            Verb::Update { update: Update { op, basic }, fetches, alone } => {
                let flags = u8::from(fetches) | u8::from(alone) << 1;
                [2, flags, op.map_or(u8::MAX, |op| op as u8), basic as u8]
            }
            Verb::Flush => [3, 0, 0, 0],
            Verb::Lock { exclusive } => [4, exclusive.into(), 0, 0],
            Verb::Unlock { exclusive } => [5, exclusive.into(), 0, 0],
            Verb::Stop => [6, 0, 0, 0],
            Verb::Open => [7, 0, 0, 0],
            Verb::Borrow => [8, 0, 0, 0],
            Verb::TryShare => [9, 0, 0, 0],
            Verb::Register(entry) => [10, entry as u8, 0, 0],
            Verb::Gathered { confirms, needs_cpu } => {
                [11, u8::from(confirms) | u8::from(needs_cpu) << 1, 0, 0]
            }
        }
    }

    #[inline]
    pub fn decode(bytes: [u8; 4]) -> Self {
        let flag = bytes[1] & 1 != 0;
        match bytes[0] {
            0 => Verb::Put,
            1 => Verb::Get,
            2 => {
                let op = Op::ALL.get(usize::from(bytes[2])).copied();
                let update = Update { op, basic: Basic::ALL[usize::from(bytes[3])] };
                Verb::Update { update, fetches: flag, alone: bytes[1] & 2 != 0 }
            }
            3 => Verb::Flush,
            4 => Verb::Lock { exclusive: flag },
            5 => Verb::Unlock { exclusive: flag },
            6 => Verb::Stop,
            7 => Verb::Open,
            8 => Verb::Borrow,
            9 => Verb::TryShare,
            10 => Verb::Register(Entry::ALL[usize::from(bytes[1])]),
            11 => Verb::Gathered { confirms: flag, needs_cpu: bytes[1] & 2 != 0 },
            other => unreachable!("no origin sends verb {other}"),
        }
    }
}

fn encode_runs(runs: &[Run], bytes: &mut Vec<u8>) {
    for word in runs.iter().flat_map(|run| [run.at, run.len]) {
        bytes.extend((word as u64).to_le_bytes());
    }
}

pub(super) fn decode_runs(bytes: &[u8]) -> Vec<Run> {
    bytes.chunks(RUN_BYTES).map(|run| Run { at: word(run, 0), len: word(run, 1) }).collect()
}

fn word(bytes: &[u8], index: usize) -> usize {
    u64::from_le_bytes(bytes.as_chunks().0[index]) as usize
}
