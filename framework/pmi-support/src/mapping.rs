//! Which host each rank is on, as `PMI_process_mapping` gives it.

/// Blocks of ranks, which repeat until the job is full.
#[derive(Debug)]
pub struct Mapping {
    /// Each with the first rank in it.
    blocks: Vec<(u64, Block)>,
    period: u64,
}

/// `ranks_each` ranks on each of `hosts` hosts in a row.
#[derive(Clone, Copy, Debug)]
struct Block {
    first_host: u32,
    hosts: u32,
    ranks_each: u32,
}

impl Mapping {
    /// Reads `(vector,(FIRST-HOST,HOSTS,RANKS-EACH),...)`.
    pub fn parse(text: &str) -> Option<Self> {
        let list = text.strip_prefix("(vector,(")?.strip_suffix("))")?;
        let block = |text: &str| {
            let numbers: Vec<u32> =
                text.split(',').map(|number| number.parse().ok()).collect::<Option<_>>()?;
            let [first_host, hosts, ranks_each] = numbers.try_into().ok()?;
            first_host.checked_add(hosts).map(|_| Block { first_host, hosts, ranks_each })
        };
        Self::of_blocks(list.split("),(").map(block).collect::<Option<Vec<_>>>()?)
    }

    pub fn of_hosts(hosts: impl IntoIterator<Item = u32>) -> Option<Self> {
        let block = |first_host| Block { first_host, hosts: 1, ranks_each: 1 };
        Self::of_blocks(hosts.into_iter().map(block))
    }

    fn of_blocks(all: impl IntoIterator<Item = Block>) -> Option<Self> {
        let all = all.into_iter().filter(|block| block.hosts > 0 && block.ranks_each > 0);
        // Ranks in a row on one host are joined first, and then like hosts in a row.
        let on_one_host = |last: Block, next: Block| {
            let is_same = (last.hosts, next.hosts, next.first_host) == (1, 1, last.first_host);
            let ranks_each = last.ranks_each.checked_add(next.ranks_each).filter(|_| is_same)?;
            Some(Block { ranks_each, ..last })
        };
        let on_next_hosts = |last: Block, next: Block| {
            let follows = next.first_host == last.first_host + last.hosts;
            (follows && next.ranks_each == last.ranks_each)
                .then(|| Block { hosts: last.hosts + next.hosts, ..last })
        };
        let (mut blocks, mut period) = (Vec::new(), 0u64);
        for block in joined(joined(all, on_one_host), on_next_hosts) {
            blocks.push((period, block));
            period = period.checked_add(u64::from(block.hosts) * u64::from(block.ranks_each))?;
        }
        (period > 0).then_some(Self { blocks, period })
    }

    /// The blocks that the first `ranks` ranks reach, each with only the hosts that they reach.
    fn blocks_within(&self, ranks: u32) -> impl Iterator<Item = Block> {
        self.blocks.iter().map_while(move |&(start, block)| {
            let left = u64::from(ranks).checked_sub(start).filter(|&left| left > 0)? as u32;
            Some(Block { hosts: block.hosts.min(left.div_ceil(block.ranks_each)), ..block })
        })
    }

    /// How many hosts the first `ranks` ranks are on.
    pub fn hosts(&self, ranks: u32) -> u32 {
        let mut blocks: Vec<_> = self.blocks_within(ranks).collect();
        blocks.sort_unstable_by_key(|block| block.first_host);
        let add = |(count, end): (u32, u32), block: &Block| {
            let next_end = end.max(block.first_host + block.hosts);
            (count + next_end - end.max(block.first_host), next_end)
        };
        blocks.iter().fold((0, 0), add).0
    }

    /// Those of the first `ranks` ranks that are on `host`, in order.
    pub fn ranks_on(&self, host: u32, ranks: u32) -> Vec<u32> {
        let run_in = |&(start, block): &(u64, Block)| {
            let place = host.checked_sub(block.first_host).filter(|&it| it < block.hosts)?;
            Some((start + u64::from(place) * u64::from(block.ranks_each), block.ranks_each))
        };
        let (runs, end) = (Vec::from_iter(self.blocks.iter().filter_map(run_in)), u64::from(ranks));
        let in_lap = |lap: u64| {
            runs.iter().flat_map(move |&(at, len)| lap + at..end.min(lap + at + u64::from(len)))
        };
        (0..end).step_by(self.period as usize).flat_map(in_lap).map(|rank| rank as u32).collect()
    }

