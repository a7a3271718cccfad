//! What ob1 sends. The low byte of a header says which kind of packet it heads.
//!
//! | message | packets |
//! |---|---|
//! | short | [`MATCH`] |
//! | up to the eager limit | [`FIRST_FRAG`], then [`FRAG`]s |
//! | synchronous, and no longer than [`BROUGHT`] | [`FULL_RTS`], answered by a [`FIN`] |
//! | longer, or synchronous | [`RTS`]; the receiver then accounts for every byte, either with a [`CTS`], which is answered by [`DATA`] or by a put and [`PUT_DONE`], or with a [`FIN`] once it has got the bytes itself or has no room for them |
//! | long and blocking, over shared memory | [`RTS`], [`TAIL`], and the rest as above |
//! | long and non-blocking, over shared memory | [`UNATTENDED_RTS`] and [`PRESENT`]: see [`crate::absence`] |
//! | long, between GPUs of one host | [`LENT`] in place of [`DATA`], answered by [`RETURNED`]: see [`crate::loans`] |
//! | up to the eager limit, after a [`PAUSE`] | [`DEFERRED_RTS`] or [`DEFERRED_FULL_RTS`], which the receiver may answer before a receive has matched |
//!
//! Every packet has a number, by which one that no receive has matched can be [`RECALL`]ed.

use tutti_abi::Peer;
use tutti_abi::btl::{Header, Region};
use tutti_abi::pml::Envelope;

/// An envelope; the payload is the message.
pub const MATCH: u8 = 0;
/// An envelope; the payload is the words `[length]`.
pub const FIRST_FRAG: u8 = 1;
/// The payload is the next piece of the sender's last [`FIRST_FRAG`].
pub const FRAG: u8 = 2;
/// An envelope; the payload is the words `[length, send]`, and a region if the data is registered.
pub const RTS: u8 = 3;
/// A send and an offset; the payload is the words `[length, receive]`, and a region to put into.
pub const CTS: u8 = 4;
/// A receive and an offset; the payload belongs there.
pub const DATA: u8 = 5;
/// A receive, and how many bytes were put.
pub const PUT_DONE: u8 = 6;
/// A send, and how many of its bytes the receiver is done with.
pub const FIN: u8 = 7;
/// An envelope; the payload is the words `[0, send]`, of an RTS that its sender regrets.
pub const WITHDRAW: u8 = 8;
/// A send whose RTS will never be matched, and the outcome that it is to have.
pub const REFUSE: u8 = 9;
/// An envelope; the payload is the words `[packet number, recall]`, of an eager message.
pub const RECALL: u8 = 10;
/// A recall, and its outcome.
pub const RECALLED: u8 = 11;
/// Defer eager messages to this process, until [`RESUME`].
pub const PAUSE: u8 = 12;
pub const RESUME: u8 = 13;
/// Answered by [`PONG`], which so shows that all before it has come.
pub const PING: u8 = 14;
pub const PONG: u8 = 15;
/// An envelope; the payload is the word `[send]`, and then the message.
pub const FULL_RTS: u8 = 16;
/// As [`RTS`] and [`FULL_RTS`], of a send that need not wait for a match.
pub const DEFERRED_RTS: u8 = 17;
pub const DEFERRED_FULL_RTS: u8 = 18;
/// As [`RTS`], from a sender that may leave MPI before it is answered.
pub const UNATTENDED_RTS: u8 = 19;
/// The sender of the [`UNATTENDED_RTS`]s so far is waiting in MPI.
pub const PRESENT: u8 = 20;
/// A receive and an offset; the payload is the words of a loan that belongs there.
pub const LENT: u8 = 21;
/// Nothing, and how many bytes of the oldest loan were taken: all, or none.
pub const RETURNED: u8 = 22;
/// Nothing, and an offset; the payload is the end of the message whose [`RTS`] came just before. It is
/// dropped unless that RTS met its receive at once, and the [`CTS`] says which.
pub const TAIL: u8 = 23;

/// The longest message that goes in a [`DEFERRED_FULL_RTS`], which is then as long as any other RTS.
pub const CARRIED: usize = 56;
/// The longest that goes in a [`FULL_RTS`]. Beyond it, copying costs more than the round trip saves.
pub const BROUGHT: usize = 4096;

/// Added to the kind on a transport that may reorder.
const REORDERED: u64 = 0x80;
pub const NUMBER_MASK: u32 = (1 << 24) - 1;

