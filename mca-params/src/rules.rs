//! The rule `algorithms`: each item of a list names a collective, an algorithm, and bounds.

use crate::setting::excerpt;
use crate::value;

const BOUNDS: [&str; 3] = ["ranks", "hosts", "bytes"];

/// Each of `choices` is a collective and an algorithm, with a colon between. In the result every
/// bound is `name=least-most` in decimal, where `most` may be missing.
pub(crate) fn canonical(item: &str, choices: &[String]) -> Result<String, String> {
    let in_item = |why: String| format!("in {}, {why}", excerpt(item));
    let lowered = item.to_lowercase();
    let mut words = lowered.split_whitespace();
    let (collective, algorithm) = (words.next().unwrap_or(""), words.next().unwrap_or(""));
    let pairs = || choices.iter().filter_map(|choice| choice.split_once(':'));
    let algorithms: Vec<_> = pairs().filter(|it| it.0 == collective).map(|it| it.1).collect();
    if algorithms.is_empty() {
        let mut collectives: Vec<_> = pairs().map(|it| it.0).collect();
        collectives.dedup();
        return Err(in_item(format!("the first word must be one of {}", collectives.join(", "))));
    }
    if !algorithms.contains(&algorithm) {
        return Err(in_item(format!("the second word must be one of {}", algorithms.join(", "))));
    }
    let (mut text, mut named) = (format!("{collective} {algorithm}"), Vec::new());
    for word in words {
        let (name, least, most) = bound(word).map_err(in_item)?;
        if named.contains(&name) {
            return Err(in_item(format!("{name} is given twice; make it two rules")));
        }
        named.push(name);
        text += &format!(" {name}={least}-{}", most.map_or(String::new(), |it| it.to_string()));
    }
    Ok(text)
}

fn bound(word: &str) -> Result<(&str, i64, Option<i64>), String> {
    let malformed = || format!("{} is not like ranks=4, hosts=2- or bytes=1k-64k", excerpt(word));
    let (name, range) =
        word.split_once('=').filter(|(name, _)| BOUNDS.contains(name)).ok_or_else(malformed)?;
    let (least, most) = range.split_once('-').unwrap_or((range, range));
    let number = |text| value::integer(text).map_err(|_| malformed());
    match (number(least)?, (!most.is_empty()).then(|| number(most)).transpose()?) {
        (least, Some(most)) if most < least => {
            Err(format!("no call fits {}; put the smaller number first", excerpt(word)))
        }
        (least, most) => Ok((name, least, most)),
    }
}

#[test]
fn a_rule_is_spelled_out_or_refused_with_what_is_allowed() {
    let choices = ["bcast:tree", "bcast:chain", "reduce:tree"].map(String::from);
    let rule = canonical("Bcast  chain\tbytes=1k- ranks=4 hosts=2-8", &choices).unwrap();
    assert_eq!(rule, "bcast chain bytes=1024- ranks=4-4 hosts=2-8");
    assert_eq!(canonical(&rule, &choices).unwrap(), rule);
    for (item, advice) in [
        ("scan tree", "one of bcast, reduce"),
        ("bcast ring", "one of tree, chain"),
        ("bcast", "one of tree, chain"),
        ("bcast tree size=4", "is not like"),
        ("bcast tree ranks=-4", "is not like"),
        ("bcast tree bytes=2k-1k", "smaller number first"),
        ("bcast tree ranks=2 ranks=3", "twice"),
    ] {
        assert!(canonical(item, &choices).unwrap_err().contains(advice), "{item}");
    }
}
