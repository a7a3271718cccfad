//! Who gets the same communicator in a split, as logic with no I/O.

use crate::Result;
use crate::constants::UNDEFINED;

pub(super) type Entry = [i32; 4];

/// The ranks of the communicator that is split.
pub(super) trait Ranks {
    fn rank_and_size(&self) -> (usize, usize);
    /// An all-reduce.
    async fn maxima<const N: usize>(&self, own: [i64; N]) -> Result<[i64; N]>;
    /// Sends entries to one rank, and returns so many from another. Either may be absent.
    async fn swap(
        &self,
        to: (Option<usize>, &[Entry]),
        from: (Option<usize>, usize),
    ) -> Result<Vec<Entry>>;
}

/// `len` ranks from `first` on, in runs that begin `period` apart.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    first: usize,
    run: usize,
    period: usize,
    pub len: usize,
    is_reversed: bool,
}

impl Part {
    /// The old rank of the one that gets `index`.
    pub fn rank_at(self, index: usize) -> usize {
        let index = if self.is_reversed { self.len - 1 - index } else { index };
        self.first + index / self.run * self.period + index % self.run
    }

    /// The distance from each to the next, if that is always the same.
    pub fn stride(self) -> Option<isize> {
        let step = match self.run {
            run if self.len <= run || run == self.period => 1,
            1 => self.period as isize,
            _ => return None,
        };
        Some(if self.is_reversed { -step } else { step })
    }
}

/// This rank's part, if colours come in runs of equal length that count up or down and then repeat, and
/// the keys of each all rise or all fall. `MPI_UNDEFINED` may stand for all runs but the first, and
/// the second may last to the end. It takes five all-reduces and a message.
pub(super) async fn find_pattern(ranks: &impl Ranks, color: i32, key: i32) -> Result<Option<Part>> {
    const NONE: i64 = i64::MIN;
    let (rank, size) = ranks.rank_and_size();
    // The lowest rank that qualifies, with its colour.
    let lowest = async |qualifies: bool| {
        let own = if qualifies { -(rank as i64) << 32 | i64::from(color as u32) } else { NONE };
        let [found] = ranks.maxima([own]).await?;
        Result::Ok(if found == NONE {
            (size, color)
        } else {
            (-(found >> 32) as usize, found as i32)
        })
    };
    let (_, first_color) = lowest(true).await?;
    let (run, second_color) = lowest(color != first_color).await?;
    let (period, _) = lowest(rank > run && color == first_color).await?;
    let (third, _) = lowest(rank > run && color != second_color).await?;

    let is_in_the_rest = third == size && rank >= run;
    let place = if is_in_the_rest { 1 } else { rank % period / run };
    let expected = match place {
        0 => first_color.into(),
        _ if second_color == UNDEFINED => UNDEFINED.into(),
        _ => {
            i64::from(first_color)
                + place as i64 * (i64::from(second_color) - i64::from(first_color))
        }
    };
    // The last run of a period may be cut short.
    let (first, run) =
        (place * run, if is_in_the_rest { size } else { run }.min(period - place * run));
    let count_below =
        |end: usize| end / period * run + (end % period).saturating_sub(first).min(run);
    let (index, len) = (count_below(rank), count_below(size));
    let part = Part { first, run, period, len, is_reversed: false };
    let neighbour = |index: Option<usize>| index.filter(|&it| it < len).map(|it| part.rank_at(it));
    let (next, previous) = (neighbour(Some(index + 1)), neighbour(index.checked_sub(1)));
    let before = ranks.swap((next, &[[key, 0, 0, 0]]), (previous, 1)).await?;
    let falls = before.first().filter(|_| color != UNDEFINED).map(|before| key < before[0]);
    let facts = [expected != i64::from(color), falls == Some(true), falls == Some(false)];
    let [is_irregular, any_falls, any_rises] =
        ranks.maxima(facts.map(i64::from)).await?.map(|it| it > 0);
    Ok((!(is_irregular || any_falls && any_rises))
        .then_some(Part { is_reversed: any_falls, ..part }))
}

