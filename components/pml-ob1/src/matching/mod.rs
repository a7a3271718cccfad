//! Matching, as logic with no I/O.
//!
//! Each side has two tiers. New entries join a plain queue, whose first few are searched: nearly
//! every match is found there. A search that gets further moves the queue into a hash index, so no
//! entry is passed over twice and the cost per message does not depend on the depth.

mod chains;
mod names;
mod posted;
mod unexpected;

pub use posted::Posted;
pub use unexpected::{Name, Unexpected};

use tutti_abi::pml::Envelope;

/// Entries of the plain queue that are searched before it is indexed.
const SEARCH_DEPTH: usize = 8;

/// Starts to fetch both ends of what is at `place`.
#[inline(always)]
pub fn prefetch<T>(place: *const T) {
    tutti_abi::prepare_to_write(place.cast());
    tutti_abi::prepare_to_write(place.wrapping_add(1).cast::<u8>().wrapping_sub(1));
}

/// What a message is matched by, or, with wildcards, what a receive asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    context: u32,
    source: i32,
    tag: i32,
}

impl From<Envelope> for Key {
    #[inline(always)]
    fn from(Envelope { context, source, tag, .. }: Envelope) -> Self {
        Self { context, source, tag }
    }
}

impl Key {
    #[inline(always)]
    pub fn accepts(self, message: Key) -> bool {
        self.context == message.context
            && (self.source == message.source || self.source == Envelope::ANY)
            && (self.tag == message.tag || self.tag == Envelope::ANY)
    }

    /// The four things that a receive may ask for and get this message, by [`Self::wildness`].
    fn patterns(self) -> [Key; 4] {
        let (source, tag) = (Envelope::ANY, Envelope::ANY);
        [self, Self { source, ..self }, Self { tag, ..self }, Self { source, tag, ..self }]
    }

    fn wildness(self) -> usize {
        usize::from(self.source == Envelope::ANY) + 2 * usize::from(self.tag == Envelope::ANY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[derive(Clone, Debug)]
    enum Step {
        Arrive(Key),
        Post(Key),
        Probe(Key),
        Cancel(prop::sample::Index),
    }

    fn key(lowest: i32) -> impl Strategy<Value = Key> {
        (0..2u32, lowest..4, lowest..5).prop_map(|(context, source, tag)| Key {
            context,
            source,
            tag,
        })
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            8 => key(0).prop_map(Step::Arrive),
            8 => key(Envelope::ANY).prop_map(Step::Post),
            2 => key(Envelope::ANY).prop_map(Step::Probe),
            1 => any::<prop::sample::Index>().prop_map(Step::Cancel),
        ]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn matches_as_two_plain_lists_do(steps in prop::collection::vec(step(), 0..600)) {
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let (mut receives, mut messages) = (Vec::<(Key, usize)>::new(), Vec::<(Key, usize)>::new());
            for (number, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Arrive(key) => {
                        let oldest = receives.iter().position(|(wanted, _)| wanted.accepts(key));
                        prop_assert_eq!(posted.take(key), oldest.map(|at| receives.remove(at).1));
                        if oldest.is_none() {
                            unexpected.push(key, number);
                            messages.push((key, number));
                        }
                    }
                    Step::Post(wanted) => {
                        let oldest = messages.iter().position(|(key, _)| wanted.accepts(*key));
                        prop_assert_eq!(unexpected.take(wanted), oldest.map(|at| messages.remove(at).1));
                        if oldest.is_none() {
                            posted.push(wanted, number);
                            receives.push((wanted, number));
                        }
                    }
                    Step::Probe(wanted) => {
                        let oldest = messages.iter().find(|(key, _)| wanted.accepts(*key));
                        prop_assert_eq!(unexpected.peek(wanted), oldest.map(|entry| entry.1));
                    }
                    Step::Cancel(_) if receives.is_empty() => {}
                    Step::Cancel(which) => {
                        let (wanted, victim) = receives.remove(which.index(receives.len()));
                        prop_assert_eq!(posted.withdraw(wanted, victim, |&each| each), Some(victim));
                    }
                }
                prop_assert_eq!((posted.len(), unexpected.len()), (receives.len(), messages.len()));
            }
        }
    }
}