#[inline(always)]
pub fn with_envelope(kind: u8, to: Envelope) -> Header {
    let matched_by = u64::from(to.source as u32) | u64::from(to.tag as u32) << 32;
    Header(u64::from(kind) | u64::from(to.context) << 32, matched_by)
}

#[inline(always)]
pub fn envelope(peer: Peer, Header(first, second): Header) -> Envelope {
    Envelope {
        peer,
        context: (first >> 32) as u32,
        source: second as i32,
        tag: (second >> 32) as i32,
    }
}

/// For a packet about one long send or receive.
pub fn with_subject(kind: u8, subject: usize, figure: usize) -> Header {
    Header(u64::from(kind) | (subject as u64) << 32, figure as u64)
}

pub fn subject(Header(first, second): Header) -> (usize, usize) {
    ((first >> 32) as usize, second as usize)
}

#[inline(always)]
pub fn kind(header: Header) -> u8 {
    header.0 as u8
}

/// The 24 bits after the kind count an endpoint's packets.
#[inline(always)]
pub fn numbered(header: Header, count: usize) -> Header {
    Header(header.0 | u64::from((count as u32) << 8), header.1)
}

pub fn number(header: Header) -> u32 {
    header.0 as u32 >> 8
}

pub fn to_be_reordered(header: Header) -> Header {
    Header(header.0 | REORDERED, header.1)
}

/// The reverse of [`to_be_reordered`]. `None` for a packet that is in order.
pub fn reordered(Header(first, second): Header) -> Option<Header> {
    (first & REORDERED != 0).then_some(Header(first & !REORDERED, second))
}

/// The payload of a control packet.
#[derive(Clone, Copy, Default)]
pub struct Words {
    pub len: usize,
    /// The number of the sender's send or receive.
    pub subject: usize,
    pub region: Option<Region>,
    /// In an RTS: whether the sender has found the message huge, by `split_min`.
    pub is_huge: bool,
    /// In a CTS: whether the room is on a device of the sender's host.
    pub takes_loans: bool,
    /// In a CTS: whether the receiver would like the last piece first.
    pub goes_backwards: bool,
    /// In a CTS: whether the receiver keeps a [`TAIL`], if there is one.
    pub keeps_tail: bool,
}

const HUGE: u64 = 1 << 63;
const TAKES_LOANS: u64 = 1 << 62;
const GOES_BACKWARDS: u64 = 1 << 61;
const KEEPS_TAIL: u64 = 1 << 60;

impl Words {
    /// Zeros at the end are left off, which mostly lets the rest travel in one cache line.
    pub fn encode<'a>(&self, room: &'a mut [[u8; 8]; 8]) -> &'a [u8] {
        let Region { address, len, key: [a, b, c, d] } = self.region.unwrap_or_default();
        let flags = HUGE * u64::from(self.is_huge)
            + TAKES_LOANS * u64::from(self.takes_loans)
            + GOES_BACKWARDS * u64::from(self.goes_backwards)
            + KEEPS_TAIL * u64::from(self.keeps_tail);
        let subject = self.subject as u64 | flags;
        let words = [self.len as u64, subject, len, address, a, b, c, d];
        *room = words.map(u64::to_le_bytes);
        let used = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        room[..used].as_flattened()
    }

    pub fn decode(payload: &[u8]) -> Self {
        let words = payload.as_chunks().0;
        let word = |index| words.get(index).copied().map_or(0, u64::from_le_bytes);
        let region = Region { len: word(2), address: word(3), key: [4, 5, 6, 7].map(word) };
        let region = (region.len > 0).then_some(region);
        let [is_huge, takes_loans, goes_backwards, keeps_tail] =
            [HUGE, TAKES_LOANS, GOES_BACKWARDS, KEEPS_TAIL].map(|flag| word(1) & flag != 0);
        let (len, subject) = (word(0) as usize, (word(1) % KEEPS_TAIL) as usize);
        Self { len, subject, region, is_huge, takes_loans, goes_backwards, keeps_tail }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_payload_is_words_that_survive_the_trip(payload in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 0..80)) {
            let words = Words::decode(&payload);
            let again = Words::decode(words.encode(&mut Default::default()));
            prop_assert_eq!((words.len, words.subject, words.region), (again.len, again.subject, again.region));
        }
    }
}