/// The ranks that have this one's colour, in their new order, each with its context. It takes about
/// `log² p` steps of one entry each, and then the entries of that colour.
pub(super) async fn sort_out(
    ranks: &impl Ranks,
    color: i32,
    key: i32,
    context: u32,
) -> Result<Vec<(usize, u32)>> {
    let (rank, size) = ranks.rank_and_size();
    // This rank now acts for the entry that sorts to its place.
    let held = sort(ranks, [color, key, rank as i32, context as i32]).await?;
    let (mut start, mut end) = (rank, rank + 1);
    for distance in doublings(size) {
        let (below, above) =
            (rank.checked_sub(distance), Some(rank + distance).filter(|&it| it < size));
        let own = [[held[0], start as i32, end as i32, 0]];
        let is_alike = |other: &&Entry| other[0] == held[0];
        let lower = ranks.swap((above, &own), (below, 1)).await?;
        let higher = ranks.swap((below, &own), (above, 1)).await?;
        start = lower.iter().find(is_alike).map_or(start, |it| it[1] as usize);
        end = higher.iter().find(is_alike).map_or(end, |it| it[2] as usize);
    }
    // Bruck's all-gather, among the places of that colour.
    let (len, mut all) = (if held[0] == UNDEFINED { 1 } else { end - start }, vec![held]);
    let at = |offset: usize| Some(start + (rank - start + offset) % len);
    for distance in doublings(len) {
        let count = distance.min(len - distance);
        all.extend(ranks.swap((at(len - distance), &all[..count]), (at(distance), count)).await?);
    }
    all.sort_unstable();
    let [_, holder, count, _] = sort(ranks, [held[2], rank as i32, len as i32, 0]).await?;
    let own =
        ranks.swap((Some(held[2] as usize), &all), (Some(holder as usize), count as usize)).await?;
    Ok(own.into_iter().map(|[.., rank, context]| (rank as usize, context as u32)).collect())
}

/// A bitonic sort in which the lesser entry always goes to the lower rank, so that ranks beyond the last
/// can be left out.
async fn sort(ranks: &impl Ranks, mut entry: Entry) -> Result<Entry> {
    let (rank, size) = ranks.rank_and_size();
    for half in doublings(size) {
        let masks = std::iter::once(2 * half - 1).chain(doublings(half).rev());
        for partner in masks.map(|mask| rank ^ mask).filter(|&partner| partner < size) {
            let theirs = ranks.swap((Some(partner), &[entry]), (Some(partner), 1)).await?[0];
            entry = if rank < partner { entry.min(theirs) } else { entry.max(theirs) };
        }
    }
    Ok(entry)
}

