//! Safe views of message data, which may be scattered and may alias one another.

use crate::raw::{Buffer, MemoryKind, Run, Strides};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tutti_copy::{copy_bytes, move_bytes, stream_bytes};

/// Bytes to read. Like `&[Cell<u8>]`, it lends no reference to them.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a>(Buffer, PhantomData<&'a [u8]>);

/// Bytes to write. It derefs to the [`Source`] of the same bytes.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a>(Source<'a>);

impl<'a> Source<'a> {
    /// # Safety
    /// The buffer, and its layout if any, can be read throughout `'a`.
    #[inline(always)]
    pub unsafe fn from_raw(buffer: Buffer) -> Self {
        Self(buffer, PhantomData)
    }

    /// The description underneath.
    #[inline(always)]
    pub fn raw(&self) -> &Buffer {
        &self.0
    }

    /// Packed bytes.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len
    }

    /// Whether there are no bytes.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The first byte's address, if the bytes are contiguous and the CPU can reach them.
    #[inline(always)]
    pub fn address(&self) -> Option<*mut u8> {
        self.0.layout.is_null().then_some(self.0.base)
    }

    /// Packed bytes `offset..offset + len`.
    ///
    /// # Panics
    /// If they reach beyond the end.
    #[inline(always)]
    pub fn slice(&self, offset: usize, len: usize) -> Source<'a> {
        assert!(offset <= self.len() && len <= self.len() - offset, "slice beyond the buffer");
        Self(self.0.part(offset, len), PhantomData)
    }

    /// What kind of memory the bytes are in. Every copy works for every kind.
    #[inline(always)]
    pub fn memory_kind(&self) -> MemoryKind {
        self.0.memory_kind()
    }

    /// Where the bytes are, in packing order. `None` if their layout can only pack them, as a device's.
    pub fn runs(&self) -> Option<impl Iterator<Item = Run> + use<'a>> {
        const BATCH: usize = 32;
        // SAFETY: a layout is valid throughout `'a`, and so is its geometry.
        let list = match unsafe { self.0.layout.as_ref() } {
            // SAFETY: as above.
            Some(layout) => Some(unsafe { layout.geometry().as_ref() }?.runs),
            None => None,
        };
        let mut rest = *self;
        let next_batch = move || {
            let (Buffer { base, len, layout, offset, .. }, mut runs) =
                (rest.0, [Run::EMPTY; BATCH]);
            runs[0] = Run { address: base, len };
            let count = match list {
                _ if len == 0 => return None,
                // SAFETY: the layout is valid throughout `'a`, and there is room for a batch.
                Some(list) => unsafe { list(layout, base, offset, len, runs.as_mut_ptr(), BATCH) },
                None => 1,
            };
            let listed: usize = runs[..count].iter().map(|run| run.len).sum();
            rest = rest.slice(listed, len - listed);
            Some(runs.into_iter().take(count))
        };
        Some(std::iter::from_fn(next_batch).flatten())
    }

    /// The pattern of the elements, if they have a regular one. These bytes are `len()` of their
    /// packed bytes, from [`Buffer::offset`] on.
    pub fn strides(&self) -> Option<Strides> {
        let Buffer { base, len, layout, .. } = self.0;
        let mut strides = Strides::contiguous(Run { address: base, len });
        // SAFETY: a layout is valid throughout `'a`, and so is its geometry.
        unsafe {
            let Some(entries) = layout.as_ref() else { return Some(strides) };
            (entries.geometry().as_ref()?.strides)(layout, base, &mut strides).then_some(strides)
        }
    }

    /// Packs all the bytes at `to`.
    ///
    /// # Safety
    /// `to` has room for them, and does not overlap them.
    #[inline(always)]
    pub unsafe fn pack_to(&self, to: *mut u8) {
        let Buffer { base, len, layout, offset, .. } = self.0;
        // SAFETY: `self` is readable by construction, and `to` writable by the caller's promise.
        unsafe {
            match layout.as_ref() {
                None => copy_bytes(base, to, len),
                Some(entries) => (entries.pack)(layout, base, offset, to, len),
            }
        }
    }

    /// [`Self::pack_to`], for room that another core has last read.
    ///
    /// # Safety
    /// As for [`Self::pack_to`].
    #[inline]
    pub unsafe fn overwrite(&self, to: *mut u8) {
        // SAFETY: as in `pack_to`.
        unsafe {
            match self.address() {
                Some(from) => tutti_copy::overwrite_bytes(from, to, self.len()),
                None => self.pack_to(to),
            }
        }
    }

    /// [`Self::pack_to`], past the caches: see [`crate::Distance`].
    ///
    /// # Safety
    /// As for [`Self::pack_to`].
    #[inline]
    pub unsafe fn stream_to(&self, to: *mut u8) {
        // SAFETY: as in `pack_to`.
        unsafe {
            match self.address() {
                Some(from) => stream_bytes(from, to, self.len()),
                None => {
                    self.in_pieces(|offset, piece, len| stream_bytes(piece, to.add(offset), len))
                }
            }
        }
    }

    /// Packs the bytes a piece at a time, and shows each piece's offset, address and length.
    fn in_pieces(&self, mut show: impl FnMut(usize, *const u8, usize)) {
        const PIECE: usize = 8192;
        let mut bounce = MaybeUninit::<[u8; PIECE]>::uninit();
        for offset in (0..self.len()).step_by(PIECE) {
            let len = PIECE.min(self.len() - offset);
            // SAFETY: `len` bytes fit the bounce buffer.
            unsafe { self.slice(offset, len).pack_to(bounce.as_mut_ptr().cast()) };
            show(offset, bounce.as_ptr().cast(), len);
        }
    }

    /// Packs all the bytes onto the end of `bytes`.
    #[inline]
    pub fn append_to(&self, bytes: &mut Vec<u8>) {
        bytes.reserve(self.len());
        // SAFETY: the room was just reserved, and packing fills it.
        unsafe {
            self.pack_to(bytes.as_mut_ptr().add(bytes.len()));
            bytes.set_len(bytes.len() + self.len());
        }
    }

    /// The bytes, packed.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }

    /// Whether both describe the very same bytes, as the two sides of an in-place call do.
    #[inline]
    pub fn is_same_as(&self, other: &Source<'_>) -> bool {
        let (a, b) = (&self.0, &other.0);
        (a.base, a.layout, a.offset) == (b.base, b.layout, b.offset)
    }
}

