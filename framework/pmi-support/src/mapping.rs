//! Which host each rank is on, as `PMI_process_mapping` gives it.

use std::collections::HashSet;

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
        let (mut blocks, mut period) = (Vec::new(), 0u64);
        for block in all.into_iter().filter(|block| block.hosts > 0 && block.ranks_each > 0) {
            blocks.push((period, block));
            period = period.checked_add(u64::from(block.hosts) * u64::from(block.ranks_each))?;
        }
        (period > 0).then_some(Self { blocks, period })
    }

    /// How many hosts the first `ranks` ranks are on.
    pub fn hosts(&self, ranks: u32) -> u32 {
        (0..ranks).map(|rank| self.host_of(rank)).collect::<HashSet<_>>().len() as u32
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        let place = u64::from(rank) % self.period;
        let (start, block) = self.blocks[self.blocks.partition_point(|each| each.0 <= place) - 1];
        block.first_host + (place - start) as u32 / block.ranks_each
    }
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
    fn anything_else_is_no_mapping() {
        for text in ["", "(vector,(0,0,2))", "(vector,(0,2))", "(vector,(0,2,1),(0,", "(0,1,1)"] {
            assert!(Mapping::parse(text).is_none(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_is_refused_or_places_every_rank(text in r"\(vector(,\(([0-9]|[0-9]{9,10})(,([0-9]|[0-9]{9,10})){1,3}\)){1,4}\)", rank: u32) {
            if let Some(mapping) = Mapping::parse(&text) {
                let host = mapping.host_of(rank);
                prop_assert!(mapping.blocks.iter().any(|(_, it)| (it.first_host..it.first_host + it.hosts).contains(&host)));
            }
        }
    }
}
