//! Puts what the agents have seen into words, with like ranks folded into one line.

use super::{RankView, StackFrame};
use crate::diagnosis::{at_most, grouped, spell};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use tutti_launch_protocol::door::Status;

/// Of the places at which a group of ranks was found in its innermost function.
const MOST_PLACES: usize = 4;

pub fn add(
    status: &mut Status<Vec<Value>>,
    hosts: &BTreeMap<String, Vec<RankView>>,
    with_stacks: bool,
    silent_hosts: usize,
) {
    let views: BTreeMap<_, _> = hosts.values().flatten().map(|view| (view.rank, view)).collect();
    let mut lines =
        [shares(&views), at_most(hosts.iter().filter_map(processes).collect())].concat();
    lines.extend((silent_hosts > 0).then(|| format!("{silent_hosts} host(s) did not answer")));
    lines.extend(if with_stacks { stacks(&views) } else { Vec::new() });
    status.text.extend(lines.iter().map(|line| format!("  {line}\n")));
    for (host, view) in
        hosts.iter().flat_map(|(host, views)| views.iter().map(move |it| (host, it)))
    {
        let record = &mut status.ranks[view.rank as usize];
        (record["host"], record["process"]) = (json!(host), json!(view.process));
        record["share_in_mpi"] = json!(view.share_in_mpi);
        if with_stacks {
            record["stack"] = json!(view.stack.as_ref().and_then(|stack| stack.as_ref().ok()));
        }
    }
}

/// A line for each tenth.
fn shares(views: &BTreeMap<u32, &RankView>) -> Vec<String> {
    let mut tenths = BTreeMap::<u32, Vec<u32>>::new();
    for (rank, share) in views.iter().filter_map(|(&rank, view)| Some((rank, view.share_in_mpi?))) {
        tenths.entry((10.0 * share).round() as u32).or_default().push(rank);
    }
    let line = |(tenth, ranks): (&u32, &Vec<u32>)| {
        format!("{}: in MPI for {}% of the last quarter second", spell(ranks), 10 * tenth)
    };
    tenths.iter().rev().map(line).collect()
}

fn processes((host, views): (&String, &Vec<RankView>)) -> Option<String> {
    let (ranks, ids): (Vec<_>, Vec<_>) =
        views.iter().map(|it| (it.rank, it.process.to_string())).unzip();
    let noun = if ids.len() > 1 { "processes" } else { "process" };
    (!ids.is_empty()).then(|| format!("{} on {host}: {noun} {}", spell(&ranks), ids.join(" ")))
}

/// Ranks that compute are at different lines of their innermost function, and are alike all the same.
fn stacks(views: &BTreeMap<u32, &RankView>) -> Vec<String> {
    let stack_of = |rank: u32| views[&rank].stack.as_ref();
    let describe = |rank, innermost_place: Option<String>| match stack_of(rank) {
        Some(Ok(frames)) if !frames.is_empty() => {
            let first = StackFrame { place: innermost_place, ..frames[0].clone() };
            let lines = Vec::from_iter([&first].into_iter().chain(&frames[1..]).map(line_of));
            let runs = lines.chunk_by(|a, b| a == b).map(|run| match run.len() {
                1 => format!("\n    {}", run[0]),
                times => format!("\n    {}, {times} times", run[0]),
            });
            runs.collect()
        }
        Some(Err(why)) => format!(" no stack: {why}"),
        _ => " no stack".into(),
    };
    let mut groups =
        Vec::from_iter(grouped(views.keys().copied(), |rank| describe(rank, None)).map(|it| it.1));
    groups.sort();
    let lines = |ranks: Vec<u32>| {
        let place = |&rank: &u32| stack_of(rank)?.as_ref().ok()?.first()?.place.clone();
        let places = BTreeSet::from_iter(ranks.iter().filter_map(place));
        let places = Vec::from_iter(places.into_iter().take(MOST_PLACES)).join(", ");
        format!(
            "{}:{}",
            spell(&ranks),
            describe(ranks[0], Some(places).filter(|it| !it.is_empty()))
        )
    };
    at_most(groups.into_iter().map(lines).collect())
}

fn line_of(StackFrame { function, place }: &StackFrame) -> String {
    format!("in {function}{}", place.as_ref().map_or(String::new(), |place| format!(" ({place})")))
}
