//! What a team is: its ranks, how to address them, and what its collectives mean.

use super::ledger::PHASES;
use super::{Contexts, Ledger, Members};
use std::collections::HashSet;
use std::rc::Rc;
use tutti_abi::raw::{Envelope, Neighbor, Neighborhood, Shape, TeamKind};

/// Each is described by the [`TeamKind`] of its name.
#[derive(Clone)]
pub enum Kind {
    Intra,
    Inter { first_group_size: usize },
    Neighbors(Rc<Edges>),
    Group(Rc<Edges>),
}

/// The lists of a [`Neighborhood`].
pub struct Edges {
    pub(super) sources: Vec<Neighbor>,
    pub(super) destinations: Vec<Neighbor>,
    /// Points into the lists.
    pub(super) raw: Neighborhood,
}

impl Edges {
    pub fn new(sources: Vec<Neighbor>, destinations: Vec<Neighbor>) -> Rc<Self> {
        let raw = Neighborhood {
            sources: sources.as_ptr(),
            indegree: sources.len(),
            destinations: destinations.as_ptr(),
            outdegree: destinations.len(),
        };
        Rc::new(Self { sources, destinations, raw })
    }
}

/// Which BCOLs a team asks, by name.
#[derive(Clone, Copy)]
pub(super) enum Asks {
    All,
    /// A sub-team asks all but its maker.
    AllBut(&'static str),
    Only(&'static str),
}

#[derive(Clone)]
pub(super) struct Roster {
    pub members: Members,
    pub rank: usize,
    pub contexts: Contexts,
    pub offset: u32,
    /// A sub-team shares that of its parent.
    pub ledger: Rc<Ledger>,
    pub kind: Kind,
    pub asks: Asks,
}

impl Roster {
    /// For a sub-team of `ranks`, which include this one.
    pub fn among(&self, ranks: &[u32], maker: &'static str) -> Self {
        let ranks = ranks.iter().map(|&rank| rank as usize);
        Self {
            members: ranks.clone().map(|rank| self.members.peer(rank)).collect(),
            rank: ranks.clone().position(|rank| rank == self.rank).expect("this rank is a member"),
            contexts: self.contexts.among(ranks),
            offset: self.offset,
            ledger: self.ledger.clone(),
            kind: Kind::Intra,
            asks: Asks::AllBut(maker),
        }
    }

    #[inline(always)]
    pub fn address(&self, rank: usize) -> Envelope {
        let (peer, context) = (self.members.peer(rank), self.contexts.of(rank) + self.offset);
        Envelope { peer, context, source: self.rank as i32, tag: 0 }
    }

    pub fn edges(&self) -> Option<&Edges> {
        match &self.kind {
            Kind::Neighbors(edges) | Kind::Group(edges) => Some(edges),
            Kind::Intra | Kind::Inter { .. } => None,
        }
    }

    pub fn shape(&self) -> Shape {
        let (teams, size) = (self.ledger.teams, self.members.len());
        let host = |rank| teams.place(self.members.peer(rank)).host;
        let by_rule = || self.members.placement(teams.job(), teams.job().ranks_in_a_row()?);
        let (hosts, in_a_row) = match &self.kind {
            _ if teams.is_on_one_host() => (1, None),
            Kind::Group(group) => {
                (distinct(group.sources.iter().map(|it| host(it.rank as usize))), None)
            }
            _ => match by_rule() {
                Some((hosts, in_a_row)) => (hosts, Some(in_a_row)),
                None => (distinct((0..size).map(host)), None),
            },
        };
        let (kind, first_group) = match self.kind {
            Kind::Intra => (TeamKind::INTRA, 0),
            Kind::Inter { first_group_size } => (TeamKind::INTER, first_group_size),
            Kind::Neighbors(_) => (TeamKind::NEIGHBORS, 0),
            Kind::Group(_) => (TeamKind::GROUP, 0),
        };
        let has_phases = kind != TeamKind::GROUP && !self.is_subteam();
        Shape::new(
            size as u32,
            hosts,
            kind,
            if has_phases { PHASES } else { 0 },
            first_group as u32,
        )
        .with_ranks_in_a_row(in_a_row)
    }

    pub fn is_subteam(&self) -> bool {
        matches!(self.asks, Asks::AllBut(_))
    }

    pub fn asks(&self, bcol: &str) -> bool {
        match self.asks {
            Asks::All => true,
            Asks::AllBut(name) => bcol != name,
            Asks::Only(name) => bcol == name,
        }
    }
}

fn distinct(hosts: impl Iterator<Item = u32>) -> u32 {
    // Collecting would reserve room for every rank.
    let mut seen = HashSet::new();
    hosts.filter(|&host| seen.insert(host)).count() as u32
}