impl<'a> Target<'a> {
    /// # Safety
    /// The buffer can be read and written throughout `'a`, and no Rust reference points into it.
    #[inline(always)]
    pub unsafe fn from_raw(buffer: Buffer) -> Self {
        Self(Source(buffer, PhantomData))
    }

    /// The same bytes, to read.
    #[inline(always)]
    pub fn source(&self) -> Source<'a> {
        self.0
    }

    /// As [`Source::slice`].
    #[inline(always)]
    pub fn slice(&self, offset: usize, len: usize) -> Target<'a> {
        Self(self.0.slice(offset, len))
    }

    /// Fills all the bytes from `from`.
    ///
    /// # Safety
    /// `from` holds that many, and does not overlap them.
    #[inline(always)]
    pub unsafe fn unpack_from(&self, from: *const u8) {
        let Buffer { base, len, layout, offset, .. } = *self.raw();
        // SAFETY: `self` is writable by construction, and `from` readable by the caller's promise.
        unsafe {
            match layout.as_ref() {
                None => copy_bytes(from, base, len),
                Some(entries) => (entries.unpack)(layout, base, offset, from, len),
            }
        }
    }

    /// Copies `bytes` to the start.
    ///
    /// # Panics
    /// If they do not fit.
    #[inline(always)]
    pub fn write(&self, bytes: &[u8]) {
        // SAFETY: the lengths are equal, and no reference points into a target.
        unsafe { self.slice(0, bytes.len()).unpack_from(bytes.as_ptr()) }
    }

    /// Copies `from` to the start. Copying bytes onto themselves does nothing.
    ///
    /// # Panics
    /// If they do not fit.
    #[inline(always)]
    pub fn copy_from(&self, from: Source<'_>) {
        let to = self.slice(0, from.len());
        match (from.address(), to.address()) {
            // SAFETY: both are valid for that length.
            (Some(source), Some(target)) => unsafe { move_bytes(source, target, from.len()) },
            // Fresh values, or those above would be stored for this call on every path.
            _ => self.slice(0, from.len()).copy_with_layout(from.slice(0, from.len())),
        }
    }

    /// Apart, so that a contiguous copy does not pay for its large frame.
    #[inline(never)]
    fn copy_with_layout(self, from: Source<'_>) {
        if from.is_empty() || self.is_same_as(&from) {
            return;
        }
        // SAFETY: both are valid for the one length. A layout with another view of its own bytes can
        // only be made by unsafe code.
        unsafe {
            match (from.address(), self.address()) {
                (Some(source), _) => self.unpack_from(source),
                (_, Some(target)) => from.pack_to(target),
                (None, None) => {
                    let done = self.copy_between_devices(from);
                    let unpack = |at, piece, len| self.slice(done + at, len).unpack_from(piece);
                    from.slice(done, from.len() - done).in_pieces(unpack)
                }
            }
        }
    }

    /// [`Self::copy_from`], past the caches if it can: see [`crate::Distance`].
    #[inline]
    pub fn stream_from(&self, from: Source<'_>) {
        match self.place_apart_from(from) {
            // SAFETY: both are valid for that length, and do not overlap.
            Some(to) => unsafe { from.stream_to(to) },
            None => self.copy_from(from),
        }
    }

    /// [`Self::copy_from`], for room that another core has last read.
    #[inline]
    pub fn overwrite_with(&self, from: Source<'_>) {
        match self.place_apart_from(from) {
            // SAFETY: both are valid for that length, and do not overlap.
            Some(to) => unsafe { from.overwrite(to) },
            None => self.copy_from(from),
        }
    }

    /// Where `from` would go, if both are contiguous and they do not overlap.
    #[inline(always)]
    fn place_apart_from(&self, from: Source<'_>) -> Option<*mut u8> {
        let (to, start) = self.slice(0, from.len()).address().zip(from.address())?;
        (to.addr().abs_diff(start.addr()) >= from.len()).then_some(to)
    }
}

