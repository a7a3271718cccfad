//! Which fast box to give up for a peer that is busy now, as logic with no I/O.
//!
//! A peer that lacks a fast box *wishes* once in so many messages. Wishes are the clock: a fast box is idle
//! if it has carried far fewer than that since the same peer's last wish.

/// Messages from one wish to the next.
pub const WISH_INTERVAL: usize = 256;
const BUSY: u32 = WISH_INTERVAL as u32 / 4;

/// Counts wishes.
#[derive(Default)]
pub struct Clock(u64);

/// When a fast box was last seen to be busy, and its count of messages then.
#[derive(Clone, Copy)]
pub struct Activity {
    time: u64,
    messages: u32,
}

impl Clock {
    /// For a new fast box, which counts as busy.
    pub fn now(&self) -> Activity {
        Activity { time: self.0, messages: 0 }
    }

    /// Takes a wish of the peer whose last was at `last_wish`, or zero. Returns the fast box that has been
    /// idle the longest. Each comes with its count of messages.
    pub fn wish<'a, T>(
        &mut self,
        last_wish: &mut u64,
        boxes: impl Iterator<Item = (T, &'a mut Activity, u32)>,
    ) -> Option<T> {
        let (now, since) = (self.0, std::mem::replace(last_wish, self.0 + 1));
        self.0 += 1;
        let seen = boxes.map(|(name, activity, messages)| {
            if messages.wrapping_sub(activity.messages) >= BUSY {
                *activity = Activity { time: now, messages };
            }
            (name, activity)
        });
        let (name, activity) = seen.min_by_key(|(_, activity)| activity.time)?;
        // Its sender may be slow to give it up, and the next wish should try another.
        (activity.time < since).then(|| activity.time = self.0).map(|()| name)
    }
}

#[test]
fn only_a_fast_box_that_is_quiet_between_two_wishes_of_one_peer_is_given_up() {
    let (mut clock, mut last_wishes) = (Clock::default(), [0; 50]);
    let mut boxes = [clock.now(); 3];
    let mut round = |messages: [u32; 3]| -> Vec<_> {
        let wish = |last: &mut u64| {
            clock.wish(last, (0..).zip(&mut boxes).zip(messages).map(|((n, it), m)| (n, it, m)))
        };
        last_wishes.iter_mut().filter_map(wish).collect()
    };
    assert_eq!(round([10, 10, 10]), []);
    assert_eq!(round([300, 300, 300]), []);
    assert_eq!(round([600, 600, 600]), []);
    assert_eq!(round([900, 610, 900]), [1]);
}
