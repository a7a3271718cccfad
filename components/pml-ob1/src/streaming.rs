//! Which long receives write their data past the caches.
//!
//! When more is on its way than a cache holds, most of it goes to memory before the program reads it.
//! Writing it there at once halves the traffic, since its lines need not be fetched first.

pub struct Streaming {
    least: usize,
    /// Bytes that the receives under way will fill.
    awaited: usize,
    last_room: usize,
    admitted: u64,
    /// Receives up to this number stream to their end, however few are left.
    last_streaming: u64,
}

/// One receive's part in that.
pub struct Share {
    number: u64,
    bytes: usize,
}

impl Streaming {
    pub fn new(least: usize) -> Self {
        Self { least, awaited: 0, last_room: 0, admitted: 0, last_streaming: 0 }
    }

    /// `room` is the address of a contiguous one.
    pub fn admit(&mut self, room: Option<*mut u8>, len: usize) -> Share {
        // Many receives into one buffer take no more of the cache than one does.
        let is_new = room.is_some_and(|room| {
            std::mem::replace(&mut self.last_room, room.addr()) != room.addr() || self.awaited == 0
        });
        let bytes = if is_new { len } else { 0 };
        (self.awaited, self.admitted) = (self.awaited + bytes, self.admitted + 1);
        if self.awaited >= self.least {
            self.last_streaming = self.admitted;
        }
        Share { number: self.admitted, bytes }
    }

    pub fn release(&mut self, share: Share) {
        self.awaited -= share.bytes;
    }

    pub fn applies_to(&self, share: &Share) -> bool {
        share.number <= self.last_streaming
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(address: usize) -> Option<*mut u8> {
        Some(std::ptr::without_provenance_mut(address))
    }

    #[test]
    fn receives_that_together_reach_the_minimum_all_stream_and_later_ones_do_not() {
        let mut streaming = Streaming::new(100);
        let [first, second] = [1, 2].map(|at| streaming.admit(room(at), 40));
        assert!(!streaming.applies_to(&first));
        let third = streaming.admit(room(3), 20);
        assert!(streaming.applies_to(&first));
        [first, second].into_iter().for_each(|share| streaming.release(share));
        let fourth = streaming.admit(room(1), 40);
        assert_eq!([third, fourth].map(|share| streaming.applies_to(&share)), [true, false]);
    }

    #[test]
    fn one_buffer_counts_once_while_it_is_in_use_and_scattered_ones_never() {
        let mut streaming = Streaming::new(100);
        let shares = [room(1), room(1), None, None].map(|room| streaming.admit(room, 60));
        assert!(!shares.iter().any(|share| streaming.applies_to(share)));
        shares.into_iter().for_each(|share| streaming.release(share));
        let again = streaming.admit(room(1), 100);
        assert!(streaming.applies_to(&again));
    }
}
