//! In a job of many hosts, some agents carry the messages of others, so that no process has more than a
//! few hundred connections. Each agent first calls the supervisor, and is sent on to its relay. One that
//! cannot reach that stays with the supervisor.

use super::Doors;
use super::connection::{Connection, reason_unless_closed};
use super::listener::Listener;
use crate::messages::{Command, Downward, Key, Report, Upward};
use crate::poller::{Poller, Ready};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

/// Which host relays for which. The first `radix` hosts have no relay.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Tree {
    pub hosts: usize,
    pub radix: usize,
}

impl Tree {
    pub fn relay_of(self, host: usize) -> Option<usize> {
        (host / self.radix).checked_sub(1)
    }

    pub fn children_of(self, host: usize) -> Range<usize> {
        let first = |relay: usize| (relay + 1).saturating_mul(self.radix).min(self.hosts);
        first(host)..first(host + 1)
    }
}

pub struct Relay {
    /// Until the job starts.
    listener: Option<Listener>,
    /// What a child is told when it calls: the briefing, and any order to end.
    greeting: Vec<Command>,
    children: BTreeMap<usize, Connection>,
    /// The child behind which each host is.
    routes: HashMap<usize, usize>,
    /// What ranks have put, as far as it has passed here. None is put twice in a round.
    values: HashMap<(usize, Key), ByteBuf>,
    link_timeout: Duration,
}

impl Relay {
    /// Comes with its invitation.
    pub fn open(doors: &Doors, children: usize, briefing: Command) -> Option<(Self, ByteBuf)> {
        let (listener, invitation) = Listener::open(doors, children).ok()?;
        let (children, routes, values) = Default::default();
        let (listener, greeting, link_timeout) =
            (Some(listener), vec![briefing], doors.link_timeout);
        let relay = Self { listener, greeting, children, routes, values, link_timeout };
        Some((relay, serde_json::to_vec(&invitation).ok()?.into()))
    }

    pub fn watch<'a>(&'a self, poller: &mut Poller<'a>) {
        self.listener.iter().for_each(|listener| listener.watch(poller));
        self.children.values().for_each(|child| child.watch(poller));
    }

    /// Returns what is to go to the supervisor.
    pub fn turn(&mut self, ready: &Ready) -> Vec<Upward> {
        let mut upward = Vec::new();
        let due: Vec<_> =
            self.children.iter().filter(|it| ready.has(it.1)).map(|it| *it.0).collect();
        due.into_iter().for_each(|child| self.listen_to(child, &mut upward));
        match self.listener.as_mut().map(|listener| listener.turn(ready)) {
            Some(Ok(calls)) => {
                for (child, stream) in calls {
                    let Ok(mut connection) = Connection::to_agent(stream, self.link_timeout) else {
                        continue;
                    };
                    self.greeting
                        .iter()
                        .for_each(|command| connection.send(&(Some(child), command)));
                    self.children.insert(child, connection);
                    self.routes.insert(child, child);
                    // From this the supervisor learns the way to it.
                    upward.push((child, Report::Pong));
                }
            }
            Some(Err(_)) => self.listener = None,
            None => {}
        }
        upward
    }

    fn listen_to(&mut self, child: usize, upward: &mut Vec<Upward>) {
        let (Some(connection), mut reports) = (self.children.get_mut(&child), Vec::<Upward>::new())
        else {
            return;
        };
        let outcome = connection.receive(&mut reports).and_then(|()| connection.flush());
        for (host, report) in reports {
            self.routes.insert(host, child);
            match &report {
                Report::Fencing { round, values } => {
                    self.values.retain(|(other, _), _| other >= round);
                    values.iter().for_each(|(key, value)| self.keep(*round, key, value));
                }
                Report::Fetch { round, key } => {
                    if let Some(value) = self.values.get(&(*round, key.clone())).cloned() {
                        let answer =
                            Command::Value { round: *round, key: key.clone(), value: Some(value) };
                        self.pass_down(&(Some(host), answer));
                        continue;
                    }
                }
                _ => {}
            }
            upward.push((host, report));
        }
        if let Err(why) = outcome {
            self.children.remove(&child);
            let mut behind: Vec<_> = self.routes.extract_if(|_, via| *via == child).collect();
            // The child is the cause, and has the lowest number.
            behind.sort_unstable();
            let cut_off = |(host, _)| (host, Report::CutOff(reason_unless_closed(&why)));
            upward.extend(behind.into_iter().map(cut_off));
        }
    }

    pub fn pass_down(&mut self, message: &Downward) {
        match &message.1 {
            Command::Start { .. } => self.listener = None,
            Command::Fail | Command::Interrupt { .. } => self.greeting.push(message.1.clone()),
            Command::Value { round, key, value: Some(value) } => self.keep(*round, key, value),
            _ => {}
        }
        match message.0 {
            None => self.children.values_mut().for_each(|child| child.send(message)),
            Some(host) => {
                let child = self.routes.get(&host).and_then(|child| self.children.get_mut(child));
                child.into_iter().for_each(|child| child.send(message));
            }
        }
    }

    /// PMI-1's keys belong to no rank, and may get new values.
    fn keep(&mut self, round: usize, key: &Key, value: &ByteBuf) {
        if key.0.is_some() {
            self.values.insert((round, key.clone()), value.clone());
        }
    }
}

#[test]
fn every_host_is_among_the_children_of_its_relay_and_few_hops_from_the_supervisor() {
    let tree = Tree { hosts: 8192, radix: 256 };
    for host in 0..tree.hosts {
        let relays: Vec<_> =
            std::iter::successors(tree.relay_of(host), |&it| tree.relay_of(it)).collect();
        assert_eq!(relays.len(), usize::from(host >= 256));
        assert!(relays.iter().all(|&relay| tree.children_of(relay).contains(&host)));
    }
    assert_eq!((0..tree.hosts).map(|host| tree.children_of(host).len()).sum::<usize>(), 8192 - 256);
}
