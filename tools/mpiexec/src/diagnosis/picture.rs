//! Puts what the ranks wait for into words, with like ranks folded into one line.

use super::knot;
use super::symbols::{Frame, Symbols};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tutti_launch_protocol::diagnosis::{Doubt, Message, Needs, Wait};

/// Of any one kind, beyond which they are only counted.
const MOST_LINES: usize = 40;

pub struct Picture<'a> {
    size: usize,
    exited: &'a BTreeSet<u32>,
    ranks: BTreeMap<u32, Rank<'a>>,
}

struct Rank<'a> {
    wait: &'a Wait<Frame>,
    waited: Duration,
    /// The source line of each call, if it is known.
    places: Vec<Option<String>>,
}

impl<'a> Picture<'a> {
    pub fn new(
        size: usize,
        exited: &'a BTreeSet<u32>,
        waits: impl Iterator<Item = (u32, &'a Wait<Frame>, Duration)>,
        symbols: &mut Symbols,
    ) -> Self {
        let rank = |(rank, wait, waited): (u32, &'a Wait<Frame>, Duration)| {
            let places = wait.calls.iter().map(|call| symbols.place(&call.frames)).collect();
            (rank, Rank { wait, waited, places })
        };
        Self { size, exited, ranks: waits.map(rank).collect() }
    }

    pub fn status(&self) -> String {
        let mut lines = self.lines(self.ranks.keys().copied());
        let others = (0..self.size as u32).filter(|it| !self.ranks.contains_key(it));
        let (exited, running): (Vec<_>, _) = others.partition(|it| self.exited.contains(it));
        if !exited.is_empty() {
            lines.push(format!("{}: exited", spell(&exited)));
        }
        if !running.is_empty() {
            lines.push(format!("{}: running, or waiting only briefly", spell(&running)));
        }
        lines.extend(self.near_misses(self.ranks.keys().copied()));
        lines.iter().map(|line| format!("  {line}\n")).collect()
    }

    /// The lines for the ranks that wait.
    pub fn waits(&self) -> Vec<String> {
        let ranks = || self.ranks.keys().copied();
        [self.lines(ranks()), self.near_misses(ranks())].concat()
    }

    pub fn deadlock(&self, knot: &BTreeSet<u32>) -> String {
        format!("deadlock: {}", self.account(knot))
    }

    /// For ranks that would be deadlocked, but for a doubt.
    pub fn suspicion(&self, knot: &BTreeSet<u32>) -> String {
        let doubt = |rank: u32| self.ranks.get(&rank).and_then(|it| it.wait.doubt);
        let doubted = knot.iter().copied().filter(|&rank| doubt(rank).is_some());
        let reasons = grouped(doubted, |rank| doubt(rank).map(explain).unwrap_or_default());
        let reasons = reasons.map(|(why, ranks)| format!("\n  {}: {why}", spell(&ranks)));
        let reasons: String = reasons.collect();
        format!("the job may be stuck, and is left to run: {}{reasons}", self.account(knot))
    }

    fn account(&self, knot: &BTreeSet<u32>) -> String {
        let members = || knot.iter().copied().filter(|rank| self.ranks.contains_key(rank));
        let waits: BTreeMap<_, _> = members().map(|rank| (rank, self.ranks[&rank].wait)).collect();
        let call = |rank| self.ranks.get(&rank).map(Rank::calls);
        let chain = knot::chain(&waits, |one, other| call(one) != call(other));
        let story = story(&chain, &waits, |rank| format!("rank {rank}"));
        let mut lines = self.lines(members());
        lines.extend(self.near_misses(members()));
        if waits.values().any(|wait| wait.is_unbuffered) {
            let why = "--check buffers no send. If the job runs without it, it relies on buffering";
            lines.push(format!("{why}: post the receive first, or use MPI_Isend or MPI_Sendrecv"));
        }
        lines.iter().fold(story, |text, line| format!("{text}\n  {line}"))
    }

    pub fn as_json(&self) -> Vec<Value> {
        let message = |it: &Message| {
            let kind = if it.is_send { "send" } else { "receive" };
            json!({ "kind": kind, "peer": it.peer, "tag": it.tag, "comm": it.comm, "bytes": it.bytes })
        };
        let list = |(first, count): &(Vec<Message>, usize)| json!({ "count": count, "first": first.iter().map(message).collect::<Vec<_>>() });
        let rank = |number| {
            let Some(Rank { wait, waited, places }) = self.ranks.get(&number) else {
                return json!({ "rank": number, "state": "running" });
            };
            let calls = wait.calls.iter().zip(places);
            let calls = calls.map(|(it, at)| json!({ "name": it.name, "comm": it.comm, "at": at }));
            json!({
                "rank": number,
                "state": "waiting",
                "seconds": waited.as_secs_f64(),
                "calls": calls.collect::<Vec<_>>(),
                "pending": list(&wait.pending),
                "unexpected": list(&wait.held),
            })
        };
        (0..self.size as u32).map(rank).collect()
    }

    /// Ranks are alike if they say the same, or do once peers are counted from their own rank.
    fn lines(&self, ranks: impl Iterator<Item = u32>) -> Vec<String> {
        let plainly = |rank: u32| self.ranks[&rank].describe(|peer| format!("rank {peer}"));
        let relatively = |rank: u32| {
            let size = self.size as i64;
            let distance =
                |peer| (i64::from(peer) - i64::from(rank) + size * 3 / 2) % size - size / 2;
            self.ranks[&rank].describe(|peer| format!("its rank{:+}", distance(peer)))
        };
        let (mut groups, alone): (Vec<_>, _) =
            grouped(ranks, plainly).partition(|it| it.1.len() > 1);
        for (text, ranks) in grouped(alone.into_iter().map(|(_, ranks)| ranks[0]), relatively) {
            match ranks.len() {
                ..=3 => groups.extend(ranks.into_iter().map(|rank| (plainly(rank), vec![rank]))),
                _ => groups.push((text, ranks)),
            }
        }
        groups.sort_by_key(|(_, ranks)| ranks[0]);
        let line = |(text, ranks): &(String, Vec<u32>)| {
            let least = ranks.iter().map(|rank| self.ranks[rank].waited).min().unwrap_or_default();
            format!("{}, for {} s: {text}", spell(ranks), least.as_secs())
        };
        at_most(groups.iter().map(line).collect())
    }

    fn near_misses(&self, ranks: impl Iterator<Item = u32>) -> Vec<String> {
        let hint = |rank| {
            let [wanted, held] = self.ranks[&rank].wait.near_miss.as_ref()?;
            let (from, tag) = (held.peer?, held.tag?);
            let (place, instead) = match (wanted.tag, wanted.peer) {
                (Some(other), _) if other != tag => (String::new(), format!("for tag {other}")),
                (_, Some(other)) if other != from => {
                    (String::new(), format!("for one from rank {other}"))
                }
                _ => (
                    format!(" on {}", held.comm),
                    format!("on another communicator, {}", wanted.comm),
                ),
            };
            Some(format!(
                "rank {rank} holds a message from rank {from} with tag {tag}{place}, and waits {instead}"
            ))
        };
        at_most(ranks.filter_map(hint).collect())
    }
}

impl Rank<'_> {
    fn calls(&self) -> String {
        let calls = self.wait.calls.iter().zip(&self.places).map(|(call, place)| {
            let on = call.comm.as_ref().map_or(String::new(), |comm| format!(" on {comm}"));
            let at = place.as_ref().map_or(String::new(), |place| format!(" at {place}"));
            format!("{}{on}{at}", call.name)
        });
        calls.collect::<Vec<_>>().join(" and ")
    }

