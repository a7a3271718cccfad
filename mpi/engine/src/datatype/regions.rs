//! A region for each rank, as the `v` and `w` collectives describe them.

use super::{Data, Names, Region, Type};
use crate::constants::IN_PLACE;
use crate::{Array, Engine, Handle, Result, Subject, device, out_of_line};
use tutti_abi::raw::{Blocks, Buffer};

/// Not yet checked.
#[derive(Clone, Copy)]
pub struct Regions {
    address: *mut u8,
    counts: Array,
    displacements: Array,
    types: Types,
    names: &'static [&'static str; 4],
    subject: Subject,
}

#[derive(Clone, Copy)]
pub enum Types {
    /// Displacements count its extents.
    One(Handle<Type>),
    /// Displacements count bytes.
    Each(Array),
}

impl From<Handle<Type>> for Types {
    fn from(datatype: Handle<Type>) -> Self {
        Self::One(datatype)
    }
}

impl From<Array> for Types {
    fn from(datatypes: Array) -> Self {
        Self::Each(datatypes)
    }
}

impl Regions {
    /// # Safety
    /// As for [`Region::new`].
    pub unsafe fn new(
        address: *mut u8,
        counts: Array,
        displacements: Array,
        types: impl Into<Types>,
        names: &'static [&'static str; 4],
        subject: Subject,
    ) -> Self {
        Self { address, counts, displacements, types: types.into(), names, subject }
    }

    pub(crate) fn is_in_place(self) -> bool {
        self.address.addr() == IN_PLACE
    }

    /// The first `len` regions, if they are [`Region::plain`], equally long and evenly spaced, as they often are.
    #[inline(always)]
    pub(crate) fn strided(self, mpi: &Engine, len: usize) -> Option<Blocks> {
        let Types::One(datatype) = self.types else { return None };
        let (counts, places) = (self.counts.as_ints(len)?, self.displacements.as_ints(len)?);
        let (&count, &[first, second, ..], &last) = (counts.first()?, places, places.last()?)
        else {
            return None;
        };
        let (step, size) = (i64::from(second) - i64::from(first), datatype.plain_size() as i64);
        let is_even = |it: usize| {
            counts[it] == count && i64::from(places[it]) - i64::from(places[it - 1]) == step
        };
        // From MPI_BOTTOM each block's address has to be checked.
        if self.address.addr() <= IN_PLACE || first.min(last) < 0 || !(1..len).all(is_even) {
            return None;
        }
        let first = self.region(count.into(), i64::from(first) * size, datatype).plain(mpi)?;
        Some(Blocks::strided(first, (step * size) as isize, len))
    }

    /// Makes `list` the first `len` regions if each is [`Region::plain`]. If not, it returns false, and
    /// the list is of no use.
    #[inline(always)]
    pub(crate) fn list_plain(self, mpi: &Engine, len: usize, list: &mut Vec<Buffer>) -> bool {
        if let (Some(counts), Some(displacements)) =
            (self.counts.as_ints(len), self.displacements.as_ints(len))
        {
            let blocks =
                counts.iter().zip(displacements).map(|(&count, &at)| (count.into(), at.into()));
            return self.list_plain_of(mpi, blocks, list);
        }
        out_of_line(move || match (self.counts.iter(len), self.displacements.iter(len)) {
            (Ok(counts), Ok(places)) => self.list_plain_of(mpi, counts.zip(places), list),
            _ => false,
        })
    }

    /// `blocks` has each one's count and displacement.
    #[inline(always)]
    fn list_plain_of(
        self,
        mpi: &Engine,
        blocks: impl Iterator<Item = (i64, i64)>,
        list: &mut Vec<Buffer>,
    ) -> bool {
        let Types::One(datatype) = self.types else { return false };
        let (size, mut are_plain) = (datatype.plain_size() as i64, true);
        if size == 0 {
            return false;
        }
        list.clear();
        list.extend(blocks.map(|(count, at)| {
            let plain = self.region(count, at.wrapping_mul(size), datatype).plain(mpi);
            are_plain &= plain.is_some();
            plain.unwrap_or(Buffer::EMPTY)
        }));
        are_plain
    }

    /// Checks the first `len` regions, and gives each to `take`.
    #[inline(always)]
    pub(crate) fn check(self, mpi: &Engine, len: usize, mut take: impl FnMut(Data)) -> Result<()> {
        if mpi.devices.are_possible() {
            let blocks = out_of_line(move || self.check_anywhere(mpi, len))?;
            blocks.into_iter().for_each(take);
            return Ok(());
        }
        self.for_each(
            mpi,
            len,
            #[inline(always)]
            |region| region.check(mpi).map(&mut take),
        )
    }

    /// All blocks are taken to be of one allocation, unless they are counted from `MPI_BOTTOM`.
    fn check_anywhere(self, mpi: &Engine, len: usize) -> Result<Vec<Data>> {
        let (mut blocks, mut first) = (Vec::with_capacity(len), None);
        self.for_each(mpi, len, |region| {
            let data =
                if self.address.is_null() { region.check(mpi) } else { region.describe(mpi) }?;
            first = first.or((data.buffer.len > 0).then_some((region, blocks.len())));
            blocks.push(data);
            Ok(())
        })?;
        if let Some((region, index)) = first.filter(|_| !self.address.is_null())
            && let Some(place) = region.place_of(mpi, &blocks[index])?
        {
            // SAFETY: promised to `new`.
            unsafe { device::stage_blocks(&place, &mut blocks) };
        }
        Ok(blocks.into_iter().map(|data| data.noted(mpi)).collect())
    }

    #[inline(always)]
    fn region(self, count: i64, offset: i64, datatype: Handle<Type>) -> Region {
        let names = Names { all: self.names, address: 0, count: 1, datatype: 3 };
        // From MPI_BOTTOM the offset is the whole address. MPI_IN_PLACE is left to be refused.
        let offset = if self.is_in_place() { 0 } else { offset as isize };
        let (address, subject) = (self.address.wrapping_offset(offset), self.subject);
        Region { address, count, datatype, names, subject }
    }

    #[inline(always)]
    fn for_each(
        self,
        mpi: &Engine,
        len: usize,
        mut take: impl FnMut(Region) -> Result<()>,
    ) -> Result<()> {
        let blocks = self.counts.iter(len)?.zip(self.displacements.iter(len)?);
        match self.types {
            Types::One(datatype) => {
                let extent = match datatype.plain_size() {
                    0 => Type::described(mpi, datatype, self.names[3])?.extent(),
                    size => size as i64,
                };
                for (count, at) in blocks {
                    take(self.region(count, at.wrapping_mul(extent), datatype))?;
                }
            }
            Types::Each(datatypes) => {
                for ((count, at), datatype) in blocks.zip(datatypes.handles(len)?) {
                    // Programs leave the type of an empty block null.
                    let byte = Handle::new(crate::constants::BYTE);
                    take(self.region(count, at, if count == 0 { byte } else { datatype }))?;
                }
            }
        }
        Ok(())
    }
}
