//! Which host each rank is on.

use super::Policy;
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    /// Ranks on each host, up to the last that has any.
    pub counts: Vec<usize>,
    /// Whether ranks are dealt to the hosts in turn, rather than host after host.
    pub in_turn: bool,
}

impl Layout {
    /// Fills the `slots`, which are not 0, and spreads any ranks beyond them evenly.
    pub fn new(size: usize, slots: &[usize], policy: &Policy) -> Self {
        let in_turn = policy.by_host;
        let room = Self { counts: slots.into(), in_turn };
        let mut counts = vec![0; slots.len()];
        room.hosts().chain((0..slots.len()).cycle()).take(size).for_each(|host| counts[host] += 1);
        counts.retain(|&count| count > 0);
        Self { counts, in_turn }
    }

    pub fn size(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The host of each rank.
    pub fn hosts(&self) -> Box<dyn Iterator<Item = usize> + '_> {
        let hosts = 0..self.counts.len();
        if !self.in_turn {
            return Box::new(hosts.flat_map(|host| std::iter::repeat_n(host, self.counts[host])));
        }
        let laps = 0..self.counts.iter().copied().max().unwrap_or(0);
        Box::new(laps.flat_map(move |lap| hosts.clone().filter(move |&at| lap < self.counts[at])))
    }

    /// As PMI writes it: blocks of a first host, a number of hosts, and the ranks on each.
    pub fn process_mapping(&self) -> String {
        let hosts: Vec<_> = self.hosts().collect();
        let runs: Vec<_> = hosts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
        let blocks = runs.chunk_by(|a, b| (a.0 + 1, a.1) == *b);
        let blocks =
            blocks.map(|block| format!(",({},{},{})", block[0].0, block.len(), block[0].1));
        format!("(vector{})", blocks.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_fill_first_and_the_rest_is_spread() {
        for (size, by_host, hosts) in [
            (2, false, &[0, 0][..]),
            (4, false, &[0, 0, 0, 1]),
            (7, false, &[0, 0, 0, 0, 1, 2, 2]),
            (2, true, &[0, 1]),
            (6, true, &[0, 1, 2, 0, 2, 0]),
        ] {
            let layout = Layout::new(size, &[3, 1, 2], &Policy { by_host, ..Policy::default() });
            assert_eq!(layout.hosts().collect::<Vec<_>>(), hosts);
        }
        let layout = Layout { counts: vec![3, 1, 2], in_turn: true };
        assert_eq!(layout.process_mapping(), "(vector,(0,3,1),(0,1,1),(2,1,1),(0,1,1))");
    }
}
