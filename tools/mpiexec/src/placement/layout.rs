//! Which host each rank is on.

use super::rank_file::Pin;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Layout {
    /// Ranks on each host, none 0. Hosts are numbered in the order of their first ranks.
    pub counts: Vec<usize>,
    blocks: Vec<Block>,
    /// For each rank, its cores if a file gives them. Empty if none does.
    pub(super) pins: Vec<Option<Pin>>,
    /// For the hosts that have a binding of their own: that, and the line that gives it.
    pub(super) bindings: BTreeMap<usize, (String, String)>,
}

/// Consecutive hosts that each get so many consecutive ranks.
#[derive(Debug, Serialize, Deserialize)]
struct Block {
    first: usize,
    hosts: usize,
    each: usize,
}

impl Layout {
    /// From the host of each rank.
    pub(super) fn new(hosts: &[usize]) -> Self {
        let mut counts = vec![0; hosts.iter().max().map_or(0, |last| last + 1)];
        hosts.iter().for_each(|&host| counts[host] += 1);
        let runs: Vec<_> = hosts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        let blocks = runs.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
        let blocks =
            blocks.map(|runs| Block { first: runs[0].0, hosts: runs.len(), each: runs[0].1 });
        Self { counts, blocks: blocks.collect(), ..Self::default() }
    }

    pub fn size(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The host of each rank.
    pub fn hosts(&self) -> impl Iterator<Item = usize> + '_ {
        self.blocks.iter().flat_map(|&Block { first, hosts, each }| {
            (first..first + hosts).flat_map(move |host| std::iter::repeat_n(host, each))
        })
    }

    pub fn ranks_on(&self, host: usize) -> impl Iterator<Item = usize> + '_ {
        self.hosts().enumerate().filter(move |&(_, at)| at == host).map(|(rank, _)| rank)
    }

    /// As PMI writes it: blocks of a first host, a number of hosts, and the ranks on each.
    pub fn process_mapping(&self) -> String {
        let block = |Block { first, hosts, each }: &Block| format!(",({first},{hosts},{each})");
        format!("(vector{})", self.blocks.iter().map(block).collect::<String>())
    }
}

/// Reads a mapping as PMI writes it, or a list of hosts' numbers, into the host of each rank.
pub fn parse_mapping(text: &str) -> Result<Vec<usize>, String> {
    let words = text.split(['(', ')', ',', ' ']).filter(|word| !["", "vector"].contains(word));
    let numbers = words.map(|word| word.parse::<u32>().map(|it| it as usize));
    let numbers = numbers.collect::<Result<Vec<_>, _>>().unwrap_or_default();
    let hosts: Vec<_> = match numbers.as_chunks() {
        _ if !text.contains("vector") => numbers,
        (blocks, []) => {
            let of_block = |&[first, hosts, each]: &[usize; 3]| {
                (first..first + hosts).flat_map(move |host| std::iter::repeat_n(host, each))
            };
            blocks.iter().flat_map(of_block).take(crate::options::MOST_RANKS).collect()
        }
        _ => Vec::new(),
    };
    match hosts.is_empty() {
        true => {
            Err("write (vector,(FIRST-HOST,HOSTS,RANKS-EACH),...) or a list of hosts' numbers"
                .into())
        }
        false => Ok(hosts),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layout_keeps_any_order_and_words_it_for_pmi() {
        let hosts = [0, 1, 2, 0, 0, 1, 1, 2, 0];
        let layout = Layout::new(&hosts);
        assert!(layout.hosts().eq(hosts) && layout.ranks_on(2).eq([2, 7]));
        assert_eq!(layout.counts, [4, 3, 2]);
        assert_eq!(layout.process_mapping(), "(vector,(0,3,1),(0,2,2),(2,1,1),(0,1,1))");
        assert_eq!(parse_mapping(&layout.process_mapping()).unwrap(), hosts);
    }
}
