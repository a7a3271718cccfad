//! The suite for collectives: each one, at several lengths and roots, against what it is defined to
//! give. What the BCOL does not offer, or declines, goes to the next by priority, as in any job.

use crate::Trial;
use crate::sample::{self, Room};
use std::cell::Cell;
use std::rc::Rc;
use tutti_abi::Outcome;
use tutti_abi::raw::{Blocks, Buffer, Collective, RawCall, Reduction};
use tutti_core::{Contexts, Ledger, Members, Runtime, Series, Team};

/// In elements.
const LENGTHS: [usize; 6] = [0, 1, 11, 300, 5000, 70_001];
const ELEMENT: usize = 4;

/// One call, as all ranks know it.
#[derive(Clone, Copy, Debug)]
struct Case {
    collective: Collective,
    ranks: usize,
    elements: usize,
    root: usize,
    commutative: bool,
    in_place: bool,
}

pub fn check(runtime: &'static Runtime, trial: &Trial) {
    let (rank, ranks) = (runtime.job().rank as usize, runtime.job().size as usize);
    let ledger = Ledger::open(runtime, 0, 0..1);
    let team =
        Rc::new(Team::new(ledger.clone(), Members::range(ranks), rank, Contexts::Same(0), 0));
    for (number, name) in (0..).zip(Collective::NAMES) {
        trial.step(&format!("gets {name} right on {ranks} ranks, blocking and several at once"));
        let case = |(index, elements): (usize, usize)| {
            let (commutative, in_place) = (index & 1 == 0, index & 2 != 0);
            Case {
                collective: Collective(number),
                ranks,
                elements,
                root: index % ranks,
                commutative,
                in_place,
            }
        };
        let cases = LENGTHS.into_iter().flat_map(|elements| [elements; 4]).enumerate().map(case);
        for case in cases.clone() {
            trial.awaiting(format_args!("{case:?}"));
            let part = case.part_of(rank);
            // SAFETY: the call points only to leaked memory, laid out as its collective asks.
            part.verify(unsafe { team.run(&mut { part.call }) }, trial);
        }
        let start = |case: Case| {
            trial.awaiting(format_args!("the start of {case:?}"));
            let (part, outcome) = (case.part_of(rank), Rc::new(Cell::new(Outcome::PENDING)));
            let (call, team, result) = (part.call, team.clone(), outcome.clone());
            let turn = ledger.take(Series::NonBlocking);
            // SAFETY: as for the blocking call.
            runtime.spawn(async move { result.set(unsafe { team.perform(call, &turn) }.await) });
            (part, outcome)
        };
        for (part, outcome) in cases.map(start).collect::<Vec<_>>() {
            trial.awaiting(format_args!("the non-blocking {:?}", part.case));
            runtime.wait_until(|| outcome.get() != Outcome::PENDING);
            part.verify(outcome.get(), trial);
        }
    }
}

/// One rank's arguments, and what each of its receive blocks should come to hold.
struct Part {
    case: Case,
    call: RawCall,
    results: Vec<(Room, Option<Vec<u8>>)>,
}

impl Part {
    fn verify(&self, outcome: Outcome, trial: &Trial) {
        trial.require(outcome == Outcome::DONE, || {
            format!("{:?} ended with {outcome:?}", self.case)
        });
        for (index, (room, expected)) in self.results.iter().enumerate() {
            let right = expected.as_ref().is_none_or(|bytes| room.holds(bytes));
            trial.require(right, || {
                format!("{:?} left wrong bytes in receive block {index}", self.case)
            });
        }
    }
}

impl Case {
    /// The block that `from` gives, or gives for `to`.
    fn given(&self, from: usize, to: usize) -> Vec<u8> {
        use Collective as C;
        let (from, to, uneven) = match self.collective {
            C::GATHERV | C::ALLGATHERV => (from, 0, from),
            C::SCATTERV | C::REDUCE_SCATTER => (from, to, to),
            C::ALLTOALLV => (from, to, from + 2 * to),
            C::SCATTER | C::ALLTOALL => (from, to, 1),
            _ => (from, 0, 1),
        };
        sample::bytes((from * 1000 + to) as u64, self.elements * (uneven % 3) * ELEMENT)
    }

    /// The blocks for `to` of the first `ranks`, combined in order. `None` if there are none.
    fn reduced(&self, ranks: usize, to: usize) -> Option<Vec<u8>> {
        (0..ranks).map(|from| self.given(from, to)).reduce(|mut left, right| {
            let (operation, at) = (self.reduction(), left.as_mut_ptr());
            // SAFETY: the two are of one length.
            unsafe { (operation.combine)(operation, at, right.as_ptr(), at, right.len()) };
            left
        })
    }

