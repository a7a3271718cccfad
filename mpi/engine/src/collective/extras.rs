//! What a collective needs beyond its call: objects to keep alive, scratch memory, and copies to
//! and from it. A collective on predefined types usually needs none, and then allocates nothing.

use super::scratch::Scratches;
use crate::datatype::Data;
use crate::op::Reducer;
use crate::{Engine, Error, Handle, Region, Regions, Result, device, out_of_line};
use std::cell::Cell;
use std::sync::Arc;
use tutti_abi::raw::{Blocks, Buffer, RawCall, Reduction};
use tutti_abi::{Source, Target};
use tutti_datatype::Datatype;

#[derive(Default)]
pub(super) struct Extras(Option<Box<Kept>>);

// With its lists and scratch, so that a call that needs only those allocates nothing either.
thread_local!(static SPARE: Cell<Option<Box<Kept>>> = const { Cell::new(None) });

#[derive(Default)]
struct Kept {
    datatypes: Vec<Arc<Datatype>>,
    /// A buffer of each layout on a device.
    on_devices: Vec<Buffer>,
    reducer: Option<Reducer>,
    /// The first `lists_in_use` belong to the call.
    lists: Vec<Vec<Buffer>>,
    lists_in_use: usize,
    scratch: Scratches,
    /// Made at each start.
    before: Vec<Copying>,
    /// Made at each end.
    after: Vec<Copying>,
    /// Reported at each end.
    failure: Option<Error>,
}

struct Copying {
    from: Buffer,
    to: Buffer,
}

/// Block `index`, which `blocks` has.
#[inline(always)]
pub(super) fn block(blocks: &Blocks, index: usize) -> Buffer {
    assert!(index < blocks.count);
    // SAFETY: the list of any blocks in this module is kept by the extras that made it.
    unsafe { blocks.get(index) }
}

impl Extras {
    #[inline(always)]
    pub fn has_no_work(&self) -> bool {
        self.0.as_ref().is_none_or(|it| {
            it.before.len() + it.after.len() + it.on_devices.len() == 0 && it.failure.is_none()
        })
    }

    #[inline(never)]
    fn kept(&mut self) -> &mut Kept {
        self.0.get_or_insert_with(|| SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default())
    }

    #[inline(always)]
    fn hold(&mut self, data: Data) -> Buffer {
        let Data { buffer, datatype, .. } = data;
        if let Some(datatype) = datatype {
            out_of_line(move || {
                let Kept { datatypes, on_devices, .. } = self.kept();
                if !datatypes.last().is_some_and(|last| Arc::ptr_eq(last, &datatype)) {
                    datatypes.push(datatype);
                    on_devices.extend(device::staged(&buffer).map(|_| buffer));
                }
            });
        }
        buffer
    }

    #[inline(always)]
    pub fn one(&mut self, mpi: &Engine, region: Region) -> Result<Buffer> {
        Ok(self.hold(region.check(mpi)?))
    }

    /// `count` blocks like `region`, one after another.
    #[inline(always)]
    pub fn each(&mut self, mpi: &Engine, region: Region, count: usize) -> Result<Blocks> {
        let data = region.check(mpi)?;
        if let Some(place) = device::staged(&data.buffer).map(|staged| staged.place()) {
            let len = data.buffer.len;
            let list = out_of_line(move || {
                let all = self.hold(region.repeated_at(mpi, &place, count)?);
                Result::Ok(self.list((0..count).map(|index| all.part(index * len, len)).collect()))
            });
            return list.map(Blocks::listed);
        }
        let stride = data.stride;
        Ok(Blocks::strided(self.hold(data), stride, count))
    }

    #[inline(never)]
    pub fn listed(&mut self, mpi: &Engine, regions: Regions, count: usize) -> Result<&[Buffer]> {
        let Kept { lists, lists_in_use, .. } = self.kept();
        if lists.get_mut(*lists_in_use).is_some_and(|spare| regions.list_plain(mpi, count, spare)) {
            // With the list's own length, a wide load of its fields would wait for the stores to them.
            return Ok(&self.use_next_list()[..count]);
        }
        let mut list = lists.get_mut(*lists_in_use).map(std::mem::take).unwrap_or_default();
        out_of_line(move || {
            list.clear();
            list.reserve(count);
            regions.check(
                mpi,
                count,
                #[inline(always)]
                |data| list.push(self.hold(data)),
            )?;
            Ok(self.list(list))
        })
    }

    /// The result stays in place for as long as the extras live.
    pub fn list(&mut self, list: Vec<Buffer>) -> &[Buffer] {
        let kept = self.kept();
        match kept.lists.get_mut(kept.lists_in_use) {
            Some(spare) => *spare = list,
            None => kept.lists.push(list),
        }
        self.use_next_list()
    }

    #[inline(always)]
    fn use_next_list(&mut self) -> &[Buffer] {
        let kept = self.0.as_mut().expect("the list has been made");
        kept.lists_in_use += 1;
        &kept.lists[kept.lists_in_use - 1]
    }

    #[inline(always)]
    pub fn reduction(
        &mut self,
        mpi: &Engine,
        op: Handle<crate::op::Op>,
        datatype: Handle<crate::datatype::Type>,
    ) -> Result<*const Reduction> {
        if mpi.checks.are_on() {
            mpi.checks.op.set(op);
        }
        if let Some(reduction) = Reducer::plain(op, datatype) {
            return Ok(reduction);
        }
        out_of_line(move || match Reducer::new(mpi, op, datatype)? {
            Reducer::BuiltIn(reduction) => Ok(reduction as _),
            user => Ok(self.kept().reducer.insert(user).raw()),
        })
    }

