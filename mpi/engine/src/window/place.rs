//! Where in a window an access goes.

use super::{Target, Window};
use crate::constants::PROC_NULL;
use crate::datatype::Type;
use crate::{Engine, Handle, Result, fail};
use std::ops::Range;
use std::sync::Arc;
use tutti_datatype::Datatype;

/// The most that either end has to buffer of one access. It is above the usual eager limits, so later
/// pieces wait at the origin.
const PIECE_BYTES: usize = 256 << 10;
const PIECE_RUNS: usize = 4096;

/// The target's side of an access, not yet checked.
#[derive(Clone, Copy)]
pub struct Remote {
    pub(super) rank: i32,
    pub(super) displacement: i64,
    pub(super) count: i64,
    pub(super) datatype: Handle<Type>,
}

/// A checked [`Remote`].
pub(super) struct Destination<'a> {
    pub rank: i32,
    pub target: &'a Target,
    pub datatype: Arc<Datatype>,
    /// Packed bytes.
    pub len: usize,
    start: i64,
    count: usize,
}

/// Bytes that lie side by side, counted from the base of a rank's window.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub at: usize,
    pub len: usize,
}

impl Remote {
    #[inline(always)]
    pub fn new(
        rank: i32,
        displacement: i64,
        count: i64,
        datatype: Handle<Type>,
        _names: &[&str; 4],
    ) -> Self {
        Self { rank, displacement, count, datatype }
    }

    /// The target and the bytes, if this is a valid access to plain data.
    #[inline(always)]
    pub(super) fn plain(self, window: &Window) -> Option<(&Target, Run)> {
        let target = window.targets.get(self.rank as usize)?;
        let len = (self.count as u64).checked_mul(self.datatype.plain_size() as u64)?;
        let start = (self.displacement as u64).checked_mul(target.unit as u64)?;
        let fits = len > 0 && start.checked_add(len)? <= target.size as u64;
        (fits && window.is_open_to(target))
            .then_some((target, Run { at: start as usize, len: len as usize }))
    }

    /// The address and length, if that data is mapped here too.
    #[inline(always)]
    pub(super) fn direct(self, window: &Window) -> Option<(*mut u8, usize)> {
        let (target, run) = self.plain(window).filter(|(target, _)| !target.mapped.is_null())?;
        Some((target.mapped.wrapping_add(run.at), run.len))
    }

    /// `None` for `MPI_PROC_NULL`.
    pub(super) fn check<'a>(
        self,
        mpi: &Engine,
        window: &'a Window,
    ) -> Result<Option<Destination<'a>>> {
        let Self { rank, displacement, count, datatype } = self;
        if count < 0 {
            return Err(fail!(ERR_COUNT, "target_count is {count}; it cannot be negative"));
        }
        let datatype = Type::usable(mpi, datatype, "target_datatype")?;
        if rank == PROC_NULL {
            return Ok(None);
        }
        let target = window.target(rank, "target_rank")?;
        if displacement < 0 && !window.is_dynamic() {
            return Err(fail!(ERR_DISP, "target_disp is {displacement}; it cannot be negative"));
        }
        if !window.is_open_to(target) {
            return Err(fail!(
                ERR_RMA_SYNC,
                "no epoch is open to rank {rank}; call MPI_Win_fence, MPI_Win_start or \
                 MPI_Win_lock first"
            ));
        }
        let len = count.checked_mul(datatype.size() as i64).ok_or_else(|| {
            fail!(ERR_COUNT, "target_count is {count}, which makes more bytes than memory can hold")
        })?;
        let start = i128::from(displacement) * i128::from(target.unit);
        let last = i128::from(count - 1) * i128::from(datatype.extent());
        let first = start + i128::from(datatype.true_lb());
        let (low, high) =
            (first + last.min(0), first + last.max(0) + i128::from(datatype.true_extent()));
        let size = target.size;
        if len > 0 && (low < 0 || high > size.into()) {
            return Err(fail!(
                ERR_RMA_RANGE,
                "the access spans bytes {low} to {high} of rank {rank}'s window, which has {size}; \
                 check target_disp, target_count and the window's disp_unit"
            ));
        }
        let (len, start, count) = (len as usize, start as i64, count as usize);
        Ok(Some(Destination { rank, target, datatype, len, start, count }))
    }
}

impl Destination<'_> {
    /// Its bytes, if they are mapped here.
    pub fn mapped(&self) -> Option<tutti_abi::Target<'_>> {
        let base = self.target.mapped.wrapping_offset(self.start as isize);
        // SAFETY: the range was checked, and `self` keeps the layout alive.
        (!self.target.mapped.is_null())
            .then(|| unsafe { tutti_abi::Target::from_raw(self.datatype.buffer(base, self.count)) })
    }

    /// Its first `len` packed bytes, if they lie side by side.
    pub fn run(&self, len: usize) -> Option<Run> {
        let at = self.start.wrapping_add(self.datatype.true_lb()) as usize;
        self.datatype.is_contiguous(self.count).then_some(Run { at, len })
    }

    /// Shows where its first `len` packed bytes lie, a few runs at a time, with which of those bytes
    /// they hold. Each piece is whole `unit`s.
    pub fn for_each_piece(
        &self,
        len: usize,
        unit: usize,
        mut show: impl FnMut(Range<usize>, &[Run]),
    ) {
        let most = PIECE_BYTES - PIECE_BYTES % unit;
        if let Some(run) = self.run(len).filter(|_| len <= most) {
            return show(0..len, &[run]);
        }
        let (mut runs, mut piece) = (Vec::<Run>::new(), 0..0);
        self.datatype.for_each_run(self.count, |at, whole| {
            let mut at = self.start.wrapping_add(at as i64) as usize;
            let mut left = whole.min(len - piece.end);
            while left > 0 {
                let taken = left.min(most - piece.len());
                match runs.last_mut() {
                    Some(last) if last.at + last.len == at => last.len += taken,
                    _ => runs.push(Run { at, len: taken }),
                }
                (at, left, piece.end) = (at + taken, left - taken, piece.end + taken);
                let has_enough_runs = runs.len() >= PIECE_RUNS && piece.len().is_multiple_of(unit);
                if has_enough_runs || piece.len() == most || piece.end == len {
                    show(piece.clone(), &runs);
                    runs.clear();
                    piece.start = piece.end;
                }
            }
        });
    }
}

/// # Safety
/// The runs can be read at `base`.
pub(super) unsafe fn gather(base: *mut u8, runs: &[Run]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(runs.iter().map(|run| run.len).sum());
    for run in runs {
        // SAFETY: the caller's promise.
        unsafe { run.within(base) }.append_to(&mut packed);
    }
    packed
}

/// # Safety
/// The runs can be written at `base`.
pub(super) unsafe fn scatter(base: *mut u8, runs: &[Run], mut packed: &[u8]) {
    for run in runs {
        // SAFETY: the caller's promise.
        unsafe { run.within(base) }.write(&packed[..run.len]);
        packed = &packed[run.len..];
    }
}

impl Run {
    /// # Safety
    /// It can be read and written at `base` throughout `'a`.
    pub unsafe fn within<'a>(self, base: *mut u8) -> tutti_abi::Target<'a> {
        // A dynamic window's base is null, and its displacements are addresses.
        let first = std::ptr::with_exposed_provenance_mut(base.expose_provenance() + self.at);
        // SAFETY: the caller's promise.
        unsafe { tutti_abi::Target::from_raw(tutti_abi::raw::Buffer::contiguous(first, self.len)) }
    }
}
