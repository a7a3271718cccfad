//! Telling a burst of short messages, which is worth gathering, from messages that come singly.

use std::time::{Duration, Instant};

/// A message that follows the last one's sending by more than this begins a new burst.
const GAP: Duration = Duration::from_micros(20);

/// The sends to one peer since the transport was last polled. Callers count their polls.
pub struct Burst {
    ungathered: u32,
    poll: u64,
    sends: u32,
    last_send: Instant,
}

impl Burst {
    /// The first `ungathered` messages of a burst go one by one, so that a few are never delayed.
    pub fn after(ungathered: u32) -> Self {
        Self { ungathered, poll: u64::MAX, sends: 0, last_send: Instant::now() }
    }

    /// Whether the next message should wait for others to join it.
    #[inline]
    pub fn is_on(&self, poll: u64) -> bool {
        self.poll == poll && self.sends >= self.ungathered && self.last_send.elapsed() < GAP
    }

    /// Call it once a message has been handed to the network.
    #[inline]
    pub fn note_send(&mut self, poll: u64) {
        self.sends = if self.poll == poll { self.sends.saturating_add(1) } else { 1 };
        self.poll = poll;
        if self.sends >= self.ungathered {
            self.last_send = Instant::now();
        }
    }
}

#[test]
fn a_burst_takes_several_sends_and_ends_with_a_poll_or_a_pause() {
    let mut burst = Burst::after(2);
    for is_on in [false, true] {
        burst.note_send(7);
        // Ahead of the clock, so that no time seems to have passed.
        burst.last_send += Duration::from_secs(3600);
        assert_eq!((burst.is_on(7), burst.is_on(8)), (is_on, false));
    }
    burst.note_send(7);
    std::thread::sleep(GAP);
    assert!(!burst.is_on(7));
}
