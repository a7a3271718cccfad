//! The part of the suite for transports that tries atomics, with the peers that have them.

use crate::Trial;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use tutti_abi::btl::{Atomic, Header, Receiver, Region, Transports};
use tutti_abi::{Outcome, Peer};

const ADDITIONS: usize = 50;

/// Memory of a peer's that only this rank changes.
pub struct Word {
    pub peer: Peer,
    pub transport: usize,
    pub region: Region,
    pub offset: u64,
}

#[derive(Default)]
struct Ends {
    pending: BTreeSet<u64>,
    stray: bool,
}

pub fn check(transports: &mut Transports, words: &[Word], trial: &Trial) {
    trial.step("does the atomic operations that it offers");
    trial.cover("remote memory", "atomics", !words.is_empty());
    let mut ends = Ends::default();
    for word in words {
        let mut apply = |steps: &[_]| apply(transports, &mut ends, word, steps, trial);
        let start = apply(&[(Atomic::FETCH_ADD, 0, 0)])[0];
        let (added, seen) = (3 << 32, apply(&[(Atomic::FETCH_ADD, 3 << 32, 0); ADDITIONS]));
        let sum = |count| start.wrapping_add(added * count as u64);
        trial.require(BTreeSet::from_iter(seen) == (0..ADDITIONS).map(sum).collect(), || {
            "additions did not each see another sum".into()
        });
        let end = sum(ADDITIONS);
        let swaps = [(7, !end), (8, end), (9, end), (0, 8)];
        let seen = swaps.map(|(new, expected)| apply(&[(Atomic::COMPARE_SWAP, new, expected)])[0]);
        trial.require(seen == [end, end, 8, 8], || format!("swaps saw {seen:?}"));
    }
}

/// Starts all the steps (operation, operand, expected value), and returns what each saw.
fn apply(
    transports: &mut Transports,
    ends: &mut Ends,
    word: &Word,
    steps: &[(u64, u64, u64)],
    trial: &Trial,
) -> Vec<u64> {
    let mut seen = vec![0; steps.len()];
    let (remote, places) = (word.region, seen.as_mut_ptr());
    let remote_offset = (remote.address + word.offset).next_multiple_of(8) - remote.address;
    for (index, &(operation, operand, expected)) in steps.iter().enumerate() {
        let (old, token) = (places.wrapping_add(index), index as u64);
        let atomic = Atomic { remote, remote_offset, operation, operand, expected, old, token };
        loop {
            // SAFETY: the peer keeps the region until all ranks leave, and `seen` outlasts the wait.
            match unsafe { transports.get(word.transport).atomic(word.peer, &atomic) } {
                Outcome::NO_ROOM => ends.poll(transports, trial),
                Outcome::DONE => break,
                Outcome::PENDING => {
                    ends.pending.insert(token);
                    break;
                }
                other => trial.fail(&format!("an atomic gave outcome {}", other.0)),
            }
        }
    }
    while !ends.pending.is_empty() {
        ends.poll(transports, trial);
    }
    seen
}

/// Returns once every rank has got here and has stopped polling. Until then a message of the real
/// PML's would be taken by a suite, and lost. `counts` are shared by all `size` ranks.
pub fn leave_together(
    transports: &mut Transports,
    counts: &[AtomicU32; 2],
    size: u32,
    trial: &Trial,
) {
    let mut ends = Ends::default();
    counts[0].fetch_add(1, SeqCst);
    while counts[0].load(SeqCst) < size {
        ends.poll(transports, trial);
    }
    counts[1].fetch_add(1, SeqCst);
    while counts[1].load(SeqCst) < size {
        std::thread::yield_now();
    }
}

impl Ends {
    fn poll(&mut self, transports: &mut Transports, trial: &Trial) {
        if !transports.poll(self) {
            std::thread::yield_now();
            trial.fail_if_stalled();
        }
        trial.require(!self.stray, || "an atomic failed, or was completed twice".into());
    }
}

impl Receiver for Ends {
    fn deliver(&mut self, _: Peer, _: Header, _: &[u8]) -> bool {
        true
    }

    fn completed(&mut self, token: u64, outcome: Outcome) {
        self.stray |= !self.pending.remove(&token) || outcome != Outcome::DONE;
    }
}
