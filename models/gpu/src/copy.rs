//! Copies. Each returns as soon as the manual lets it.

use crate::{Error, Gpu, Kind, Op, Result, undefined};

/// Within devices, CUDA's 2D copy takes only pitches that `cuMemAllocPitch` could have given.
pub const PITCH_ALIGNMENT: usize = 512;

#[derive(Clone, Copy)]
pub struct Copy {
    pub to: usize,
    pub from: usize,
    pub width: usize,
    pub rows: usize,
    /// Those of `to` and of `from`.
    pub pitches: [usize; 2],
}

impl Copy {
    pub fn run(to: usize, from: usize, len: usize) -> Self {
        Self { to, from, width: len, rows: 1, pitches: [len; 2] }
    }

    fn span(&self, side: usize) -> usize {
        (self.rows - 1) * self.pitches[side] + self.width
    }
}

impl Gpu {
    /// One that is not `is_async` is on the default stream.
    pub fn copy(&mut self, stream: usize, copy: Copy, is_async: bool) -> Result<()> {
        self.key_of(stream)?;
        if copy.width * copy.rows == 0 {
            return Ok(());
        }
        let (_, to) = self.memory.resolve(copy.to, copy.span(0))?;
        let (source, from) = self.memory.resolve(copy.from, copy.span(1))?;
        let [is_to_device, is_from_device] =
            [to, from].map(|kind| kind.is_some_and(Kind::is_on_device));
        let unit = if is_to_device && is_from_device && !self.takes_any_pitch {
            PITCH_ALIGNMENT
        } else {
            1
        };
        let is_bad = |&pitch: &usize| {
            pitch < copy.width || pitch > i32::MAX as usize || !pitch.is_multiple_of(unit)
        };
        if copy.rows > 1 && copy.pitches.iter().any(is_bad) {
            return Err(Error::InvalidValue);
        }
        let returns_early =
            to.is_some() && (is_async || is_to_device && (is_from_device || from.is_none()));
        if !returns_early {
            self.drain(stream)?;
            self.make_copy(copy, None);
            return Ok(());
        }
        // SAFETY: the program's word for its pageable memory.
        let staged = from
            .is_none()
            .then(|| unsafe { std::slice::from_raw_parts(source, copy.span(1)) }.to_vec());
        self.queue(stream, Op::Copy(copy, staged))
    }

    /// For work that runs: where the bytes are, and whether on a device.
    pub(crate) fn view(&self, address: usize, len: usize) -> (*mut u8, bool) {
        let (view, kind) = self
            .memory
            .resolve(address, len)
            .unwrap_or_else(|_| undefined("work uses memory that is freed"));
        (view, kind.is_some_and(Kind::is_on_device))
    }

    pub(crate) fn make_copy(&mut self, copy: Copy, staged: Option<&[u8]>) {
        let (to, is_to_device) = self.view(copy.to, copy.span(0));
        let (from, is_from_device) = staged.map_or_else(
            || self.view(copy.from, copy.span(1)),
            |it| (it.as_ptr().cast_mut(), false),
        );
        self.control.host_bytes +=
            if is_to_device && is_from_device { 0 } else { copy.width * copy.rows };
        for row in 0..copy.rows {
            // SAFETY: both sides were just resolved.
            unsafe {
                to.add(row * copy.pitches[0]).copy_from(from.add(row * copy.pitches[1]), copy.width)
            }
        }
    }
}
