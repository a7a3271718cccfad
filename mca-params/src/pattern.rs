//! Patterns for names: `*`, `?`, and ranges of numbers as Slurm writes them, such as `n[01-16,20]`.

use crate::setting::excerpt;

/// Whether all of `name` fits `pattern`, in any case. A malformed range fits nothing.
pub fn matches(pattern: &str, name: &str) -> bool {
    let name = name.as_bytes();
    // Each length of the start of `name` that the pattern so far can stand for.
    let mut ends = vec![0];
    let mut rest = pattern.as_bytes();
    while let ([first, after @ ..], Some(&least)) = (rest, ends.first()) {
        rest = after;
        ends = match first {
            b'*' => (least..=name.len()).collect(),
            b'[' => {
                let Some(close) = rest.iter().position(|&byte| byte == b']') else { return false };
                let ranges = str::from_utf8(&rest[..close]).ok().and_then(ranges);
                rest = &rest[close + 1..];
                let fits = |digits| ranges.iter().flatten().any(|range| range.holds(digits));
                let is_end = |&end: &usize| ends.iter().any(|&at| at < end && fits(&name[at..end]));
                (least..=name.len()).filter(is_end).collect()
            }
            _ => {
                let fits = |byte: &u8| *first == b'?' || byte.eq_ignore_ascii_case(first);
                ends.iter().filter(|&&at| name.get(at).is_some_and(fits)).map(|at| at + 1).collect()
            }
        };
    }
    ends.contains(&name.len())
}

/// Splits a list at the commas that are outside brackets, and checks its ranges.
pub(crate) fn split(list: &str) -> Result<Vec<String>, String> {
    let mut is_in_range = false;
    let is_separator = |letter| {
        is_in_range = letter == '[' || is_in_range && letter != ']';
        letter == ',' && !is_in_range
    };
    let checked = |pattern: &str| {
        let is_range = |text: &str| text.split_once(']').is_some_and(|it| ranges(it.0).is_some());
        let is_paired = pattern.matches('[').count() == pattern.matches(']').count();
        if !is_paired || !pattern.split('[').skip(1).all(is_range) {
            let pattern = excerpt(pattern);
            return Err(format!("in {pattern}, brackets must hold numbers, as in n[01-16,20]"));
        }
        Ok(pattern.to_owned())
    };
    list.split(is_separator).map(str::trim).filter(|item| !item.is_empty()).map(checked).collect()
}

struct Range {
    low: u64,
    high: u64,
    /// Numbers are padded with zeros to this.
    width: usize,
}

impl Range {
    fn holds(&self, digits: &[u8]) -> bool {
        let number = str::from_utf8(digits).ok().and_then(|text| text.parse::<u64>().ok());
        number.is_some_and(|number| {
            (self.low..=self.high).contains(&number)
                && format!("{number:0width$}", width = self.width).as_bytes() == digits
        })
    }
}

fn ranges(text: &str) -> Option<Vec<Range>> {
    let range = |item: &str| {
        let (low, high) = item.split_once('-').unwrap_or((item, item));
        let range = Range { low: low.parse().ok()?, high: high.parse().ok()?, width: low.len() };
        (range.low <= range.high && range.width <= 20).then_some(range)
    };
    text.split(',').map(str::trim).map(range).collect()
}
