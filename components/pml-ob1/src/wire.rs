//! What ob1 sends. The low byte of a header says which kind of packet it heads.
//!
//! | message | packets |
//! |---|---|
//! | short | [`WHOLE`] |
//! | up to the eager limit | [`BEGIN`], then [`MORE`]s |
//! | longer, or synchronous | [`OFFER`]; the receiver then accounts for every byte, either with a [`CLEAR`], which is answered by [`DATA`] or by a put and [`PUT_DONE`], or with a [`RELEASE`] once it has got the bytes itself or has no room for them |

use tutti_abi::Peer;
use tutti_abi::btl::{Header, Region};
use tutti_abi::pml::Envelope;

/// An envelope; the payload is the message.
pub const WHOLE: u8 = 0;
/// An envelope; the payload is the words `[length]`.
pub const BEGIN: u8 = 1;
/// The payload is the next piece of the sender's last [`BEGIN`].
pub const MORE: u8 = 2;
/// An envelope; the payload is the words `[length, send]`, and a region if the data is registered.
pub const OFFER: u8 = 3;
/// A send and an offset; the payload is the words `[length, receive]`, and a region to put into.
pub const CLEAR: u8 = 4;
/// A receive and an offset; the payload belongs there.
pub const DATA: u8 = 5;
/// A receive, and how many bytes were put.
pub const PUT_DONE: u8 = 6;
/// A send, and how many of its bytes the receiver is done with.
pub const RELEASE: u8 = 7;

/// Added to the kind on a transport that may reorder: the next 24 bits count packets.
const NUMBERED: u64 = 0x80;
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

pub fn numbered(header: Header, number: u32) -> Header {
    Header(header.0 | NUMBERED | u64::from(number & NUMBER_MASK) << 8, header.1)
}

/// The reverse of [`numbered`]. `None` for a packet that is not.
pub fn unnumbered(Header(first, second): Header) -> Option<(Header, u32)> {
    let plain = Header(first & !(NUMBERED | u64::from(NUMBER_MASK) << 8), second);
    (first & NUMBERED != 0).then_some((plain, first as u32 >> 8))
}

/// The payload of a control packet.
#[derive(Clone, Copy, Default)]
pub struct Words {
    pub len: usize,
    /// The number of the sender's send or receive.
    pub subject: usize,
    pub region: Option<Region>,
}

impl Words {
    /// Zeros at the end are left off, which mostly lets the rest travel in one cache line.
    pub fn encode<'a>(&self, room: &'a mut [[u8; 8]; 8]) -> &'a [u8] {
        let Region { address, len, key: [a, b, c, d] } = self.region.unwrap_or_default();
        let words = [self.len as u64, self.subject as u64, len, address, a, b, c, d];
        *room = words.map(u64::to_le_bytes);
        let used = words.iter().rposition(|&word| word != 0).map_or(0, |last| last + 1);
        room[..used].as_flattened()
    }

    pub fn decode(payload: &[u8]) -> Self {
        let words = payload.as_chunks().0;
        let word = |index| words.get(index).copied().map_or(0, u64::from_le_bytes);
        let region = Region { len: word(2), address: word(3), key: [4, 5, 6, 7].map(word) };
        let region = (region.len > 0).then_some(region);
        Self { len: word(0) as usize, subject: word(1) as usize, region }
    }
}
