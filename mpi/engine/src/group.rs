//! Groups of processes.

use crate::constants::{GROUP_EMPTY, IDENT, PROC_NULL, SIMILAR, UNDEFINED, UNEQUAL};
use crate::handle::{Object, Table, kind};
use crate::session::Session;
use crate::{Array, Engine, Handle, Result, fail};
use std::rc::Rc;
use tutti_abi::Peer;
use tutti_core::Members;

pub struct Group {
    pub(crate) members: Members,
    /// Where it comes from, unless that is the world model.
    pub(crate) session: Option<Rc<Session>>,
}

kind!(Group, Group, GROUP_NULL + 2, "group", ERR_GROUP);

const EMPTY: Handle<Group> = Handle::new(GROUP_EMPTY);

impl Object for Group {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.groups
    }

    fn predefined(handle: Handle<Self>) -> Option<Self> {
        (handle == EMPTY).then(|| Self { members: Members::range(0), session: None })
    }
}

type New = Result<Handle<Group>>;

impl Group {
    pub(crate) fn publish(
        mpi: &Engine,
        session: Option<&Rc<Session>>,
        members: Members,
    ) -> Handle<Self> {
        if members.is_empty() {
            EMPTY
        } else {
            mpi.groups.insert(Self { members, session: session.cloned() })
        }
    }

    /// A group that is made out of this one.
    fn derive(&self, mpi: &Engine, members: impl Iterator<Item = Peer>) -> New {
        Ok(Self::publish(mpi, self.session.as_ref(), members.collect()))
    }

    fn has(&self, peer: Peer) -> bool {
        self.members.rank_of(peer).is_some()
    }

    fn rank_of(&self, peer: Peer) -> i32 {
        self.members.rank_of(peer).map_or(UNDEFINED, |rank| rank as i32)
    }

    fn checked(&self, rank: i64, name: &'static str) -> Result<usize> {
        let size = self.members.len();
        let rank_or_none = usize::try_from(rank).ok().filter(|&rank| rank < size);
        rank_or_none
            .ok_or_else(|| fail!(ERR_RANK, "{name} has {rank}, but the group has {size} ranks"))
    }

    /// The members that `ranks` names, or all the others.
    fn select(
        &self,
        mpi: &Engine,
        ranks: impl Iterator<Item = i64>,
        name: &'static str,
        include: bool,
    ) -> New {
        let (mut is_named, mut named) = (vec![false; self.members.len()], Vec::new());
        for rank in ranks {
            let rank = self.checked(rank, name)?;
            if std::mem::replace(&mut is_named[rank], true) {
                return Err(fail!(ERR_RANK, "{name} has {rank} more than once"));
            }
            named.push(rank);
        }
        if !include {
            named = (0..is_named.len()).filter(|&rank| !is_named[rank]).collect();
        }
        self.derive(mpi, named.into_iter().map(|rank| self.members.peer(rank)))
    }
}

pub(crate) fn likeness(first: &Members, second: &Members) -> i32 {
    if first.iter().eq(second.iter()) {
        IDENT
    } else if first.len() == second.len() && first.iter().all(|it| second.rank_of(it).is_some()) {
        SIMILAR
    } else {
        UNEQUAL
    }
}

pub fn size(_: &Engine, group: &Group) -> Result<usize> {
    Ok(group.members.len())
}

pub fn rank(mpi: &Engine, group: &Group) -> Result<i32> {
    Ok(group.rank_of(mpi.runtime()?.me()))
}

pub fn translate_ranks(
    _: &Engine,
    from: &Group,
    count: usize,
    ranks: Array,
    to: &Group,
    translated: Array,
) -> Result<()> {
    let translate = |rank: i64| match rank as i32 {
        PROC_NULL => Ok(PROC_NULL),
        _ => Ok(to.rank_of(from.members.peer(from.checked(rank, ranks.name)?))),
    };
    translated.write(ranks.iter(count)?.map(translate).collect::<Result<Vec<_>>>()?)
}

pub fn compare(_: &Engine, first: &Group, second: &Group) -> Result<i32> {
    Ok(likeness(&first.members, &second.members))
}

pub fn union(mpi: &Engine, first: &Group, second: &Group) -> New {
    let others = second.members.iter().filter(|&peer| !first.has(peer));
    let parent = if first.members.is_empty() { second } else { first };
    parent.derive(mpi, first.members.iter().chain(others))
}

pub fn intersection(mpi: &Engine, first: &Group, second: &Group) -> New {
    first.derive(mpi, first.members.iter().filter(|&peer| second.has(peer)))
}

pub fn difference(mpi: &Engine, first: &Group, second: &Group) -> New {
    first.derive(mpi, first.members.iter().filter(|&peer| !second.has(peer)))
}

pub fn incl(mpi: &Engine, group: &Group, count: usize, ranks: Array) -> New {
    group.select(mpi, ranks.iter(count)?, ranks.name, true)
}

pub fn excl(mpi: &Engine, group: &Group, count: usize, ranks: Array) -> New {
    group.select(mpi, ranks.iter(count)?, ranks.name, false)
}

pub fn range_incl(mpi: &Engine, group: &Group, count: usize, ranges: Array) -> New {
    group.select(mpi, expand(ranges, count)?, ranges.name, true)
}

pub fn range_excl(mpi: &Engine, group: &Group, count: usize, ranges: Array) -> New {
    group.select(mpi, expand(ranges, count)?, ranges.name, false)
}

fn expand(ranges: Array, count: usize) -> Result<impl Iterator<Item = i64>> {
    let triples: Vec<[i64; 3]> = ranges.read(3 * count)?.as_chunks().0.to_vec();
    let goes_nowhere =
        |&&[first, last, stride]: &&[i64; 3]| stride == 0 || (last - first) * stride.signum() < 0;
    if let Some(&[first, last, stride]) = triples.iter().find(goes_nowhere) {
        return Err(fail!(
            ERR_ARG,
            "ranges has a stride of {stride}, which does not lead from {first} to {last}"
        ));
    }
    Ok(triples.into_iter().flat_map(|[first, last, stride]| {
        (0..=(last - first) / stride).map(move |step| first + step * stride)
    }))
}

/// Calls hand out the empty group like any other, so it can be freed like any other.
pub fn free(mpi: &Engine, handle: &mut Handle<Group>) -> Result<()> {
    mpi.object(*handle, "group").map(|_| mpi.groups.remove(handle))
}
