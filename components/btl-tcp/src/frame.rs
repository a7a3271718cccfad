//! What crosses a connection after the handshake: frames, each a head, any padding and then `len`
//! bytes.

use tutti_abi::btl::Header;

pub const HEAD_BYTES: usize = 24;
/// What comes before a long body. The kernel copies with `rep movsb`, which AMD's processors run 20
/// times slower to a place just a few bytes further into its page: from `malloc`'s 16 to a head's 24.
const PADDED_HEAD_BYTES: usize = 64;
const SHORTEST_PADDED: usize = 2048;
/// No setting allows a longer message.
pub const LONGEST_MESSAGE: usize = 16 << 20;
pub const LONGEST_PUT: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame {
    Message {
        header: Header,
        len: usize,
    },
    /// Bytes for a registered region. If there is a `receipt`, it is sent back once they are there.
    Put {
        region: u32,
        offset: u64,
        len: usize,
        receipt: Option<u32>,
    },
    Receipt(u32),
    /// The sender has finished with MPI, and reads only to see the connection end.
    Goodbye,
    /// Until its next frame, the sender may end without a goodbye.
    Pause,
    /// The sender's last frame on this connection, which both are to close. They may connect again.
    Retire,
}

impl Frame {
    #[inline]
    pub fn head(self) -> [u8; HEAD_BYTES] {
        let (kind, len, first, second) = match self {
            Self::Message { header, len } => (0, len, header.0, header.1),
            Self::Put { region, offset, len, receipt } => {
                let receipt = receipt.map_or(0, |number| u64::from(number) + 1);
                (1, len, u64::from(region) | receipt << 32, offset)
            }
            Self::Receipt(number) => (2, 0, number.into(), 0),
            Self::Goodbye => (3, 0, 0, 0),
            Self::Pause => (4, 0, 0, 0),
            Self::Retire => (5, 0, 0, 0),
        };
        let words = [kind | (len as u64) << 32, first, second].map(u64::to_le_bytes);
        words.as_flattened().try_into().expect("three words")
    }

    /// `None` for what no rank would send.
    #[inline]
    pub fn parse(head: &[u8; HEAD_BYTES]) -> Option<Self> {
        let words = head.as_chunks().0;
        let [label, first, second] = [0, 1, 2].map(|index| u64::from_le_bytes(words[index]));
        Some(match (label as u32, (label >> 32) as usize) {
            (0, len @ ..=LONGEST_MESSAGE) => Self::Message { header: Header(first, second), len },
            (1, len @ ..=LONGEST_PUT) => {
                let receipt = ((first >> 32) as u32).checked_sub(1);
                Self::Put { region: first as u32, offset: second, len, receipt }
            }
            (2, 0) => Self::Receipt(first as u32),
            (3, 0) => Self::Goodbye,
            (4, 0) => Self::Pause,
            (5, 0) => Self::Retire,
            _ => return None,
        })
    }

    /// What comes between the head and the body.
    #[inline]
    pub fn padding(self) -> &'static [u8] {
        if self.body_len() < SHORTEST_PADDED { &[] } else { &[0; PADDED_HEAD_BYTES - HEAD_BYTES] }
    }

    #[inline]
    pub fn body_len(self) -> usize {
        match self {
            Self::Message { len, .. } | Self::Put { len, .. } => len,
            Self::Receipt(_) | Self::Goodbye | Self::Pause | Self::Retire => 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_the_trip_and_a_huge_length_is_refused() {
        let put = |receipt| Frame::Put { region: 7, offset: 1 << 40, len: LONGEST_PUT, receipt };
        let message = |len| Frame::Message { header: Header(u64::MAX, 2), len };
        for frame in [
            message(0),
            put(None),
            put(Some(0)),
            put(Some(u32::MAX - 1)),
            Frame::Receipt(u32::MAX),
            Frame::Goodbye,
            Frame::Pause,
            Frame::Retire,
        ] {
            assert_eq!(Frame::parse(&frame.head()), Some(frame));
        }
        assert_eq!(Frame::parse(&message(LONGEST_MESSAGE + 1).head()), None);
    }
}
