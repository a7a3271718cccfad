//! The BCOLs that can run in this process.

use super::Members;
use crate::error::Result;
use crate::modex::Modex;
use crate::report::abort;
use crate::select::{Hosting, Root, Selection};
use std::cell::OnceCell;
use std::rc::Rc;
use tutti_abi::raw::{BcolRef, Instance, Shape, TeamKind};
use tutti_catalog::{Candidate, Served};

/// The BCOLs of one channel.
pub struct Bcols {
    pub selection: Rc<Selection>,
    hosting: &'static dyn Hosting,
    /// By falling priority.
    pub(super) all: Vec<Bcol>,
}

pub(super) struct Bcol {
    candidate: Candidate,
    /// One that serves only special teams is opened at the first of them, to keep start-up short.
    opened: OnceCell<(BcolRef, Instance)>,
}

impl Bcols {
    pub fn open(hosting: &'static dyn Hosting) -> Result<Self> {
        let (mut selection, mut all) = (Selection::of(hosting, "bcol")?, Vec::new());
        for (index, candidate) in selection.running() {
            if !candidate.serves.contains(&Served::Intra) {
                all.push(Bcol { candidate, opened: OnceCell::new() });
            } else if let Some(opened) = selection.open(index)? {
                all.push(Bcol { candidate, opened: opened.into() });
            }
        }
        if all.iter().all(|bcol| bcol.opened.get().is_none()) {
            return Err(selection.none_can_run());
        }
        Ok(Self { selection: selection.into(), hosting, all })
    }

    /// The same BCOLs for another channel, if all of them open there.
    pub fn open_again(&self, hosting: &'static dyn Hosting) -> Option<Self> {
        let mut again = Self { selection: self.selection.clone(), hosting, all: Vec::new() };
        for Bcol { candidate, opened } in &self.all {
            let open = |&(table, _): &(BcolRef, _)| {
                table.open_with(hosting.handle_for("bcol", &candidate.name)).map(|it| (table, it))
            };
            let Ok(opened) = opened.get().map(open).transpose() else {
                // SAFETY: no team has them.
                unsafe { again.close() };
                return None;
            };
            let opened = opened.map_or_else(OnceCell::new, OnceCell::from);
            again.all.push(Bcol { candidate: candidate.clone(), opened });
        }
        Some(again)
    }

    /// The names of the BCOLs that every rank must have.
    pub fn universal(&self) -> String {
        let universal = self.all.iter().filter(|bcol| !bcol.candidate.has_needs);
        universal.map(Bcol::name).collect::<Vec<_>>().join(", ")
    }

    /// The activity of each open BCOL that may move data by its own means, if it shows any.
    pub fn activities(&self) -> impl Iterator<Item = Option<u64>> {
        let own_means = self.all.iter().filter(|bcol| bcol.candidate.has_needs);
        // SAFETY: each is open.
        let ask = |&(table, it): &(BcolRef, _)| unsafe { table.activity()?(it) }.into_option();
        own_means.filter_map(|bcol| bcol.opened.get()).map(ask)
    }

    /// Tells other ranks which of the BCOLs that depend on the host can run here.
    pub fn publish(&self, modex: &Modex) {
        let rest = self.all.iter().filter(|bcol| bcol.candidate.has_needs);
        rest.for_each(|bcol| modex.publish(&bcol.key(), &[]));
    }

    /// # Safety
    /// No collective is made afterwards.
    pub unsafe fn close(&self) {
        for &(table, instance) in self.all.iter().filter_map(|bcol| bcol.opened.get()) {
            // SAFETY: the caller's promise.
            unsafe { table.close()(instance) }
        }
    }

    pub(super) fn opened(&self, bcol: &Bcol) -> (BcolRef, Instance) {
        let open = || {
            self.selection
                .open_late(&bcol.candidate, self.hosting)
                .unwrap_or_else(|why| abort(1, &why.to_string()))
        };
        *bcol.opened.get_or_init(open)
    }
}

impl Bcol {
    pub fn name(&self) -> &str {
        &self.candidate.name
    }

    pub fn accepts(&self, kind: tutti_abi::MemoryKind) -> bool {
        self.candidate.accepts_memory.contains(&kind)
    }

    /// Whether its manifest asks to be offered a team of that shape.
    pub fn serves(&self, shape: Shape) -> bool {
        self.candidate.serves.iter().any(|served| match served {
            Served::Intra => shape.kind() == TeamKind::INTRA,
            Served::SeveralHosts => shape.kind() == TeamKind::INTRA && shape.hosts > 1,
            Served::Inter => shape.kind() == TeamKind::INTER,
            Served::Neighbors => shape.kind() == TeamKind::NEIGHBORS,
            Served::Group => shape.kind() == TeamKind::GROUP,
        })
    }

    /// A rank that lacks the BCOL never asks, and all ranks that have it get the same answer.
    pub fn can_run_on(&self, members: &Members, modex: &Modex) -> bool {
        let entry = |peer| modex.lookup(peer, &self.key());
        let has_it =
            |peer| entry(peer).unwrap_or_else(|error| abort(1, &error.to_string())).is_some();
        !self.candidate.has_needs || members.iter().all(has_it)
    }

    fn key(&self) -> String {
        format!("bcol {}", self.name())
    }
}
