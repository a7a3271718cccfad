//! The layout of a buffer on a device.

use crate::chunk::Chunk;
use crate::copies::Way;
use crate::pipeline::Pipeline;
use crate::{Place, Result};
use parking_lot::Mutex;
use std::ops::Range;
use std::slice;
use tutti_abi::Loan;
use tutti_abi::raw::{Buffer, Layout, OnDevice};

/// A send up to this long is fetched whole before it starts. Of a longer one, which may never pass
/// through the host, only [`PROBE_BYTES`] are.
const LONGEST_PRIMED: usize = 128 << 10;
const PROBE_BYTES: usize = 4 << 10;

/// What is written to its [`Self::buffer`] is on the device only after [`Self::settle`], and what is read
/// may be as old as the last `settle`.
#[repr(C)]
pub struct Staged {
    /// First, so that its entries can find the rest.
    layout: Layout,
    pub(crate) state: Mutex<State>,
}

// SAFETY: its pointers lead to the driver's memory and to a datatype, which any thread may use.
unsafe impl Send for Staged {}
// SAFETY: as for `Send`, and all that changes is under the lock.
unsafe impl Sync for Staged {}

pub(crate) struct State {
    pub pipeline: Pipeline,
    loans: Vec<Loan>,
    /// The first failure since the last `settle`.
    fault: Option<String>,
    /// Whether what is read goes to ranks that could not be told of a failure.
    is_for_peers: bool,
    /// Whether no call will `settle` it.
    is_abandoned: bool,
}

static ON_DEVICE: OnDevice = OnDevice { device_address, lend, reclaim, take, reserved: [0; 4] };

impl Staged {
    /// # Safety
    /// `data` is the program's, at `place`. It and its layout stay valid while the result is in use.
    pub unsafe fn new(place: Place, data: Buffer) -> Box<Self> {
        let layout = Layout { pack, unpack, reserved: [0; 4] }.with_on_device(&ON_DEVICE);
        let (loans, fault, is_for_peers, is_abandoned) = Default::default();
        let pipeline = Pipeline::new(place, data);
        Box::new(Self {
            layout,
            state: State { pipeline, loans, fault, is_for_peers, is_abandoned }.into(),
        })
    }

    /// For components. It is valid while `self` is.
    pub fn buffer(&self) -> Buffer {
        let Pipeline { place, data, .. } = &self.state.lock().pipeline;
        Buffer::scattered(data.base, data.len, std::ptr::from_ref(self).cast())
            .in_memory(place.kind, place.device.context.device)
    }

    /// # Safety
    /// The buffer is valid throughout `'a`, and has a kind of memory only if it is part of a [`Self::buffer`].
    #[inline(always)]
    pub unsafe fn of<'a>(buffer: &Buffer) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        (buffer.memory != 0).then(|| unsafe { &*buffer.layout.cast() })
    }

    pub fn place(&self) -> Place {
        self.state.lock().pipeline.place.clone()
    }

    /// The address of the first byte of `part`, which tells whether two buffers are the same memory.
    pub fn start_of(&self, part: &Buffer) -> *const u8 {
        let first = part.offset..part.offset + part.len.min(1);
        let copies = self.state.lock().pipeline.plan(first, std::ptr::null_mut(), Way::Pack);
        copies.first().map_or(std::ptr::null(), |copy| copy.from)
    }

    /// Finishes what was written, forgets what was read, and reports any failure of either.
    pub fn settle(&self) -> Result<()> {
        let mut state = self.state.lock();
        let emptied = state.pipeline.empty();
        (state.is_for_peers, state.pipeline.ahead) =
            (false, state.pipeline.place.device.settings.chunk);
        state.fault.take().map_or(emptied, Err)
    }

    /// Fetches the first of `part`, so that a broken device fails a send before anything has gone.
    pub fn prime(&self, part: &Buffer) -> Result<()> {
        let pipeline = &mut self.state.lock().pipeline;
        let len = if part.len <= LONGEST_PRIMED { part.len } else { PROBE_BYTES };
        pipeline.fetch(part.offset, len, true).and_then(|_| pipeline.yield_chunks())
    }

    /// Until the next `settle`, a read that fails ends the job. The receiver would get wrong bytes.
    pub fn read_for_peers(&self) {
        self.state.lock().is_for_peers = true;
    }

    /// From now on each write is finished at once.
    pub fn abandon(&self) {
        let mut state = self.state.lock();
        state.is_abandoned = true;
        state.note_write(Ok(()));
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let State { pipeline, loans, .. } = self.state.get_mut();
        loans.drain(..).for_each(|loan| pipeline.place.device.reclaim(loan));
        // Only a call that has failed already leaves anything.
        _ = pipeline.empty();
    }
}

