//! The meaning of `receive_queues`. The core has checked its syntax.

use crate::wire::{LONGEST_PAYLOAD, MOST_QUEUES};
use tutti_abi::Error;
use tutti_abi::btl::Limits;
use tutti_support::WindowPlan;

/// Receives that a new connection starts with, so that idle peers cost little.
const FIRST_WINDOW: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Queue {
    /// The longest payload.
    pub size: usize,
    pub window: WindowPlan,
    pub shared: Option<Sharing>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sharing {
    pub sends_per_peer: usize,
    /// The queue grows when a burst leaves this few receives.
    pub limit: usize,
}

pub fn parse(text: &str) -> Result<Vec<Queue>, Error> {
    let refused = |why: &str| format!("btl_openib_receive_queues = {text}: {why}").into();
    let queues: Option<Vec<_>> = text.split(':').map(queue).collect();
    let queues = queues.ok_or_else(|| refused("each queue needs a size and a count"))?;
    let sizes = Limits::LEAST_PAYLOAD..=LONGEST_PAYLOAD;
    if queues.len() > MOST_QUEUES {
        Err(refused(&format!("there may be {MOST_QUEUES} queues at most")))
    } else if !queues.is_sorted_by(|first, next| first.size < next.size) {
        Err(refused("list the queues by rising size"))
    } else if !sizes.contains(&queues[queues.len() - 1].size) {
        Err(refused(&format!("the last size must be from {} to {}", sizes.start(), sizes.end())))
    } else {
        Ok(queues)
    }
}

fn queue(text: &str) -> Option<Queue> {
    let mut fields = text.split(',').map(str::trim);
    let is_shared = fields.next()?.eq_ignore_ascii_case("S");
    let numbers: Vec<_> = fields.map(number).collect::<Option<_>>()?;
    let field = |index: usize| numbers.get(index).copied();
    let (size, most) = (field(0)?, field(1)?);
    let low_mark = field(2).unwrap_or(most - most.div_ceil(4));
    if !is_shared {
        let batch = field(3).unwrap_or(2 * (most - low_mark));
        let window = WindowPlan { first: FIRST_WINDOW, most, low_mark, batch };
        return Some(Queue { size, window, shared: None });
    }
    let first = field(4).unwrap_or(most / 4);
    let sends_per_peer = field(3).unwrap_or(low_mark / 4).max(1);
    let shared = Some(Sharing { sends_per_peer, limit: field(5).unwrap_or(first / 16 * 3) });
    Some(Queue { size, window: WindowPlan { first, most, low_mark, batch: most }, shared })
}

/// Decimal or hexadecimal, perhaps with `k`, `m` or `g`.
fn number(text: &str) -> Option<usize> {
    let text = text.to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(['k', 'm', 'g']).unwrap_or(text.len()));
    let scale = unit.get(..1).and_then(|unit| "kmg".find(unit)).map_or(1, |at| 1024 << (10 * at));
    let (digits, radix) = digits.strip_prefix("0x").map_or((digits, 10), |hex| (hex, 16));
    usize::from_str_radix(digits.trim(), radix).ok()?.checked_mul(scale)
}

#[test]
fn fields_that_are_left_out_follow_from_the_count() {
    let queues = parse("P,0x80,256:S,12k,512").unwrap();
    assert_eq!(queues[0].window, WindowPlan { first: 4, most: 256, low_mark: 192, batch: 128 });
    assert_eq!((queues[0].size, queues[1].size, queues[1].window.low_mark), (128, 12288, 384));
    assert_eq!(queues[1].shared, Some(Sharing { sends_per_peer: 96, limit: 24 }));
    assert!(parse("S,2k,8:S,1k,8").unwrap_err().to_string().contains("rising size"));
}
