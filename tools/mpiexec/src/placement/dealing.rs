//! Deals ranks out to a list of hosts.

use std::collections::HashMap;

/// A host's turn in the list.
#[derive(Clone, Copy)]
pub struct Turn {
    pub host: usize,
    pub slots: usize,
    /// Those of the slots that no earlier program has.
    pub free: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// Whether hosts get equally many ranks, rather than being filled one after another.
    pub is_balanced: bool,
    /// Whether neighbouring ranks go to different hosts.
    pub in_turn: bool,
    /// Whether ranks beyond the slots go through the list again, rather than being spread evenly.
    pub repeats: bool,
    /// Whether the list is this program's own, so that the slots which earlier programs have taken
    /// are filled again before any host gets more than the list says.
    pub is_own: bool,
}

/// The host of each rank. There are fewer than `ranks` if `headroom`, the most that each host that
/// has a limit may get, allows no more.
pub fn deal(
    turns: &[Turn],
    ranks: usize,
    manner: Manner,
    mut headroom: HashMap<usize, usize>,
) -> Vec<usize> {
    // Places in `turns`.
    let mut dealt = Vec::with_capacity(ranks);
    // Goes through the list once. Returns whether any host got a rank.
    let mut pass = |quota: &dyn Fn(&Turn) -> usize| {
        let before = dealt.len();
        for (place, turn) in turns.iter().enumerate() {
            let mut count = quota(turn).min(ranks - dealt.len());
            if let Some(room) = headroom.get_mut(&turn.host) {
                count = count.min(*room);
                *room -= count;
            }
            dealt.extend(std::iter::repeat_n(place, count));
        }
        dealt.len() > before
    };
    if manner.is_balanced {
        let mut round = 0;
        while pass(&|turn| usize::from(round < turn.free)) {
            round += 1;
        }
    } else {
        pass(&|turn| turn.free);
    }
    if manner.is_own {
        pass(&|turn| turn.slots - turn.free);
    }
    let repeats = manner.repeats && !manner.is_balanced;
    while pass(&|turn| if repeats { turn.slots } else { 1 }) {}

    if manner.in_turn {
        let mut laps = vec![0; turns.len()];
        dealt.sort_by_cached_key(|&place| {
            laps[place] += 1;
            (laps[place], place)
        });
    } else if !repeats {
        dealt.sort_unstable();
    }
    dealt.into_iter().map(|place| turns[place].host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn turns(slots: &[usize]) -> Vec<Turn> {
        slots.iter().enumerate().map(|(host, &slots)| Turn { host, slots, free: slots }).collect()
    }

    #[test]
    fn slots_fill_first_and_the_rest_is_spread() {
        for (ranks, [is_balanced, in_turn, repeats], hosts) in [
            (2, [false; 3], &[0, 0][..]),
            (4, [false; 3], &[0, 0, 0, 1]),
            (7, [false; 3], &[0, 0, 0, 0, 1, 2, 2]),
            (8, [false, false, true], &[0, 0, 0, 1, 2, 2, 0, 0]),
            (4, [true, false, false], &[0, 0, 1, 2]),
            (2, [true, true, false], &[0, 1]),
            (6, [true, true, false], &[0, 1, 2, 0, 2, 0]),
            (8, [true, true, false], &[0, 1, 2, 0, 1, 2, 0, 0]),
        ] {
            let manner = Manner { is_balanced, in_turn, repeats, is_own: false };
            assert_eq!(deal(&turns(&[3, 1, 2]), ranks, manner, HashMap::new()), hosts);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn limits_hold_and_no_host_is_overfilled_while_another_has_room(
            hosts in prop::collection::vec((1..5usize, prop::option::of(0..6usize)), 1..6),
            ranks in 1..40usize,
            [is_balanced, in_turn, repeats] in any::<[bool; 3]>(),
        ) {
            let turns = turns(&hosts.iter().map(|host| host.0).collect::<Vec<_>>());
            let limits = hosts.iter().enumerate().filter_map(|(at, host)| Some((at, host.1?)));
            let dealt = deal(&turns, ranks, Manner { is_balanced, in_turn, repeats, is_own: false }, limits.collect());
            let most = |host: usize| hosts[host].1.unwrap_or(ranks);
            let count = |host| dealt.iter().filter(|&&at| at == host).count();
            let all = || 0..hosts.len();
            prop_assert_eq!(dealt.len(), ranks.min(all().map(most).sum()));
            prop_assert!(all().all(|host| count(host) <= most(host)));
            let is_any_over = all().any(|host| count(host) > hosts[host].0);
            prop_assert!(!is_any_over || all().all(|host| count(host) >= hosts[host].0.min(most(host))));
        }
    }
}