impl State {
    fn note_read(&mut self, result: Result<()>) {
        match result {
            Err(why) if self.is_for_peers => tutti_core::abort(
                1,
                &format!("cannot read a GPU's data in the midst of a message: {why}"),
            ),
            result => self.fault = self.fault.take().or(result.err()),
        }
    }

    fn note_write(&mut self, result: Result<()>) {
        if !self.is_abandoned {
            self.fault = self.fault.take().or(result.err());
        } else if let Err(why) = result.and_then(|()| self.pipeline.empty()) {
            tutti_core::abort(1, &format!("cannot finish a receive whose request was freed: {why}"))
        }
    }

    /// Copies `range` between the buffer and `packed`, which is device memory too.
    fn copy_within(&mut self, range: Range<usize>, packed: *mut u8, way: Way) -> Result<()> {
        let pipeline = &mut self.pipeline;
        match way {
            Way::Pack => pipeline.finish_writes(&range)?,
            Way::Unpack => pipeline.vacate(range.clone())?,
        }
        let (copies, place) = (pipeline.plan(range, packed, way), &pipeline.place);
        // SAFETY: both sides are valid during the call, which waits.
        unsafe {
            Chunk::take(&place.device)?.queue(&copies, place.kernels_for(&copies, true), true)
        }
    }
}

/// Declares the layout's entries, in each of which `state` is that of the layout given.
macro_rules! entries {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)?, $state:ident of $layout:expr => $body:block)*) => {$(
        unsafe extern "C" fn $name($($argument: $kind),*) $(-> $result)? {
            // SAFETY: these entries are found only in a `Staged`, and their pointers are as the interface says.
            unsafe {
                let $state = &mut *(*$layout.cast::<Staged>()).state.lock();
                $body
            }
        }
    )*};
}

entries! {
    fn pack(layout: *const Layout, _base: *const u8, offset: usize, to: *mut u8, len: usize),
    state of layout => {
        if len > 0 {
            let result = state.pipeline.read(offset, slice::from_raw_parts_mut(to, len));
            state.note_read(result.inspect_err(|_| to.write_bytes(0, len)));
        }
    }

    fn unpack(layout: *const Layout, _base: *mut u8, offset: usize, from: *const u8, len: usize),
    state of layout => {
        if len > 0 {
            let result = state.pipeline.write(offset, slice::from_raw_parts(from, len));
            state.note_write(result);
        }
    }

    fn device_address(buffer: *const Buffer, may_write: bool) -> *mut u8,
    state of (*buffer).layout => {
        let (Buffer { offset, len, .. }, data) = (*buffer, state.pipeline.data);
        if !data.layout.is_null() {
            return std::ptr::null_mut();
        }
        let vacated = state.pipeline.vacate(offset..offset + len);
        state.note_read(vacated);
        // What is read ahead could be changed behind the pipeline's back.
        state.pipeline.ahead = if may_write { 0 } else { state.pipeline.ahead };
        data.base.wrapping_add(offset)
    }

    fn lend(buffer: *const Buffer) -> Loan,
    state of (*buffer).layout => {
        let Buffer { offset, len, .. } = *buffer;
        let Some((loan, room)) = state.pipeline.place.device.lend(len) else { return Loan::default() };
        state.loans.push(loan);
        let copied = state.copy_within(offset..offset + loan.len as usize, room, Way::Pack);
        state.note_read(copied);
        loan
    }

    fn reclaim(buffer: *const Buffer, loan: Loan),
    state of (*buffer).layout => {
        if let Some(index) = state.loans.iter().position(|&it| it == loan) {
            state.pipeline.place.device.reclaim(state.loans.swap_remove(index));
        }
    }

    fn take(buffer: *const Buffer, loan: Loan) -> bool,
    state of (*buffer).layout => {
        let (Buffer { offset, len, .. }, device) = (*buffer, state.pipeline.place.device.clone());
        let copy = |lent| state.copy_within(offset..offset + len, lent, Way::Unpack);
        device.with_loan(loan, copy).map(|copied| state.note_write(copied)).is_some()
    }
}
