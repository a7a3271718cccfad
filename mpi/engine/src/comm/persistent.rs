//! The tags of persistent collectives, each of which is in use for as long as its request lives.
//!
//! Ranks free their requests at different times. So once the tags have wrapped, ranks agree on those
//! that any still uses, a block at a time, and all skip them.

use super::Comm;
use crate::{Result, fail};
use std::cell::RefCell;
use tutti_core::{Series, Turn};

const WORDS: usize = 32;
const WORD_BITS: u64 = i32::BITS as u64;

/// A bit for each tag of the current block. Empty in the first lap.
#[derive(Default)]
pub(super) struct TakenTags(RefCell<Vec<i32>>);

impl Comm {
    /// The place of the next persistent collective. Now and then it waits for the other ranks.
    pub(crate) fn take_persistent_turn(&self) -> Result<Turn> {
        let ledger = &self.context.ledger;
        let (lap, block) = (ledger.lap(), ledger.lap().min(WORDS as u64 * WORD_BITS));
        // The rest of this block, by what was known at its start, and then a whole lap.
        for _ in 0..lap + ledger.issued(Series::Persistent).wrapping_neg() % block {
            let number = ledger.issued(Series::Persistent);
            if number + block > ledger.first() + lap && number.is_multiple_of(block) {
                self.agree_on_taken_tags(number % lap, block)?;
            }
            let (turn, place) = (ledger.take(Series::Persistent), number % block);
            let word = self.persistent_tags.0.borrow().get((place / WORD_BITS) as usize).copied();
            if word.is_none_or(|word| word >> (place % WORD_BITS) & 1 == 0) {
                return Ok(turn);
            }
        }
        Err(fail!(
            ERR_OTHER,
            "{lap} persistent collectives are all that a communicator can have; free some"
        ))
    }

    fn agree_on_taken_tags(&self, first: u64, block: u64) -> Result<()> {
        let (ledger, mut mine) = (&self.context.ledger, [0; WORDS]);
        let live = ledger.active(Series::Persistent).into_iter();
        let places = live.map(|number| (number % ledger.lap()).wrapping_sub(first));
        for place in places.filter(|&place| place < block) {
            mine[(place / WORD_BITS) as usize] |= 1 << (place % WORD_BITS);
        }
        let all = self.allgather_both_now(mine)?;
        let either =
            |word: usize| all.local.iter().chain(&all.remote).fold(0, |bits, it| bits | it[word]);
        self.persistent_tags.0.replace((0..WORDS).map(either).collect());
        Ok(())
    }
}