    fn describe(&self, name: impl Fn(u32) -> String) -> String {
        let message = |it: &Message| {
            let peer = match it.peer {
                Some(peer) if it.is_with_another_job => format!("rank {peer} of another job"),
                peer => peer.map_or("any rank".into(), &name),
            };
            let tag = it.tag.map_or("any tag".into(), |tag| format!("tag {tag}"));
            format!("{peer}, {tag}, on {}", it.comm)
        };
        let mut parts = vec![self.calls()];
        let Wait { pending, held, .. } = self.wait;
        for each in &pending.0 {
            parts.push(format!(
                "{} {}",
                if each.is_send { "sending to" } else { "receiving from" },
                message(each)
            ));
        }
        if pending.1 > pending.0.len() {
            parts.push(format!("{} more", pending.1 - pending.0.len()));
        }
        if let Some(first) = held.0.first() {
            parts.push(format!("holding {} unreceived, as from {}", held.1, message(first)));
        }
        parts.join("; ")
    }
}

/// Tells of a [`knot::chain`].
pub fn story(
    chain: &[u32],
    waits: &BTreeMap<u32, &Wait<Frame>>,
    name: impl Fn(u32) -> String,
) -> String {
    let mut links: Vec<_> = chain.iter().copied().map(name).collect();
    if links.len() > 8 {
        links.splice(4..links.len() - 2, ["...".to_owned()]);
    }
    let ending = match chain.last().map(|rank| waits.get(rank)) {
        Some(None) => ", which has exited",
        Some(Some(wait)) if wait.needs == Needs::TheEnd => ", which has called MPI_Finalize",
        _ => "",
    };
    links.join(", which waits for ").replacen(", which waits", " waits", 1) + ending
}

fn explain(doubt: Doubt) -> String {
    match doubt {
        Doubt::Handler(signal) => {
            let name = crate::system::describe_signal(signal);
            format!("a handler for signal {signal} ({name}) could still end the wait")
        }
        Doubt::SharedFutex => "another process could still wake a thread".into(),
        Doubt::ActiveThread => "another thread is active, and could still call MPI".into(),
        Doubt::Opaque => "a component does not show whether data is on its way".into(),
    }
}

pub fn grouped(
    ranks: impl Iterator<Item = u32>,
    describe: impl Fn(u32) -> String,
) -> impl Iterator<Item = (String, Vec<u32>)> {
    let mut groups = BTreeMap::<String, Vec<u32>>::new();
    ranks.for_each(|rank| groups.entry(describe(rank)).or_default().push(rank));
    groups.values_mut().for_each(|ranks| ranks.sort_unstable());
    groups.into_iter()
}

pub fn at_most(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MOST_LINES {
        let more = lines.drain(MOST_LINES..).count();
        lines.push(format!("and {more} more such lines"));
    }
    lines
}

/// As in "ranks 1-3,8".
pub fn spell(ranks: &[u32]) -> String {
    let numbers: Vec<_> = ranks.iter().map(|&rank| rank as usize).collect();
    format!("rank{} {}", if ranks.len() > 1 { "s" } else { "" }, crate::placement::spell(&numbers))
}
