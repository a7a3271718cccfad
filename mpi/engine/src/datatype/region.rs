//! From the program's buffer, count and datatype to the buffers that components take.

use super::Type;
use crate::constants::IN_PLACE;
use crate::{Array, Engine, Handle, Result, fail, out_of_line};
use std::sync::Arc;
use tutti_abi::raw::Buffer;
use tutti_abi::{Source, Target};
use tutti_datatype::Datatype;

/// A buffer, a count and a datatype, not yet checked, since in some calls they do not matter.
#[derive(Clone, Copy)]
pub struct Region {
    pub(crate) address: *mut u8,
    pub(crate) count: i64,
    pub(crate) datatype: Handle<Type>,
    /// The three arguments' names.
    pub(crate) names: Names,
}

/// Picks a region's names out of those of a group of arguments.
#[derive(Clone, Copy)]
pub(crate) struct Names {
    pub all: &'static [&'static str],
    pub address: u8,
    pub count: u8,
    pub datatype: u8,
}

/// A checked region.
pub(crate) struct Data {
    pub buffer: Buffer,
    /// Bytes to a like region that follows this one.
    pub stride: isize,
    /// What the buffer's layout lives in.
    pub datatype: Option<Arc<Datatype>>,
}

impl Region {
    /// # Safety
    /// The memory described can be used as the call says, until its operation is complete.
    #[inline(always)]
    pub unsafe fn new(
        address: *mut u8,
        count: i64,
        datatype: Handle<Type>,
        names: &'static [&'static str; 3],
    ) -> Self {
        let names = Names { all: names, address: 0, count: 1, datatype: 2 };
        Self { address, count, datatype, names }
    }

    #[inline(always)]
    pub(crate) fn is_in_place(self) -> bool {
        self.address.addr() == IN_PLACE
    }

    #[inline(always)]
    pub(crate) fn check(self, mpi: &Engine) -> Result<Data> {
        let (address, count, size) = (self.address, self.count, self.datatype.plain_size());
        let is_plain = size > 0 && (count as u64) < mpi.checks.plain_counts.get();
        // The two sides meet as scalars, which stay in registers.
        let (base, len, layout, stride, datatype) =
            if is_plain && (address.addr() > IN_PLACE || count == 0) {
                let len = count as usize * size;
                (address, len, std::ptr::null(), len as isize, None)
            } else {
                let Data { buffer, stride, datatype } = out_of_line(move || self.check_fully(mpi))?;
                (buffer.base, buffer.len, buffer.layout, stride, datatype)
            };
        Ok(Data { buffer: Buffer::scattered(base, len, layout), stride, datatype })
    }

    /// [`Self::check`] for hot calls. With the layout's owner in a variable apart, the rest never
    /// has to leave the registers.
    #[inline(always)]
    pub(crate) fn source<'a>(
        self,
        mpi: &Engine,
        keep: &'a mut Option<Arc<Datatype>>,
    ) -> Result<Source<'a>> {
        let Data { buffer, datatype, .. } = self.check(mpi)?;
        *keep = datatype;
        // SAFETY: promised to `new`; `keep` holds the layout for as long as the result lives.
        Ok(unsafe { Source::from_raw(buffer) })
    }

    #[inline(never)]
    fn check_fully(self, mpi: &Engine) -> Result<Data> {
        let name = |index: u8| self.names.all[usize::from(index)];
        let (count, count_name) = (self.count, name(self.names.count));
        if count < 0 {
            return Err(fail!(ERR_COUNT, "{count_name} is {count}; it cannot be negative"));
        }
        mpi.require_running()?;
        // MPICH allows this, so programs that were built for it do it.
        if count == 0 && self.datatype == Handle::NULL {
            return Ok(Data::of(&mut []));
        }
        let datatype = Type::usable(mpi, self.datatype, name(self.names.datatype))?;
        let len = count.checked_mul(datatype.size() as i64).ok_or_else(|| {
            fail!(ERR_COUNT, "{count_name} is {count}, which makes more bytes than memory can hold")
        })?;
        let address_name = name(self.names.address);
        if len > 0 && self.is_in_place() {
            return Err(fail!(ERR_BUFFER, "{address_name} cannot be MPI_IN_PLACE here"));
        }
        // A null address is MPI_BOTTOM if the type holds absolute addresses.
        if len > 0 && self.address.is_null() && datatype.true_lb() == 0 {
            return Err(fail!(ERR_BUFFER, "{address_name} is a null pointer"));
        }
        let buffer = datatype.buffer(self.address, count as usize);
        let stride = count.wrapping_mul(datatype.extent()) as isize;
        mpi.checks.note(buffer, &datatype);
        let is_needed = !buffer.layout.is_null() || mpi.checks.are_on();
        Ok(Data { buffer, stride, datatype: is_needed.then_some(datatype) })
    }
}

impl Data {
    /// A stretch of memory that the engine owns, and keeps for as long as the result is in use.
    pub fn of(bytes: &mut [u8]) -> Self {
        let buffer = Buffer::contiguous(bytes.as_mut_ptr(), bytes.len());
        Self { buffer, stride: bytes.len() as isize, datatype: None }
    }

    #[inline(always)]
    pub fn source(&self) -> Source<'_> {
        // SAFETY: promised to `Region::new`; `self` keeps the layout alive.
        unsafe { Source::from_raw(self.buffer) }
    }

    /// A packed copy that is to be sent in its stead.
    pub fn copy(&self, mpi: &Engine) -> Vec<u8> {
        let mut copy = self.source().to_vec();
        self.datatype.as_ref().inspect(|it| mpi.checks.note(Self::of(&mut copy).buffer, it));
        copy
    }

    pub fn target(&self) -> Target<'_> {
        // SAFETY: as for `source`.
        unsafe { Target::from_raw(self.buffer) }
    }
}

/// A region for each rank, as the `v` and `w` collectives describe them.
#[derive(Clone, Copy)]
pub struct Regions {
    address: *mut u8,
    counts: Array,
    displacements: Array,
    types: Types,
    names: &'static [&'static str; 4],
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
    ) -> Self {
        Self { address, counts, displacements, types: types.into(), names }
    }

    pub(crate) fn is_in_place(self) -> bool {
        self.address.addr() == IN_PLACE
    }

    /// Checks the first `len` regions, and gives each to `take`.
    #[inline(always)]
    pub(crate) fn check(self, mpi: &Engine, len: usize, mut take: impl FnMut(Data)) -> Result<()> {
        let names = Names { all: self.names, address: 0, count: 1, datatype: 3 };
        let region = |count, offset: i64, datatype| {
            // From MPI_BOTTOM the offset is the whole address. MPI_IN_PLACE is left to be refused.
            let offset = if self.is_in_place() { 0 } else { offset as isize };
            Region { address: self.address.wrapping_offset(offset), count, datatype, names }
        };
        let blocks = self.counts.iter(len)?.zip(self.displacements.iter(len)?);
        match self.types {
            Types::One(datatype) => {
                let extent = match datatype.plain_size() {
                    0 => Type::described(mpi, datatype, self.names[3])?.extent(),
                    size => size as i64,
                };
                for (count, at) in blocks {
                    take(region(count, at.wrapping_mul(extent), datatype).check(mpi)?);
                }
            }
            Types::Each(datatypes) => {
                for ((count, at), datatype) in blocks.zip(datatypes.handles(len)?) {
                    // Programs leave the type of an empty block null.
                    let byte = Handle::new(crate::constants::BYTE);
                    take(region(count, at, if count == 0 { byte } else { datatype }).check(mpi)?);
                }
            }
        }
        Ok(())
    }
}
