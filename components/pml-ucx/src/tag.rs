//! An envelope as UCX's 64-bit tag: from the top, 24 bits of tag, 20 of source and 20 of context.

use tutti_abi::Peer;
use tutti_abi::pml::{Bounds, Envelope};

const SOURCE_SHIFT: u32 = 20;
const TAG_SHIFT: u32 = 40;
const CONTEXT: u64 = (1 << SOURCE_SHIFT) - 1;
const TAG: u64 = u64::MAX << TAG_SHIFT;
const SOURCE: u64 = !(TAG | CONTEXT);

pub const FIELDS: [u64; 3] = [TAG, SOURCE, CONTEXT];
/// The bits that tell senders apart.
pub const SENDER: u64 = SOURCE | CONTEXT;

pub const BOUNDS: Bounds = Bounds {
    max_context: CONTEXT as u32,
    max_rank: (SOURCE >> SOURCE_SHIFT) as i32,
    max_tag: (TAG >> TAG_SHIFT) as i32,
    ..Bounds::WIDEST
};

#[inline(always)]
pub fn pack(envelope: Envelope) -> u64 {
    let source = (envelope.source as u64) << SOURCE_SHIFT & SOURCE;
    (envelope.tag as u64) << TAG_SHIFT | source | u64::from(envelope.context)
}

/// The bits that a message must share with `wanted`.
#[inline(always)]
pub fn mask(wanted: Envelope) -> u64 {
    let unless_any = |value, bits| if value == Envelope::ANY { 0 } else { bits };
    unless_any(wanted.tag, TAG) | unless_any(wanted.source, SOURCE) | CONTEXT
}

/// There is no room for the sender's `peer`, so it is the one that the receiver named.
#[inline(always)]
pub fn unpack(tag: u64, peer: Peer) -> Envelope {
    let source = ((tag & SOURCE) >> SOURCE_SHIFT) as i32;
    Envelope { peer, context: (tag & CONTEXT) as u32, source, tag: (tag >> TAG_SHIFT) as i32 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extreme_envelopes_survive_and_match_only_what_they_should() {
        let corner = |bits: u32| Envelope {
            peer: Peer(1),
            context: BOUNDS.max_context * (bits & 1),
            source: BOUNDS.max_rank * (bits >> 1 & 1) as i32,
            tag: BOUNDS.max_tag * (bits >> 2) as i32,
        };
        for (sent, other) in (0..64).map(|pair| (corner(pair / 8), corner(pair % 8))) {
            let matches = |wanted| (pack(sent) ^ pack(wanted)) & mask(wanted) == 0;
            assert_eq!(unpack(pack(sent), sent.peer), sent);
            assert_eq!(matches(other), sent == other);
            let any_tag = Envelope { tag: Envelope::ANY, ..other };
            assert_eq!(matches(any_tag), sent == Envelope { tag: sent.tag, ..other });
            let any_source = Envelope { source: Envelope::ANY, ..other };
            assert_eq!(matches(any_source), sent == Envelope { source: sent.source, ..other });
        }
    }
}