impl<'a> std::ops::Deref for Target<'a> {
    type Target = Source<'a>;

    #[inline(always)]
    fn deref(&self) -> &Source<'a> {
        &self.0
    }
}

impl<'a> From<&'a [u8]> for Source<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self(Buffer::contiguous(bytes.as_ptr().cast_mut(), bytes.len()), PhantomData)
    }
}

impl<'a> From<&'a mut [u8]> for Target<'a> {
    #[inline(always)]
    fn from(bytes: &'a mut [u8]) -> Self {
        Self(Source(Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()), PhantomData))
    }
}

impl<'a> From<Target<'a>> for Source<'a> {
    #[inline(always)]
    fn from(target: Target<'a>) -> Self {
        target.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_any_length_touches_exactly_its_bytes() {
        let bytes: Vec<u8> = (1..=255).cycle().take(5000).collect();
        let lens = (0..200).chain(1000..1200).chain([5000]);
        for (len, start) in lens.flat_map(|len| [1, 7, 32, 64].map(|start| (len, start))) {
            for streams in [false, true] {
                let mut room = vec![0; 5200];
                let (to, from) = (Target::from(&mut room[start..]), bytes[..len].into());
                if streams {
                    to.stream_from(from)
                } else {
                    to.copy_from(from)
                }
                assert_eq!(room.drain(start..start + len).as_slice(), &bytes[..len]);
                assert!(room.iter().all(|&byte| byte == 0));
            }
        }
    }

    #[test]
    fn a_slice_keeps_its_kind_of_memory_and_its_device() {
        let mut bytes = [0; 8];
        let buffer = Target::from(&mut bytes[..]).raw().in_memory(MemoryKind::ROCM_MANAGED, 3);
        // SAFETY: it is `bytes`.
        let slice = unsafe { Target::from_raw(buffer) }.slice(1, 6).source().slice(2, 2);
        assert_eq!((slice.memory_kind(), slice.raw().device()), (MemoryKind::ROCM_MANAGED, 3));
        assert!(slice.runs().unwrap().eq([Run { address: buffer.base.wrapping_add(3), len: 2 }]));
    }

    #[test]
    #[should_panic(expected = "needs a layout")]
    fn device_memory_never_looks_like_memory_that_the_cpu_can_reach() {
        Buffer::EMPTY.in_memory(MemoryKind::CUDA_DEVICE, 0);
    }

    #[test]
    #[should_panic(expected = "beyond the buffer")]
    fn a_write_that_does_not_fit_is_refused() {
        Target::from(&mut [0; 3][..]).write(&[1; 4]);
    }
}
