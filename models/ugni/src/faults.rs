//! What goes wrong, as the environment asks. `docs/ugni.md` lists the variables.

use std::str::FromStr;
use ugni_sys::*;

pub struct Faults {
    pub random: fastrand::Rng,
    rate: f64,
    failing_posts: u32,
    failing_messages: u32,
    failing_datagrams: u32,
    late_datagrams: u32,
}

fn setting<T: FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(format!("UGNI_MODEL_{name}")).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("UGNI_MODEL_{name} is {text}, which is no number")))
}

pub fn most_registrations() -> usize {
    setting("REGISTRATIONS").unwrap_or(4096)
}

pub fn check_cookie(cookie: u32) -> Result<(), Code> {
    setting("COOKIE")
        .is_none_or(|only: u32| only == cookie)
        .then_some(())
        .ok_or(RC_PERMISSION_ERROR)
}

impl Faults {
    pub fn from_environment() -> Self {
        Self {
            random: fastrand::Rng::with_seed(setting("SEED").unwrap_or(1)),
            rate: setting("FAULT_RATE").unwrap_or(0.0),
            failing_posts: setting("FAIL_POSTS").unwrap_or(0),
            failing_messages: setting("FAIL_MESSAGES").unwrap_or(0),
            failing_datagrams: setting("FAIL_DATAGRAMS").unwrap_or(0),
            late_datagrams: setting("DATAGRAM_TIMEOUTS").unwrap_or(0),
        }
    }

    /// The state in which a directed datagram is to end without leaving, if any.
    pub fn datagram_fault(&mut self) -> Option<u32> {
        let is_late = count_down(&mut self.late_datagrams).then_some(POST_TIMEOUT);
        is_late.or_else(|| count_down(&mut self.failing_datagrams).then_some(POST_ERROR))
    }

    pub fn post_fails(&mut self) -> bool {
        count_down(&mut self.failing_posts) || self.random.f64() < self.rate
    }

    pub fn message_fails(&mut self) -> bool {
        count_down(&mut self.failing_messages) || self.random.f64() < self.rate
    }
}

fn count_down(left: &mut u32) -> bool {
    std::mem::replace(left, left.saturating_sub(1)) > 0
}
