//! hwloc's synthetic descriptions, such as `pack:2 [numa] l3:8 core:8 pu:2(indexes=core)`.

use crate::description::Description;
use crate::{Level, cpus};

/// All the objects at one depth.
struct Tier<'a> {
    /// `None` for a kind that plays no part here, such as a die.
    level: Option<Level>,
    /// How many the whole machine has.
    width: usize,
    /// How the kernel numbers them.
    indexes: Option<&'a str>,
}

pub(crate) fn parse(text: &str) -> Result<Description, String> {
    let tiers = tiers(text)?;
    let Some(threads) = tiers.last().filter(|last| last.level == Some(Level::Thread)) else {
        return Err("it must end with the hardware threads, as in \"pack:2 core:8 pu:2\"".into());
    };
    let cpus = numbers(threads, &tiers)?;
    let mut machine = Description::default();
    for tier in &tiers[..tiers.len() - 1] {
        let Some(level) = tier.level else { continue };
        let objects = numbers(tier, &tiers)?.into_iter().zip(cpus.chunks(cpus.len() / tier.width));
        objects.for_each(|(number, cpus)| machine.add(level, number, cpus.into()));
    }
    if tiers.iter().all(|tier| tier.level != Some(Level::Numa)) {
        machine.add(Level::Numa, 0, cpus.clone());
    }
    machine.cpus = cpus;
    machine.cpus.sort_unstable();
    Ok(machine)
}

fn tiers(text: &str) -> Result<Vec<Tier<'_>>, String> {
    let mut is_in_attributes = false;
    let words = text.split(|letter: char| {
        is_in_attributes = letter == '(' || is_in_attributes && letter != ')';
        letter.is_whitespace() && !is_in_attributes
    });
    // The machine's own attributes may come first.
    let words: Vec<_> = words.filter(|word| !word.is_empty() && !word.starts_with('(')).collect();
    let mut unnamed = usual_levels(words.iter().filter(|word| !word.starts_with('[')).count());
    let (mut tiers, mut width) = (Vec::new(), 1usize);
    for word in words {
        let (head, attributes) = word.split_once('(').unwrap_or((word, ""));
        let indexes = attributes.split([' ', ')']).find_map(|it| it.strip_prefix("indexes="));
        let (level, count) = match (head.strip_prefix('['), head.split_once(':')) {
            // Memory that hangs from each object of the tier before.
            (Some(memory), _) => (level(memory.trim_end_matches(']'))?, "1"),
            (None, Some((name, count))) => (level(name)?, count),
            (None, None) => (unnamed.next().flatten(), head),
        };
        let count = count.parse().ok().filter(|&count| count > 0);
        width = width.saturating_mul(count.ok_or(format!("write TYPE:COUNT, not \"{word}\""))?);
        if width > cpus::MOST {
            return Err(format!("it has more than the {} CPUs that Linux allows", cpus::MOST));
        }
        tiers.push(Tier { level, width, indexes });
    }
    Ok(tiers)
}

/// What hwloc takes so many bare numbers to count.
fn usual_levels(depth: usize) -> impl Iterator<Item = Option<Level>> {
    use Level::*;
    let least_depths = [
        (3, Some(Package)),
        (2, Some(Numa)),
        (7, Some(L3Cache)),
        (5, Some(L2Cache)),
        (6, Some(L1Cache)),
        (8, None),
        (4, Some(Core)),
        (1, Some(Thread)),
    ];
    let present = least_depths.into_iter().filter(move |&(least, _)| depth >= least);
    std::iter::repeat_n(None, depth.saturating_sub(8)).chain(present.map(|(_, level)| level))
}

fn level(name: &str) -> Result<Option<Level>, String> {
    let name = name.to_ascii_lowercase();
    let is = |full: &&str| name.len() >= 2 && full.starts_with(&name);
    let is_other = ["machine", "die", "tile", "module", "l1icache", "l2icache"].iter().any(is);
    let names: [(Level, &[&str]); 7] = [
        (Level::Package, &["package", "socket"]),
        (Level::Numa, &["numanode", "node"]),
        (Level::L3Cache, &["l3cache", "l3ucache", "l3dcache"]),
        (Level::L2Cache, &["l2cache", "l2ucache", "l2dcache"]),
        (Level::L1Cache, &["l1cache", "l1ucache", "l1dcache"]),
        (Level::Core, &["core"]),
        (Level::Thread, &["pu"]),
    ];
    match names.iter().find(|(_, names)| names.iter().any(is)) {
        Some(&(level, _)) => Ok(Some(level)),
        None if is_other || ["gr", "l4", "l5"].iter().any(|it| name.starts_with(it)) => Ok(None),
        None => Err(format!("\"{name}\" is not pack, numa, die, group, l3, l2, l1, core or pu")),
    }
}

/// The kernel's number for each object of `tier`.
fn numbers(tier: &Tier, tiers: &[Tier]) -> Result<Vec<usize>, String> {
    let Some(text) = tier.indexes else { return Ok((0..tier.width).collect()) };
    let numbers = cpus::parse(text).ok().or_else(|| {
        let digits = digits(text, tier.width, tiers)?;
        let number = |place| {
            digits.iter().rev().fold(0, |sum, (step, base)| sum * base + place / step % base)
        };
        Some((0..tier.width).map(number).collect())
    });
    let are_distinct = |numbers: &Vec<usize>| {
        numbers.iter().collect::<std::collections::HashSet<_>>().len() == numbers.len()
    };
    let numbers = numbers.filter(|numbers| numbers.len() == tier.width && are_distinct(numbers));
    numbers.ok_or_else(|| format!("indexes={text} does not number {} objects", tier.width))
}

/// Reads an interleaving, `2*64:1*2` or `pack:core`, as the digits of an object's number, lowest
/// first. Each has a step (how many objects in a row share its value) and a base.
fn digits(text: &str, total: usize, tiers: &[Tier]) -> Option<Vec<(usize, usize)>> {
    let width_of = |name: &str| {
        let wanted = level(name).ok()??;
        tiers.iter().find(|tier| tier.level == Some(wanted)).map(|tier| tier.width)
    };
    let digit = |word: &str| match word.split_once('*') {
        Some((step, base)) => Some((step.parse().ok()?, base.parse().ok()?)),
        None => {
            let width = width_of(word)?;
            let above = text.split(':').filter_map(width_of).filter(|&other| other < width).max();
            Some((total / width, width / above.unwrap_or(1)))
        }
    };
    let is_sound = |&(step, base): &(usize, usize)| step > 0 && base > 0;
    let digits = text.split(':').map(|word| digit(word).filter(is_sound));
    let mut digits = digits.collect::<Option<Vec<_>>>()?;
    let covered = digits.iter().try_fold(1usize, |product, it| product.checked_mul(it.1))?;
    digits.push((1, total / covered));
    total.is_multiple_of(covered).then_some(digits)
}
