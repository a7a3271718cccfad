//! From the program's buffer, count and datatype to the buffers that components take.

use super::Type;
use crate::constants::IN_PLACE;
use crate::{Engine, Handle, Result, Subject, device, fail, out_of_line};
use std::sync::Arc;
use tutti_abi::raw::Buffer;
use tutti_abi::{Source, Target};
use tutti_datatype::Datatype;
use tutti_device::Place;

/// A buffer, a count and a datatype, not yet checked, since in some calls they do not matter.
#[derive(Clone, Copy)]
pub struct Region {
    pub(crate) address: *mut u8,
    pub(crate) count: i64,
    pub(crate) datatype: Handle<Type>,
    /// The three arguments' names.
    pub(crate) names: Names,
    /// What the call is made on, which may assert that it is the host's memory.
    pub(crate) subject: Subject,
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
#[derive(Clone)]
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
        subject: Subject,
    ) -> Self {
        let names = Names { all: names, address: 0, count: 1, datatype: 2 };
        Self { address, count, datatype, names, subject }
    }

    #[inline(always)]
    pub(crate) fn is_in_place(self) -> bool {
        self.address.addr() == IN_PLACE
    }

    #[inline(always)]
    pub(crate) fn check(self, mpi: &Engine) -> Result<Data> {
        self.check_as::<false>(mpi)
    }

    /// [`Self::check`] for a send that starts now.
    #[inline(always)]
    pub(crate) fn check_to_send(self, mpi: &Engine) -> Result<Data> {
        self.check_as::<true>(mpi)
    }

    /// Its bytes, if they are the host's and contiguous, and need no further check.
    #[inline(always)]
    pub(crate) fn plain(self, mpi: &Engine) -> Option<Buffer> {
        let (address, count, size) = (self.address, self.count, self.datatype.plain_size());
        let is_plain = size > 0 && (count as u64) < mpi.checks.plain_counts.get();
        (is_plain && (address.addr() > IN_PLACE || count == 0) && !mpi.devices.are_possible())
            .then(|| Buffer::contiguous(address, count as usize * size))
    }

    #[inline(always)]
    fn check_as<const SENDS: bool>(self, mpi: &Engine) -> Result<Data> {
        // The two sides meet as scalars, which stay in registers.
        let (base, len, layout, memory, stride, datatype) = match self.plain(mpi) {
            Some(Buffer { base, len, .. }) => (base, len, std::ptr::null(), 0, len as isize, None),
            None => {
                let Data { buffer, stride, datatype } =
                    out_of_line(move || self.check_fully(mpi, SENDS))?;
                (buffer.base, buffer.len, buffer.layout, buffer.memory, stride, datatype)
            }
        };
        Ok(Data {
            buffer: Buffer { memory, ..Buffer::scattered(base, len, layout) },
            stride,
            datatype,
        })
    }

    /// For one that is not [`Self::plain`]. If it `sends`, that starts now.
    #[inline(never)]
    pub(crate) fn check_fully(self, mpi: &Engine, sends: bool) -> Result<Data> {
        let mut data = self.describe(mpi)?;
        if mpi.devices.are_possible()
            && let Some(place) = self.place_of(mpi, &data)?
        {
            // SAFETY: promised to `new`.
            unsafe { device::stage_blocks(&place, std::slice::from_mut(&mut data)) };
            sends.then(|| device::begin_send(&data.buffer)).transpose()?;
        }
        Ok(data.noted(mpi))
    }

    pub(super) fn place_of(self, mpi: &Engine, data: &Data) -> Result<Option<Place>> {
        data.place(mpi, (self.address.is_null(), self.name(self.names.address)), self.subject)
    }

    /// `count` regions like this one, one after another, of which the first has turned out to be at `place`.
    pub(crate) fn repeated_at(self, mpi: &Engine, place: &Place, count: usize) -> Result<Data> {
        let mut all =
            Self { count: self.count.saturating_mul(count as i64), ..self }.describe(mpi)?;
        // SAFETY: promised to `new`.
        unsafe { device::stage_blocks(place, std::slice::from_mut(&mut all)) };
        Ok(all)
    }

    fn name(self, index: u8) -> &'static str {
        self.names.all[usize::from(index)]
    }

    /// The data as if it were the host's, with its datatype unless that is null.
    #[inline(always)]
    pub(super) fn describe(self, mpi: &Engine) -> Result<Data> {
        let name = |index| self.name(index);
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
        Ok(Data { buffer, stride, datatype: Some(datatype) })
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

    /// For hot calls. With the layout's owner in a variable apart, the rest never has to leave the
    /// registers.
    #[inline(always)]
    pub fn kept_in(self, keep: &mut Option<Arc<Datatype>>) -> Source<'_> {
        let Self { buffer, datatype, .. } = self;
        *keep = datatype;
        // SAFETY: promised to `Region::new`; `keep` holds the layout for as long as the result lives.
        unsafe { Source::from_raw(buffer) }
    }

    /// Tells `--check` of it, and keeps its datatype only if that or the layout needs it.
    #[inline(always)]
    pub(super) fn noted(self, mpi: &Engine) -> Self {
        self.datatype.as_ref().inspect(|datatype| mpi.checks.note(self.buffer, datatype));
        let is_needed = !self.buffer.layout.is_null() || mpi.checks.are_on();
        Self { datatype: self.datatype.filter(|_| is_needed), ..self }
    }

    /// A packed copy that is to be sent in its stead.
    pub fn copy(&self, mpi: &Engine) -> Result<Vec<u8>> {
        self.copy_in(mpi, Vec::new())
    }

    /// The same, in the memory of `copy`.
    pub fn copy_in(&self, mpi: &Engine, mut copy: Vec<u8>) -> Result<Vec<u8>> {
        copy.clear();
        self.source().append_to(&mut copy);
        self.datatype.as_ref().inspect(|it| mpi.checks.note(Self::of(&mut copy).buffer, it));
        self.settle().map(|()| copy)
    }

    /// See [`device::settle`].
    pub fn settle(&self) -> Result<()> {
        device::settle(&self.buffer)
    }

    /// A second handle to it, if it has to be settled.
    pub fn if_on_device(&self) -> Option<Self> {
        device::staged(&self.buffer).map(|_| self.clone())
    }

    pub fn target(&self) -> Target<'_> {
        // SAFETY: as for `source`.
        unsafe { Target::from_raw(self.buffer) }
    }
}
