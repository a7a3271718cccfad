use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use std::collections::VecDeque;
use std::rc::Rc;
use tutti_support::*;

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_send_always_finds_a_receive_and_never_waits_for_ever(
        most in 1..20usize, first in 1..20usize, low in 0..20usize, batch in 1..40usize,
        steps in vec(0..5u8, 0..400),
    ) {
        let mut window = Window::new(WindowPlan { first, most, low_mark: low % most, batch });
        let (mut credit, mut on_the_way, mut grants) = (Credit::default(), 0, Vec::new());
        for step in steps {
            (0..window.shortfall()).for_each(|_| window.note_posted());
            if window.is_owing() {
                grants.push(window.tell());
            }
            prop_assert!(credit.is_left() || on_the_way > 0 || !grants.is_empty());
            match step {
                0 | 1 if credit.is_left() => { credit.spend(); on_the_way += 1 }
                2 if on_the_way > 0 => { window.note_used(); on_the_way -= 1 }
                3 => grants.pop().into_iter().for_each(|total| credit.grant_low(total as u32)),
                4 => drop(window.grow()),
                _ => {}
            }
            prop_assert!(on_the_way <= window.posted() && window.posted() <= most);
        }
    }

    #[test]
    fn packets_come_out_once_and_in_order_across_the_wrap(extra in vec(0..30u32, 0..90)) {
        let start = u32::MAX - 10;
        let (mut sequencer, mut out) = (Sequencer::starting_at(start), Vec::new());
        for packet in extra.into_iter().chain((0..30).rev()) {
            match sequencer.turn_of(start.wrapping_add(packet)) {
                Turn::Due => out.extend([packet].into_iter().chain(std::iter::from_fn(|| sequencer.advance()))),
                Turn::Early => sequencer.park(start.wrapping_add(packet), packet),
                Turn::Double => {}
            }
        }
        prop_assert_eq!(out, Vec::from_iter(0..30));
    }

    #[test]
    fn a_free_list_grows_as_told_up_to_its_limit(first in 1..9usize, step in 1..9usize, most in 9..40usize) {
        let mut list = FreeList::new(Growth { first, step, most });
        let mut made = 0;
        while let batch @ 1.. = list.next_batch() {
            prop_assert_eq!(batch, if made == 0 { first } else { step.min(most - made) });
            list.add(made..made + batch);
            made += batch;
        }
        prop_assert!(!list.is_low());
        prop_assert!(std::iter::from_fn(|| list.take()).eq((0..most).rev()));
        prop_assert!(list.is_low());
    }

    #[test]
    fn a_wait_list_is_a_queue_without_doubles(steps in vec(proptest::option::of(0..9usize), 0..99)) {
        let (mut list, mut model) = (WaitList::default(), VecDeque::new());
        for step in steps {
            match step {
                Some(who) if model.contains(&who) => list.join(who),
                Some(who) => { list.join(who); model.push_back(who) }
                None => prop_assert_eq!(list.pop(), model.pop_front()),
            }
        }
    }

    #[test]
    fn the_cache_gives_nothing_stale_and_keeps_its_limits(steps in vec((0..4u8, 0..24usize, 1..9usize), 0..200)) {
        let mut cache = RegistrationCache::new(CacheLimits { entries: 4, bytes: 20 });
        let (mut pages, mut held, alive) = ([0; 32], VecDeque::new(), Rc::new(()));
        for (step, start, len) in steps {
            let range = start..start + len;
            match step {
                0 => {
                    pages[range.clone()].iter_mut().for_each(|page| *page += 1);
                    cache.invalidate(range);
                }
                1 => {
                    let number = cache.find(&range).unwrap_or_else(|| {
                        cache.insert(range.clone(), (range.clone(), pages, alive.clone()), len != 3)
                    });
                    let (covered, pinned, _) = cache.get(number);
                    prop_assert!(covered.start <= start && range.end <= covered.end);
                    prop_assert_eq!(&pinned[range.clone()], &pages[range]);
                    held.push_back(number);
                }
                _ => drop(held.pop_front().map(|number| cache.release(number))),
            }
            prop_assert!(!held.is_empty() || Rc::strong_count(&alive) <= 1 + 4);
        }
    }
}

#[test]
fn memory_that_is_not_watched_is_shared_only_whole_and_while_it_is_held() {
    let mut cache = RegistrationCache::new(CacheLimits { entries: 4, bytes: 100 });
    let number = cache.insert(10..20, (), false);
    assert_eq!((cache.find(&(10..20)), cache.find(&(12..18))), (Some(number), None));
    cache.release(number);
    assert_eq!(cache.count(), 1);
    cache.release(number);
    assert_eq!((cache.count(), cache.find(&(10..20))), (0, None));
}

#[test]
fn credit_crosses_the_wrap_of_its_low_half_and_ignores_stale_grants() {
    let mut credit = Credit::default();
    for total in FIRST_TOTAL + 1..FIRST_TOTAL + 200 {
        [total, total - 1, FIRST_TOTAL].into_iter().for_each(|it| credit.grant_low(it as u32));
        assert!(credit.spend() == total - 1 && !credit.is_left());
    }
    assert!((FIRST_TOTAL..FIRST_TOTAL + 200).contains(&(1 << 32)));
}
