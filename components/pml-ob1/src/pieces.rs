//! How long the pieces of a message are.
//!
//! An idle receiver starts when the first piece is there, so short ones let both ends copy at once. A
//! busy one gains nothing by that, and between far cores each piece costs several crossings of a line.

use std::mem::replace;
use tutti_abi::btl::{Abilities, Limits};
use tutti_abi::pml::SendRequest;

/// Bytes of long messages that are sent between two polls, so that both directions keep moving. It is
/// about half of the blocks that a rank has over shared memory, so one that is a turn ahead has some left.
pub const TURN: usize = 384 << 10;
/// Pieces, and the halves of a split message, are multiples of this, so that no page is pinned twice.
pub const PAGE: usize = 4096;
/// So many pieces keep both ends copying nearly all the time.
const PIPELINE: usize = 8;
/// A lone message gets pieces beyond `max_payload` only if it still has this many.
const LONG_PIPELINE: usize = 16;

/// Tells from the eager messages that are too long for one short piece whether they come several at a time.
#[derive(Default)]
pub struct Bursts {
    has_sent_since_poll: bool,
    last_followed_another: bool,
}

impl Bursts {
    #[inline(always)]
    pub fn note_poll(&mut self) {
        self.has_sent_since_poll = false;
    }

    /// Returns whether this message is in a burst. After one burst, the next message likely begins another.
    pub fn note_send(&mut self, are_more_queued: bool) -> bool {
        let follows = replace(&mut self.has_sent_since_poll, true) || are_more_queued;
        replace(&mut self.last_followed_another, follows) || follows
    }
}

/// At most `max_payload`. `is_among_others` says that the ends have other messages to copy meanwhile.
pub fn usual(
    request: &SendRequest,
    limits: &Limits,
    crowded: bool,
    is_among_others: bool,
) -> usize {
    let (data, is_exchanging) = (request.data(), request.is_exchanging());
    let receiver_is_busy =
        is_exchanging || crowded && !request.is_awaited() && data.address().is_some();
    if is_among_others || receiver_is_busy && data.len() <= limits.max_payload {
        return limits.max_payload;
    }
    // The receiver's early start matters most if the sender is waiting, or has to pack.
    let fewest = if request.is_awaited() && !is_exchanging { PIPELINE } else { 2 };
    let share = data.address().map_or(0, |_| data.len() / fewest / PAGE * PAGE);
    share.clamp(limits.least_piece, limits.max_payload)
}

/// How many [`usual`] pieces are worth offering as one.
pub fn most_at_once(request: &SendRequest, limits: &Limits, is_among_others: bool) -> usize {
    let data = request.data();
    match limits.abilities.has(Abilities::LONG_PAYLOADS) && data.address().is_some() {
        false => 1,
        true if is_among_others => Limits::LONG_FACTOR,
        true => (data.len() / LONG_PIPELINE / limits.max_payload).clamp(1, Limits::LONG_FACTOR),
    }
}
