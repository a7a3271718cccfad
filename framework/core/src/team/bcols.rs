//! The BCOLs that can run in this process.

use super::Members;
use crate::abort;
use crate::directory::Directory;
use crate::select::Selection;
use std::cell::OnceCell;
use tutti_abi::raw::{BcolRef, Instance, Shape, TeamKind};
use tutti_catalog::{Candidate, Catalog, Served};

pub struct Bcols {
    pub selection: Selection,
    /// By falling priority.
    pub(super) all: Vec<Bcol>,
}

pub(super) struct Bcol {
    candidate: Candidate,
    /// One that serves only special teams is opened at the first of them, to keep start-up short.
    opened: OnceCell<(BcolRef, Instance)>,
}

impl Bcols {
    pub fn open(catalog: &'static Catalog) -> Result<Self, String> {
        let (mut selection, mut all) = (Selection::of(catalog, "bcol")?, Vec::new());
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
        Ok(Self { selection, all })
    }

    /// The names of the BCOLs that every rank must have.
    pub fn universal(&self) -> String {
        let universal = self.all.iter().filter(|bcol| !bcol.candidate.has_needs);
        universal.map(Bcol::name).collect::<Vec<_>>().join(", ")
    }

    pub fn any_needs_hardware(&self) -> bool {
        self.all.iter().any(|bcol| bcol.candidate.has_needs)
    }

    /// Tells other ranks which of the BCOLs that depend on the host can run here.
    pub fn publish(&self, directory: &Directory) {
        let rest = self.all.iter().filter(|bcol| bcol.candidate.has_needs);
        rest.for_each(|bcol| directory.publish(&bcol.key(), &[]));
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
        let open =
            || self.selection.open_late(&bcol.candidate).unwrap_or_else(|why| abort(1, &why));
        *bcol.opened.get_or_init(open)
    }
}

impl Bcol {
    pub fn name(&self) -> &str {
        &self.candidate.name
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
    pub fn can_run_on(&self, members: &Members, directory: &Directory) -> bool {
        let entry = |peer| directory.lookup(peer, &self.key());
        let has_it = |peer| entry(peer).unwrap_or_else(|error| abort(1, &error)).is_some();
        !self.candidate.has_needs || members.iter().all(has_it)
    }

    fn key(&self) -> String {
        format!("bcol {}", self.name())
    }
}
