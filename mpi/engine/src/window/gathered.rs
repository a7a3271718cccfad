//! Short accesses that only a message can make, gathered into one command and one reply.
//!
//! They leave when there is no room for the next, before any other command to that rank, and otherwise
//! at the next round of progress.

use super::Window;
use super::command::{COMMAND_BYTES, HEADER_BYTES, Header, INLINE_BYTES, Tag, Verb};
use super::link::{Load, Parcel};
use super::place::Run;
use crate::datatype::Data;
use std::cell::RefCell;
use tutti_abi::Source;

/// A verb, a length and a place.
const ENTRY_BYTES: usize = 16;
const LONGEST_REPLY: usize = 16 << 10;

/// What waits to go to one rank.
#[derive(Default)]
pub(super) struct Gathered {
    /// Room for the header, and then each access's entry and operand.
    bytes: Vec<u8>,
    /// Where the parts of the reply go.
    rooms: Vec<Data>,
    reply_len: usize,
    needs_cpu: bool,
}

/// The ranks for which something may be waiting.
#[derive(Default)]
pub(super) struct Addressees(RefCell<Vec<i32>>);

impl Gathered {
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }
}

/// The accesses in the operand of a [`Verb::Gathered`], each with its own operand.
pub(super) fn entries(mut rest: &[u8]) -> impl Iterator<Item = (Verb, Run, &[u8])> {
    std::iter::from_fn(move || {
        let (&code, entry) = rest.split_first_chunk()?;
        let (&len, entry) = entry.split_first_chunk()?;
        let (&at, entry) = entry.split_first_chunk()?;
        let run =
            Run { at: u64::from_le_bytes(at) as usize, len: u32::from_le_bytes(len) as usize };
        let verb = Verb::decode(code);
        let operand;
        (operand, rest) = entry.split_at(verb.operand_len(run.len));
        Some((verb, run, operand))
    })
}

impl Window {
    /// A dynamic window may refuse a fetch, which then needs a reply of its own to say so.
    #[inline(always)]
    pub(super) fn can_gather(&self, verb: Verb, run: Run) -> bool {
        run.len.max(verb.operand_len(run.len)) <= INLINE_BYTES
            && !(verb.fetches() && self.is_dynamic())
    }

    #[inline(always)]
    pub(super) fn gather(
        &self,
        rank: i32,
        (verb, run): (Verb, Run),
        operand: Source<'_>,
        room: Option<Data>,
    ) {
        let link = self.link(rank);
        let is_full = |it: &Gathered| {
            it.bytes.len() + ENTRY_BYTES + operand.len() > COMMAND_BYTES
                || it.reply_len + run.len > LONGEST_REPLY
        };
        if is_full(&link.gathered.borrow()) {
            self.send_gathered(rank, false);
        }
        let mut gathered = link.gathered.borrow_mut();
        if gathered.is_empty() {
            gathered.bytes.extend_from_slice(&[0; HEADER_BYTES]);
        }
        if !link.is_addressee.replace(true) {
            self.addressees.0.borrow_mut().push(rank);
        }
        let entry = u128::from(u32::from_le_bytes(verb.encode()))
            | (run.len as u128) << 32
            | (run.at as u128) << 64;
        gathered.bytes.extend_from_slice(&entry.to_le_bytes());
        operand.append_to(&mut gathered.bytes);
        gathered.needs_cpu |= matches!(verb, Verb::Update { alone: false, .. });
        if let Some(room) = room {
            gathered.reply_len += run.len;
            gathered.rooms.push(room);
        }
    }

    /// With `confirms`, the command is also a flush. So is any that has a reply.
    pub(super) fn send_gathered(&self, rank: i32, confirms: bool) {
        let link = self.link(rank);
        let mut gathered = link.gathered.borrow_mut();
        if gathered.is_empty() {
            return;
        }
        let Gathered { mut bytes, rooms, reply_len, needs_cpu } = std::mem::take(&mut *gathered);
        let confirms = confirms || reply_len > 0;
        let verb = Verb::Gathered { confirms, needs_cpu };
        let header = Header { verb, runs: reply_len, operand_len: bytes.len() - HEADER_BYTES };
        bytes[..HEADER_BYTES].copy_from_slice(&header.encode());
        if Parcel::send_now(&self.comm, rank, Tag::Command, bytes[..].into()) {
            bytes.clear();
            gathered.bytes = bytes;
        } else {
            self.send(rank, Tag::Command, Load::Own(bytes));
        }
        link.retire(self);
        link.is_unconfirmed.set(!confirms);
        if confirms {
            // The last byte is missing if a write was refused.
            link.add(Parcel::receive_for(&self.comm, rank, reply_len + 1, rooms));
        }
    }

    #[inline]
    pub(super) fn send_all_gathered(&self) {
        while let Some(rank) = self.addressees.0.borrow_mut().pop() {
            self.link(rank).is_addressee.set(false);
            self.send_gathered(rank, false);
        }
    }
}
