//! Packets and cards, as logic with no I/O.
//!
//! A packet is a [`Head`] and then frames, each a length, a header and a payload. One with no frame only
//! confirms packets, and has no number of its own.

use tutti_abi::btl::{Abilities, Header};

/// No provider that can inject takes less.
pub const HEAD_BYTES: usize = 16;
pub const FRAME_BYTES: usize = 20;
/// In place of a length: the sender will send no more, and has had all that it needs.
pub const GOODBYE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    /// See [`signature`].
    pub signature: u64,
    pub number: u32,
    /// The number of the next packet that the sender is due.
    pub confirmed: u32,
}

impl Head {
    #[inline]
    pub fn encode(self) -> [u8; HEAD_BYTES] {
        (u128::from(self.signature)
            | u128::from(self.number) << 64
            | u128::from(self.confirmed) << 96)
            .to_le_bytes()
    }

    /// Also returns the frames.
    #[inline]
    pub fn decode(packet: &[u8]) -> Option<(Self, &[u8])> {
        let (&head, frames) = packet.split_first_chunk()?;
        let head = u128::from_le_bytes(head);
        Some((
            Self {
                signature: head as u64,
                number: (head >> 64) as u32,
                confirmed: (head >> 96) as u32,
            },
            frames,
        ))
    }
}

/// From the identities of a packet's sender and receiver. Given a signature and the receiver's identity, it
/// gives the sender's back, and in any other process a stranger's, since addresses may repeat among hosts.
#[inline]
pub fn signature(sender: u64, receiver: u64) -> u64 {
    sender ^ receiver.rotate_left(32)
}

/// What comes before a payload of that length.
#[inline]
pub fn frame(len: u32, Header(first, second): Header) -> [u8; FRAME_BYTES] {
    let mut bytes = [0; FRAME_BYTES];
    bytes[..4].copy_from_slice(&len.to_le_bytes());
    bytes[4..].copy_from_slice(&(u128::from(first) | u128::from(second) << 64).to_le_bytes());
    bytes
}

/// Each message, or `None` for a goodbye.
#[inline]
pub fn frames(mut rest: &[u8]) -> impl Iterator<Item = Option<(Header, &[u8])>> {
    std::iter::from_fn(move || {
        let (&len, after) = rest.split_first_chunk()?;
        let (&header, after) = after.split_first_chunk()?;
        let (len, header) = (u32::from_le_bytes(len), u128::from_le_bytes(header));
        let payload;
        (payload, rest) = after.split_at_checked(if len == GOODBYE { 0 } else { len as usize })?;
        Some((len != GOODBYE).then_some((Header(header as u64, (header >> 64) as u64), payload)))
    })
}

/// What a process publishes.
#[derive(Debug, PartialEq)]
pub struct Card<'a> {
    pub abilities: Abilities,
    pub packet_size: u32,
    pub provider: &'a str,
    pub address: &'a [u8],
}

impl<'a> Card<'a> {
    pub fn encode(&self) -> Vec<u8> {
        let abilities = [self.abilities.0 as u8];
        [
            &abilities,
            &self.packet_size.to_le_bytes()[..],
            self.provider.as_bytes(),
            &[0],
            self.address,
        ]
        .concat()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&abilities, rest) = bytes.split_first()?;
        let (&size, rest) = rest.split_first_chunk()?;
        let (provider, address) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let (abilities, packet_size) = (Abilities(abilities.into()), u32::from_le_bytes(size));
        Some(Self {
            abilities,
            packet_size,
            provider: str::from_utf8(provider).ok()?,
            address: &address[1..],
        })
    }
}

#[test]
fn a_packet_and_a_card_survive_and_a_cut_packet_gives_only_whole_frames() {
    let (head, header) = (Head { signature: !7, number: u32::MAX, confirmed: 3 }, Header(1, !2));
    let packet =
        [&head.encode()[..], &frame(2, header), b"ab", &frame(0, header), &frame(GOODBYE, header)]
            .concat();
    let whole = [Some((header, &b"ab"[..])), Some((header, &[][..])), None];
    assert_eq!(
        Head::decode(&packet).map(|(head, rest)| (head, Vec::from_iter(frames(rest)))),
        Some((head, whole.into()))
    );
    assert!(
        (HEAD_BYTES..packet.len())
            .all(|len| whole[..2].starts_with(&Vec::from_iter(frames(&packet[HEAD_BYTES..len]))))
    );
    let card = Card {
        abilities: Abilities::GET,
        packet_size: 9,
        provider: "tcp;ofi_rxm",
        address: &[0, 1, 0],
    };
    assert_eq!(Card::decode(&card.encode()), Some(card));
}
