//! Lists of hosts with ranges in brackets, such as `n[01-04,9],gpu1`, as Slurm and Flux write them.

use crate::options::MOST_RANKS;

/// The items of a list, which commas and blanks separate outside brackets.
pub fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut is_inside = false;
    let items = list.split(move |letter: char| {
        is_inside = letter == '[' || is_inside && letter != ']';
        !is_inside && (letter == ',' || letter.is_whitespace())
    });
    items.filter(|item| !item.is_empty())
}

/// The names that one item stands for. Numbers keep the width of their range's first.
pub fn expand(item: &str) -> Result<Vec<String>, String> {
    let wrong = || format!("\"{item}\" is not a range of hosts such as n[01-04,9]");
    let (mut names, mut rest) = (vec![String::new()], item);
    while let Some((stem, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or_else(wrong)?;
        let mut numbers = Vec::new();
        for range in ranges.split(',') {
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let (Ok(first), Ok(last)) = (from.parse::<u32>(), to.parse::<u32>()) else {
                return Err(wrong());
            };
            let count = last.checked_sub(first).ok_or_else(wrong)? as usize + 1;
            if (numbers.len() + count) * names.len() > MOST_RANKS {
                return Err(format!("\"{item}\" stands for too many hosts"));
            }
            numbers.extend((first..=last).map(|number| format!("{number:00$}", from.len())));
        }
        let longer = |name: &String| numbers.iter().map(|it| format!("{name}{stem}{it}")).collect();
        (names, rest) = (names.iter().flat_map::<Vec<_>, _>(longer).collect(), after);
    }
    Ok(names.into_iter().map(|name| name + rest).collect())
}

pub fn expand_all(list: &str) -> Result<Vec<String>, String> {
    Ok(items(list).map(expand).collect::<Result<Vec<_>, _>>()?.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_zeros_and_multiply() {
        let names = expand_all("n[08-10,3],gpu,r[1-2]c[9-10].site").unwrap().join(" ");
        assert_eq!(names, "n08 n09 n10 n3 gpu r1c9.site r1c10.site r2c9.site r2c10.site");
        for bad in ["n[1-", "n[]", "n[3-1]", "n[a]", "n[0-4000000000]", "a[1-9999]b[1-9999]"] {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }
}