/// The powers of two below `limit`.
fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::{Cell, RefCell};
    use std::future::poll_fn;
    use std::task::{Context, Poll, Waker};

    type Message = (usize, Vec<Entry>);

    /// Ranks that all run in this thread.
    struct World {
        /// For each rank, what has come and from whom.
        inboxes: Vec<RefCell<Vec<Message>>>,
        /// For each all-reduce, how many have joined it and its result so far.
        reductions: RefCell<Vec<(usize, Vec<i64>)>>,
    }

    #[derive(Clone, Copy, Debug, Default, PartialEq)]
    struct Cost {
        reductions: usize,
        swaps: usize,
        entries: usize,
    }

    struct Rank<'a> {
        world: &'a World,
        number: usize,
        cost: Cell<Cost>,
    }

    impl Ranks for Rank<'_> {
        fn rank_and_size(&self) -> (usize, usize) {
            (self.number, self.world.inboxes.len())
        }

        async fn maxima<const N: usize>(&self, own: [i64; N]) -> Result<[i64; N]> {
            let (index, all) = (self.cost.get().reductions, &self.world.reductions);
            self.cost.update(|cost| Cost { reductions: index + 1, ..cost });
            if all.borrow().len() == index {
                all.borrow_mut().push((0, own.into()));
            }
            all.borrow_mut()[index].0 += 1;
            all.borrow_mut()[index].1.iter_mut().zip(own).for_each(|(it, own)| *it = own.max(*it));
            poll_fn(|_| match &all.borrow()[index] {
                (joined, _) if *joined < self.world.inboxes.len() => Poll::Pending,
                (_, maxima) => Poll::Ready(Ok(maxima[..].try_into().unwrap())),
            })
            .await
        }

        async fn swap(
            &self,
            (to, ours): (Option<usize>, &[Entry]),
            (from, count): (Option<usize>, usize),
        ) -> Result<Vec<Entry>> {
            self.cost.update(|it| Cost {
                swaps: it.swaps + 1,
                entries: it.entries + ours.len(),
                ..it
            });
            to.inspect(|&to| self.world.inboxes[to].borrow_mut().push((self.number, ours.into())));
            let Some(from) = from else { return Ok(Vec::new()) };
            let theirs = poll_fn(|_| {
                let mut inbox = self.world.inboxes[self.number].borrow_mut();
                let found = inbox.iter().position(|message| message.0 == from);
                found.map_or(Poll::Pending, |index| Poll::Ready(inbox.remove(index).1))
            });
            Ok(Some(theirs.await).filter(|theirs| theirs.len() == count).unwrap())
        }
    }

    /// What each rank returns, and the most that it costs any.
    fn simulate<T>(size: usize, body: impl AsyncFn(&Rank<'_>) -> Result<T>) -> (Vec<T>, Cost) {
        let world =
            &World { inboxes: vec![RefCell::default(); size], reductions: RefCell::default() };
        let ranks: Vec<_> =
            (0..size).map(|number| Rank { world, number, cost: Cell::default() }).collect();
        let mut runs: Vec<_> = ranks.iter().map(|rank| (Box::pin(body(rank)), None)).collect();
        for round in 0.. {
            assert!(round < 2000, "the ranks wait for one another");
            for (run, result) in runs.iter_mut().filter(|(_, result)| result.is_none()) {
                if let Poll::Ready(done) =
                    run.as_mut().poll(&mut Context::from_waker(Waker::noop()))
                {
                    *result = Some(done.ok().unwrap());
                }
            }
            if runs.iter().all(|(_, result)| result.is_some()) {
                break;
            }
        }
        assert!(world.inboxes.iter().all(|inbox| inbox.borrow().is_empty()));
        let cost = ranks.iter().map(|rank| rank.cost.get()).max_by_key(|it| (it.swaps, it.entries));
        (runs.into_iter().filter_map(|(_, result)| result).collect(), cost.unwrap())
    }

    type Rule = fn(i32) -> i32;

    fn expected(size: usize, rank: usize, color: Rule, key: Rule) -> Vec<usize> {
        let mut all: Vec<_> =
            (0..size).filter(|&it| color(it as i32) == color(rank as i32)).collect();
        all.sort_by_key(|&it| key(it as i32));
        all
    }

    const REGULAR_COLORS: [Rule; 7] = [
        |_| 7,
        |rank| rank,
        |rank| rank / 4,
        |rank| 9 - rank % 5,
        |rank| rank % 7 / 3,
        |rank| (rank >= 2).into(),
        |rank| if rank % 4 == 0 { 0 } else { UNDEFINED },
    ];
    const OTHER_COLORS: [Rule; 3] = [
        |rank| rank * rank % 7,
        |rank| if rank % 3 == 0 { UNDEFINED } else { 1 },
        |rank| rank.count_ones() as i32,
    ];
    const KEYS: [Rule; 4] = [|_| 0, |rank| rank, |rank| -rank, |rank| rank * 37 % 11];

    #[test]
    fn both_ways_give_every_rank_its_colour_in_the_order_of_keys() {
        let colors = REGULAR_COLORS.into_iter().chain(OTHER_COLORS).enumerate();
        for ((number, color), size) in
            colors.flat_map(|it| [1, 2, 3, 8, 13, 30].map(|size| (it, size)))
        {
            for (key_number, key) in KEYS.into_iter().enumerate() {
                let (results, _) = simulate(size, async |rank| {
                    let (color, key) = (color(rank.number as i32), key(rank.number as i32));
                    let part = find_pattern(rank, color, key).await?;
                    Ok((part, sort_out(rank, color, key, 5 * rank.number as u32).await?))
                });
                let defined =
                    results.into_iter().enumerate().filter(|it| color(it.0 as i32) != UNDEFINED);
                for (rank, (part, sorted)) in defined {
                    let all = expected(size, rank, color, key);
                    assert!(sorted.into_iter().eq(all.iter().map(|&it| (it, 5 * it as u32))));
                    assert!(part.is_some() || number >= REGULAR_COLORS.len() || key_number == 3);
                    let Some(part) = part else { continue };
                    assert!((0..part.len).map(|index| part.rank_at(index)).eq(all.iter().copied()));
                    let is_even =
                        |step| all.windows(2).all(|it| it[0].wrapping_add_signed(step) == it[1]);
                    assert!(part.stride().is_none_or(is_even));
                }
            }
        }
    }

    #[test]
    fn a_regular_split_of_a_million_ranks_costs_each_what_one_of_a_thousand_does() {
        for size in [1 << 10, 1 << 20] {
            let (parts, cost) = simulate(size, async |rank| {
                find_pattern(rank, rank.number as i32 % 128, rank.number as i32).await
            });
            assert_eq!(cost, Cost { reductions: 5, swaps: 1, entries: 1 });
            assert!(parts.iter().all(|part| {
                part.is_some_and(|it| it.len == size / 128 && it.stride() == Some(128))
            }));
        }
    }

    #[test]
    fn any_other_costs_the_square_of_the_logarithm_and_twice_its_own_members() {
        for bits in [6, 9, 12] {
            let (_, cost) = simulate(1 << bits, async |rank| {
                let scrambled = (rank.number as i32 * 1001) % (1 << bits);
                sort_out(rank, scrambled / 16, scrambled, 0).await
            });
            assert_eq!(cost.swaps, bits * (bits + 3) + 5);
            assert!(cost.entries <= cost.swaps + 2 * 16, "{cost:?}");
        }
    }
}