    fn part_of(self, rank: usize) -> Part {
        use Collective as C;
        let (all, is_root, collective) = (0..self.ranks, rank == self.root, self.collective);
        let each_sent = || all.clone().map(|to| self.given(rank, to)).collect();
        let each_received = || all.clone().map(|from| Some(self.given(from, rank))).collect();
        let own = vec![self.given(rank, 0)];
        let (sent, wanted) = match collective {
            C::BARRIER => (vec![], vec![]),
            C::BCAST => (vec![], vec![Some(self.given(self.root, 0))]),
            C::GATHER | C::GATHERV => (own, if is_root { each_received() } else { vec![] }),
            C::SCATTER | C::SCATTERV => (
                if is_root { each_sent() } else { vec![] },
                vec![Some(self.given(self.root, rank))],
            ),
            C::ALLGATHER | C::ALLGATHERV => (own, each_received()),
            C::ALLTOALL | C::ALLTOALLV => (each_sent(), each_received()),
            C::REDUCE if !is_root => (own, vec![]),
            C::REDUCE | C::ALLREDUCE => (own, vec![self.reduced(self.ranks, 0)]),
            C::REDUCE_SCATTER => (each_sent(), vec![self.reduced(self.ranks, rank)]),
            C::SCAN => (own, vec![self.reduced(rank + 1, 0)]),
            _ => (own, vec![self.reduced(rank, 0)]),
        };
        // Ranks differ in contiguity, on which no decision may depend.
        let (reduces, own_len) = (collective.0 >= C::REDUCE.0, self.given(rank, 0).len());
        let room = |bytes: Option<Vec<u8>>| {
            (Room::new(bytes.as_ref().map_or(own_len, Vec::len), !reduces && rank % 3 == 1), bytes)
        };
        let results: Vec<_> = wanted.into_iter().map(room).collect();
        let mut send: Vec<Buffer> = if reduces {
            let (whole, mut offset) = (Room::holding(&sent.concat(), false).target(), 0);
            let next = |bytes: &Vec<u8>| {
                offset += bytes.len();
                *whole.slice(offset - bytes.len(), bytes.len()).raw()
            };
            sent.iter().map(next).collect()
        } else {
            sent.iter().map(|bytes| Room::holding(bytes, rank % 3 == 2).buffer).collect()
        };
        if collective == C::BCAST && is_root {
            results[0].0.target().write(&self.given(rank, 0));
        }
        let may_alias = sent.len() == 1 && !results.is_empty();
        if self.in_place && may_alias {
            let own_room = results[if results.len() > 1 { rank } else { 0 }].0;
            own_room.target().write(&sent[0]);
            send[0] = own_room.buffer;
        }
        let receive: Vec<_> = results.iter().map(|(room, _)| room.buffer).collect();
        let call =
            RawCall::new(collective, Blocks::listed(send.leak()), Blocks::listed(receive.leak()));
        let rooted = [C::BCAST, C::GATHER, C::GATHERV, C::SCATTER, C::SCATTERV, C::REDUCE]
            .contains(&collective);
        let root = if rooted { self.root as u32 } else { 0 };
        let reduction = if reduces { self.reduction() } else { std::ptr::null() };
        Part { case: self, call: RawCall { root, reduction, ..call }, results }
    }

    fn reduction(&self) -> &'static Reduction {
        const SUM: Reduction = Reduction {
            combine,
            element_bytes: ELEMENT,
            commutative: true,
            user_defined: false,
            reserved: [0; 2],
        };
        if self.commutative { &SUM } else { &Reduction { commutative: false, ..SUM } }
    }
}

/// A sum or, since that does not commute, the composition of maps `x -> a * x + b`.
unsafe extern "C" fn combine(
    reduction: *const Reduction,
    left: *const u8,
    right: *const u8,
    out: *mut u8,
    len: usize,
) {
    for at in (0..len).step_by(ELEMENT) {
        // SAFETY: all three hold `len` bytes, and each element is read before it is written.
        unsafe {
            let [[a, b], [c, d]] =
                [left, right].map(|side| side.add(at).cast::<[u16; 2]>().read_unaligned());
            let result = match (*reduction).commutative {
                true => [a.wrapping_add(c), b.wrapping_add(d)],
                false => [a.wrapping_mul(c), b.wrapping_mul(c).wrapping_add(d)],
            };
            out.add(at).cast::<[u16; 2]>().write_unaligned(result);
        }
    }
}
