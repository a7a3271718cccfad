//! What a call's arguments say of its data, and of the ranks that it needs.

use crate::constants::{ANY_SOURCE, ANY_TAG};
use crate::datatype::Type;
use crate::{Comm, Engine, Handle, Subject, channel};
use std::rc::Rc;

/// As the program gave them, in the engine's constants.
#[derive(Clone, Copy)]
pub struct Arguments {
    pub object: Subject,
    pub is_collective: bool,
    /// Of a message that is sent, or of a one-sided access.
    pub to: Option<End>,
    pub from: Option<End>,
    /// The elements that are sent, reduced or accessed.
    pub data: Option<(i64, Handle<Type>)>,
}

#[derive(Clone, Copy)]
pub struct End {
    pub rank: i32,
    /// A one-sided access has none.
    pub tag: Option<i32>,
}

/// Its ends, in the job's ranks.
#[derive(Clone, Copy)]
pub(super) struct Resolved {
    pub to: Option<(u32, Option<i32>)>,
    pub from: Option<(u32, Option<i32>)>,
    pub has_wildcard: bool,
}

/// The bytes of an operation's data, and the rank of the job that they go to.
pub(super) type Sent = (u64, Option<u32>);

impl Arguments {
    pub const NONE: Self =
        Self { object: Subject::NONE, is_collective: false, to: None, from: None, data: None };

    #[inline(always)]
    pub(super) fn sent(self) -> Option<Sent> {
        let (count, datatype) = self.data?;
        let bytes = |size: usize| (count as u64).checked_mul(size as u64).unwrap_or(0);
        Some(match (datatype.plain_size(), self.to) {
            (size @ 1.., None) => (bytes(size), None),
            (size, to) => self.with_engine(
                #[inline(always)]
                |mpi| {
                    let size = if size == 0 { size_of(mpi, datatype).unwrap_or(0) } else { size };
                    (bytes(size), self.peer_at(mpi, to))
                },
            ),
        })
    }

    pub(super) fn resolve(self) -> Resolved {
        let [to, from] = self.with_engine(|mpi| {
            [self.to, self.from].map(|end| Some((self.peer_at(mpi, end)?, end?.tag)))
        });
        let is_wild = |end: End| end.rank == ANY_SOURCE || end.tag == Some(ANY_TAG);
        Resolved { to, from, has_wildcard: self.from.is_some_and(is_wild) }
    }

    #[inline(always)]
    fn peer_at(self, mpi: &Engine, end: Option<End>) -> Option<u32> {
        let rank = end?.rank;
        peer_of(&*self.comm(mpi)?, rank)
    }

    #[inline(always)]
    fn with_engine<T>(self, read: impl FnOnce(&Engine) -> T) -> T {
        let object = self.object;
        let needed = move |mpi: &Engine, _| match object {
            Subject::Comm(comm) => channel::of_comm(mpi, comm),
            _ => channel::Scope::All,
        };
        // SAFETY: this module only reads, and of a communicator only under its own channel.
        unsafe { Engine::with_channel(needed, read) }
    }

    /// Adds the ranks that could hold the call up. Returns whether it needs none, however they behave.
    pub(super) fn add_needs(&self, mpi: &Engine, ranks: &mut Vec<u32>) -> bool {
        let is_alone = matches!(self.object, Subject::File(_)) && !self.is_collective;
        let Some(comm) = self.comm(mpi).filter(|_| !is_alone) else { return is_alone };
        let named = || self.to.iter().chain(&self.from).map(|end| end.rank);
        if named().count() == 0 || self.from.is_some_and(|end| end.rank == ANY_SOURCE) {
            ranks.extend(comm.remote_peers().map(|peer| peer.0));
        }
        ranks.extend(named().filter_map(|rank| peer_of(&comm, rank)));
        false
    }

    #[inline(always)]
    fn comm(&self, mpi: &Engine) -> Option<Rc<Comm>> {
        match self.object {
            Subject::Comm(comm) => mpi.comms.get(comm),
            Subject::Window(window) => Some(mpi.windows.get(window)?.comm.clone()),
            Subject::File(file) => Some(mpi.files.get(file)?.comm.clone()),
            _ => None,
        }
    }
}

#[inline(always)]
fn peer_of(comm: &Comm, rank: i32) -> Option<u32> {
    comm.has_peer(rank).then(|| comm.envelope_from(rank, 0).peer.0)
}

fn size_of(mpi: &Engine, datatype: Handle<Type>) -> Option<usize> {
    // A predefined type enters the table only when it is first needed there.
    datatype.basic().map(|it| it.size()).or_else(|| mpi.types.peek(datatype, |it| it.inner.size()))
}