    /// For [`Job::with_ranks_in_a_row`](tutti_abi::pmi::Job::with_ranks_in_a_row), in a job of `ranks`.
    pub fn ranks_in_a_row(&self, ranks: u32) -> Option<u32> {
        let (each, hosts) = (self.blocks[0].1.ranks_each, self.hosts(ranks));
        let (wide_each, end) = (u64::from(each), u64::from(ranks));
        let keeps_to_it = |(&(start, _), block): (&(u64, Block), Block)| {
            let is_last_host = end - start <= wide_each.min(block.ranks_each.into());
            start.is_multiple_of(wide_each)
                && start / wide_each % u64::from(hosts) == u64::from(block.first_host)
                && block.first_host + block.hosts <= hosts
                && (block.ranks_each == each || is_last_host)
        };
        let repeats_so =
            self.period >= end || self.period.is_multiple_of(wide_each * u64::from(hosts));
        (repeats_so && self.blocks.iter().zip(self.blocks_within(ranks)).all(keeps_to_it))
            .then_some(each)
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        let place = u64::from(rank) % self.period;
        let (start, block) = self.blocks[self.blocks.partition_point(|each| each.0 <= place) - 1];
        block.first_host + (place - start) as u32 / block.ranks_each
    }
}

/// As [`Mapping::parse`] reads it.
impl std::fmt::Display for Mapping {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "(vector")?;
        for (_, Block { first_host, hosts, ranks_each }) in &self.blocks {
            write!(out, ",({first_host},{hosts},{ranks_each})")?;
        }
        write!(out, ")")
    }
}

fn joined(
    blocks: impl IntoIterator<Item = Block>,
    join: impl Fn(Block, Block) -> Option<Block>,
) -> Vec<Block> {
    let mut all: Vec<Block> = Vec::new();
    for block in blocks {
        match all.last_mut().and_then(|last| join(*last, block).map(|both| (last, both))) {
            Some((last, both)) => *last = both,
            None => all.push(block),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    #[test]
    fn blocks_follow_each_other_and_repeat() {
        for (text, hosts) in [
            ("(vector,(0,3,2))", [0, 0, 1, 1, 2, 2]),
            ("(vector,(0,2,1))", [0, 1, 0, 1, 0, 1]),
            ("(vector,(0,1,3),(1,0,4),(1,2,1))", [0, 0, 0, 1, 2, 0]),
        ] {
            let mapping = Mapping::parse(text).unwrap();
            assert_eq!([0, 1, 2, 3, 4, 5].map(|rank| mapping.host_of(rank)), hosts, "{text}");
            assert_eq!(mapping.hosts(6), hosts.iter().max().unwrap() + 1, "{text}");
        }
    }

    #[test]
    fn the_usual_placements_are_a_rule() {
        for (text, ranks, rule) in [
            ("(vector,(0,8192,128))", 1 << 20, Some(128)),
            ("(vector,(0,8192,1))", 1 << 20, Some(1)),
            ("(vector,(0,1,4),(1,1,4),(2,1,3))", 11, Some(4)),
            ("(vector,(0,1,4),(1,2,3))", 10, None),
        ] {
            assert_eq!(Mapping::parse(text).unwrap().ranks_in_a_row(ranks), rule, "{text}");
        }
    }

    #[test]
    fn anything_else_is_no_mapping() {
        for text in ["", "(vector,(0,0,2))", "(vector,(0,2))", "(vector,(0,2,1),(0,", "(0,1,1)"] {
            assert!(Mapping::parse(text).is_none(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn what_is_worked_out_by_block_is_so_for_each_rank(hosts in prop::collection::vec(0..3u32, 1..9), ranks in 1..20u32) {
            let mapping = Mapping::parse(&Mapping::of_hosts(hosts.clone()).unwrap().to_string()).unwrap();
            let host_of = |rank: u32| hosts[rank as usize % hosts.len()];
            let on = |host| Vec::from_iter((0..ranks).filter(|&rank| host_of(rank) == host));
            let count = (0..3).filter(|&host| !on(host).is_empty()).count() as u32;
            prop_assert_eq!(mapping.hosts(ranks), count);
            prop_assert!((0..3).all(|host| mapping.ranks_on(host, ranks) == on(host)));
            let holds = |each| (0..ranks).all(|rank| rank / each % count == host_of(rank));
            prop_assert!(mapping.ranks_in_a_row(ranks).is_none_or(holds));
        }

        #[test]
        fn any_text_is_refused_or_places_every_rank(text in r"\(vector(,\(([0-9]|[0-9]{9,10})(,([0-9]|[0-9]{9,10})){1,3}\)){1,4}\)", rank: u32) {
            if let Some(mapping) = Mapping::parse(&text) {
                let host = mapping.host_of(rank);
                prop_assert!(mapping.blocks.iter().any(|(_, it)| (it.first_host..it.first_host + it.hosts).contains(&host)));
            }
        }
    }
}
