//! The sizes of the queues that lead to one rank. They are smaller where many ranks share the budget.

use crate::blocks;
use crate::params::Params;
use crate::queue::Geometry;

/// Pieces are not made shorter than this for the budget's sake.
const LEAST_PIECE: usize = 8 << 10;
const LEAST_RING: usize = 4 << 10;
pub const USUAL_RING: usize = 1 << 20;
/// Pieces that a queue holds: a small fast box, and the queue that senders share.
const SMALL_PIECES: usize = 4;
const SHARED_PIECES: usize = 16;
const SMALL_SLOTS: u32 = 128;

#[derive(Clone, Copy)]
pub struct MailboxShape {
    pub shared: Geometry,
    /// Of a fast box at first, and once it has grown and has blocks.
    pub small: Geometry,
    pub large: Geometry,
    pub fast_boxes: usize,
    pub blocks: blocks::Shape,
}

impl MailboxShape {
    pub const WORDS: usize = 9;

    /// Half of `budget` holds all the small fast boxes that a rank may have, or a quarter if its pieces
    /// are then still of `min_send_size`. Longer ones gain little.
    pub fn new(params: &Params, budget: usize) -> Self {
        let slots = params.ring_slots.next_power_of_two() as u32;
        let ring = ring_bytes(params.ring_size, tutti_abi::is_zen5_or_later());
        let in_half = budget / 2 / SMALL_PIECES / params.fbox_max.max(1);
        let affordable = (in_half / 2).max(in_half.min(params.min_send_size)).max(LEAST_PIECE);
        let piece = params.max_send_size.min(1 << affordable.ilog2());
        let geometry = |slots, pieces: usize| Geometry {
            slots,
            ring_bytes: (pieces * piece).max(LEAST_RING).next_power_of_two().min(ring) as u32,
        };
        let small = geometry(slots.min(SMALL_SLOTS), SMALL_PIECES);
        let bytes = piece.min(small.max_payload()).next_multiple_of(64) as u32;
        Self {
            shared: geometry(slots, SHARED_PIECES),
            small,
            large: Geometry { slots, ring_bytes: ring as u32 },
            fast_boxes: params.fbox_max,
            blocks: blocks::Shape { count: params.fbox_blocks as u32, bytes },
        }
    }

    /// Each of the queues takes it.
    pub fn max_payload(self) -> usize {
        self.small.max_payload()
    }

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let Self { shared, small, large, fast_boxes, blocks } = self;
        let [a, b, c] = [shared, small, large];
        [
            a.slots,
            a.ring_bytes,
            b.slots,
            b.ring_bytes,
            c.slots,
            c.ring_bytes,
            fast_boxes as u32,
            blocks.count,
            blocks.bytes,
        ]
        .map(u64::from)
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [.., fast_boxes, count, bytes] = words.map(|word| word as u32);
        let [shared, small, large] = [0, 2, 4]
            .map(|at| Geometry { slots: words[at] as u32, ring_bytes: words[at + 1] as u32 });
        Self {
            shared,
            small,
            large,
            fast_boxes: fast_boxes as usize,
            blocks: blocks::Shape { count, bytes },
        }
    }
}

fn ring_bytes(setting: usize, is_zen5_or_later: bool) -> usize {
    match setting {
        // With more, a stream there at times runs at half speed.
        0 if is_zen5_or_later => 512 << 10,
        0 => USUAL_RING,
        bytes => bytes.max(LEAST_RING).next_power_of_two(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ring_is_a_power_of_two_and_follows_the_processor_unless_it_is_set() {
        let sizes = |is_zen5| [0, 1, 5000, 1 << 20].map(|it| ring_bytes(it, is_zen5) >> 10);
        assert_eq!([sizes(true), sizes(false)], [[512, 4, 8, 1024], [1024, 4, 8, 1024]]);
    }
}