    pub fn scratch(&mut self, len: usize) -> Result<Buffer> {
        self.kept().scratch.take(len)
    }

    /// For a request, since a program may hold any number.
    #[inline(always)]
    pub fn free_spare_scratch(&mut self) {
        if let Some(kept) = &mut self.0 {
            kept.scratch.free_spares();
        }
    }

    /// A packed copy of `from`, as it is at the start.
    pub fn copy_of(&mut self, from: Buffer) -> Result<Buffer> {
        let to = self.scratch(from.len)?;
        self.kept().before.push(Copying { from, to });
        Ok(to)
    }

    /// [`Self::copy_of`] for each block.
    #[inline(always)]
    pub fn copies_of(&mut self, blocks: Blocks) -> Result<Blocks> {
        out_of_line(move || self.list_copies_of(&blocks)).map(Blocks::listed)
    }

    fn list_copies_of(&mut self, blocks: &Blocks) -> Result<&[Buffer]> {
        let originals = (0..blocks.count).map(|index| block(blocks, index));
        let all = self.scratch(originals.clone().map(|original| original.len).sum())?;
        let (before, mut offset) = (&mut self.kept().before, 0);
        let copies = originals.map(|from| {
            let to = all.part(offset, from.len);
            offset += from.len;
            before.push(Copying { from, to });
            to
        });
        let list = copies.collect();
        Ok(self.list(list))
    }

    /// `from` is copied to `to` at the end.
    pub fn deliver(&mut self, from: Buffer, to: Buffer) {
        self.kept().after.push(Copying { from, to });
    }

    /// An operand in packed form, in the host's memory.
    #[inline(always)]
    pub fn packed_input(&mut self, input: Buffer) -> Result<Buffer> {
        let base = match input.layout.is_null() {
            true => input.base,
            false => out_of_line(move || self.copy_of(input).map(|packed| packed.base))?,
        };
        Ok(Buffer::contiguous(base, input.len))
    }

    /// The same for a result.
    #[inline(always)]
    pub fn packed_output(&mut self, output: Buffer) -> Result<Buffer> {
        let base = match output.layout.is_null() {
            true => output.base,
            false => out_of_line(move || {
                let packed = self.scratch(output.len)?;
                self.deliver(packed, output);
                Result::Ok(packed.base)
            })?,
        };
        Ok(Buffer::contiguous(base, output.len))
    }

    /// `call`, a reduction, with the program's own operands, if each lies side by side on a device.
    pub fn unstaged(&self, call: &RawCall) -> Option<RawCall> {
        let Kept { before, after, .. } = self.0.as_deref()?;
        let whole = |buffer: Buffer| {
            // SAFETY: it is a checked region of the call.
            unsafe { Source::from_raw(buffer) }.device_address(false).map(|_| Blocks::one(buffer))
        };
        let (send, receive) = match (&before[..], &after[..], call.receive.count) {
            ([input], [output], _) => (whole(input.from)?, whole(output.to)?),
            ([input], [], 0) => (whole(input.from)?, call.receive),
            _ => return None,
        };
        Some(RawCall { send, receive, ..*call })
    }

    fn on_devices(&self) -> impl Iterator<Item = &Buffer> {
        self.0.iter().flat_map(|kept| &kept.on_devices)
    }

    pub fn settle(&self) -> Result<()> {
        self.on_devices().map(device::settle).fold(Ok(()), Result::and)
    }

    /// After a failure, this rank must not take part.
    pub fn begin(&self) -> Result<()> {
        self.0.iter().flat_map(|kept| &kept.before).for_each(Copying::make);
        self.settle()?;
        self.on_devices().filter_map(device::staged).for_each(|staged| staged.read_for_peers());
        Ok(())
    }

    /// For a fault that this rank alone can see. It still takes part, or the others' messages
    /// would be left for the next collective.
    pub fn fail_at_end(&mut self, error: Error) {
        self.kept().failure = Some(error);
    }

    pub fn end(&self) -> Result<()> {
        self.0.iter().flat_map(|kept| &kept.after).for_each(Copying::make);
        self.settle()?;
        self.0.as_ref().and_then(|kept| kept.failure.clone()).map_or(Ok(()), Err)
    }
}

impl Drop for Extras {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        fn recycle(mut kept: Box<Kept>) {
            let Kept {
                datatypes,
                on_devices,
                reducer,
                lists: _,
                lists_in_use,
                scratch,
                before,
                after,
                failure,
            } = &mut *kept;
            (*reducer, *lists_in_use, *failure) = (None, 0, None);
            datatypes.clear();
            on_devices.clear();
            scratch.release();
            before.clear();
            after.clear();
            // A thread that is ending has no use for it.
            let _ = SPARE.try_with(|spare| spare.set(Some(kept)));
        }
        if let Some(kept) = self.0.take() {
            recycle(kept)
        }
    }
}

impl Copying {
    fn make(&self) {
        // SAFETY: each side is scratch that is kept with this, or a checked region of the call.
        unsafe { Target::from_raw(self.to).copy_from(Source::from_raw(self.from)) }
    }
}
