//! Choosing a grid's shape.

use crate::{Array, Engine, Result, fail};

pub fn dims_create(_: &Engine, nodes: usize, ndims: usize, array: Array) -> Result<()> {
    let (mut dims, nodes) = (array.read(ndims)?, nodes as i64);
    if let Some(&len) = dims.iter().find(|&&len| len < 0) {
        return Err(fail!(ERR_DIMS, "dims has {len}; none can be negative"));
    }
    let fixed = dims.iter().fold(1, |product: i64, &len| product.saturating_mul(len.max(1)));
    let open = dims.iter().filter(|&&len| len == 0).count();
    if nodes == 0 || nodes % fixed != 0 || open == 0 && nodes != fixed {
        return Err(fail!(ERR_DIMS, "nnodes is {nodes}, which dims' fixed lengths cannot make"));
    }
    let factors = most_even(nodes / fixed, open);
    dims.iter_mut().filter(|len| **len == 0).zip(factors).for_each(|(len, factor)| *len = factor);
    array.write(dims)
}

/// `count` factors of `product`, falling, with the least spread from the first to the last. Among
/// equals, the one whose small factors are the largest wins.
fn most_even(product: i64, count: usize) -> Vec<i64> {
    let small = (1..=product.isqrt()).filter(|divisor| product % divisor == 0);
    let mut divisors: Vec<_> = small.flat_map(|divisor| [divisor, product / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search = Search { divisors: &divisors[1..], count, chosen: Vec::new(), best: None };
    search.extend(product);
    search.best.map_or(Vec::new(), |(_, factors)| factors)
}

struct Search<'a> {
    /// Rising, without 1.
    divisors: &'a [i64],
    count: usize,
    chosen: Vec<i64>,
    /// The spread, and the factors.
    best: Option<(i64, Vec<i64>)>,
}

impl Search<'_> {
    fn is_beaten(&self, spread: i64) -> bool {
        self.best.as_ref().is_some_and(|(best, _)| *best < spread)
    }

    /// Tries each next factor of `rest`, the smallest first.
    fn extend(&mut self, rest: i64) {
        let left = (self.count - self.chosen.len()) as u32;
        let previous = self.chosen.last().copied();
        if rest == 1 {
            let mut factors = self.chosen.clone();
            factors.resize(self.count, 1);
            let spread = factors.first().zip(factors.last()).map_or(0, |(high, low)| high - low);
            let improves_on = |(best, theirs): &(i64, Vec<i64>)| {
                spread < *best || spread == *best && factors.iter().rev().gt(theirs.iter().rev())
            };
            if self.best.as_ref().is_none_or(improves_on) {
                self.best = Some((spread, factors));
            }
            return;
        }
        for &factor in self.divisors.iter().take_while(|&&it| it <= previous.unwrap_or(rest)) {
            let least_spread = self.chosen.first().unwrap_or(&factor) - factor;
            if rest % factor == 0
                && factor.saturating_pow(left) >= rest
                && !self.is_beaten(least_spread)
            {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }
}
