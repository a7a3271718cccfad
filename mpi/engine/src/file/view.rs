//! Views: which bytes of the file a rank sees, as one stream.

use super::File;
use super::representation::Representation;
use crate::constants::{DISPLACEMENT_CURRENT, MAX_DATAREP_STRING, MODE_RDONLY, MODE_SEQUENTIAL};
use crate::datatype::Type;
use crate::info::Hints;
use crate::{Engine, Handle, Result, Text, fail};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use tutti_datatype::{Basic, Course, Datatype, Row};

pub(super) struct View {
    displacement: i64,
    /// The etype and the filetype, as the program gave them.
    given: [Arc<Datatype>; 2],
    pub representation: Representation,
    /// An etype's bytes in the file.
    pub unit: usize,
    /// The filetype as it lies in the file.
    tile: Arc<Datatype>,
    tile_course: Course,
    tile_runs: usize,
}

/// Bytes that lie side by side in the file.
#[derive(Clone, Copy, Default)]
pub(super) struct Run {
    pub offset: i64,
    pub len: usize,
}

impl Run {
    pub fn end(self) -> i64 {
        self.offset + self.len as i64
    }

    /// Its place in a copy of the file from `origin` on.
    pub fn within(self, origin: i64) -> Range<usize> {
        (self.offset - origin) as usize..(self.end() - origin) as usize
    }
}

impl View {
    /// The view of a file that was just opened.
    pub fn of_bytes() -> Self {
        let tile = Datatype::predefined(Basic::Byte);
        let given = [tile.clone(), tile.clone()];
        Self {
            displacement: 0,
            given,
            representation: Representation::NATIVE,
            unit: 1,
            tile,
            tile_course: Course::Ascending,
            tile_runs: 1,
        }
    }

    fn new(
        file: &File,
        displacement: i64,
        given: [Arc<Datatype>; 2],
        how: Representation,
    ) -> Result<Self> {
        if displacement < 0 {
            return Err(fail!(ERR_ARG, "disp is {displacement}; it cannot be negative"));
        }
        let (etype, tile) = (how.in_file(&given[0])?, how.in_file(&given[1])?);
        let (unit, size) = (etype.size(), tile.size());
        if unit == 0 || !size.is_multiple_of(unit) {
            return Err(fail!(
                ERR_TYPE,
                "filetype has {size} bytes and etype {unit}; it must be made of whole etypes"
            ));
        }
        let worst =
            if file.mode & MODE_RDONLY != 0 { Course::Overlapping } else { Course::Ascending };
        for (name, datatype) in [("etype", &etype), ("filetype", &tile)] {
            if datatype.true_lb() < 0 || datatype.extent() < 0 || datatype.course() > worst {
                return Err(fail!(
                    ERR_IO,
                    "the displacements of {name} must rise from zero or more, and may overlap \
                     only in a file that is open with MPI_MODE_RDONLY"
                ));
            }
        }
        Ok(Self {
            displacement,
            given,
            representation: how,
            unit,
            tile_course: tile.course(),
            tile_runs: tile.run_count(),
            tile,
        })
    }

    /// Whether the bytes of `stream` come later in the file the later they are in the stream.
    pub fn ascends(&self, stream: &Range<u64>) -> bool {
        let tile = &self.tile;
        let is_one_tile =
            || stream.start / tile.size() as u64 == (stream.end - 1) / tile.size() as u64;
        stream.is_empty()
            || self.tile_course == Course::Ascending
                && (tile.extent() >= tile.true_extent() || is_one_tile())
    }

    /// The part of the stream that `len` bytes take from etype `position` on.
    pub fn stream(&self, position: i64, len: usize) -> Result<Range<u64>> {
        if position < 0 {
            return Err(fail!(ERR_ARG, "offset is {position}; it cannot be negative"));
        }
        if len == 0 {
            return Ok(0..0);
        }
        if self.tile.size() == 0 {
            return Err(fail!(ERR_TYPE, "the view's filetype is empty, so no data fits the view"));
        }
        let start = i128::from(position) * self.unit as i128;
        let end = start + len as i128;
        let whole_tiles =
            (end / self.tile.size() as i128).saturating_mul(self.tile.extent().into());
        let last_tile = i128::from(self.tile.true_lb()) + i128::from(self.tile.true_extent());
        match whole_tiles.saturating_add(last_tile + i128::from(self.displacement)).max(end) {
            ..=0x7fff_ffff_ffff_ffff => Ok(start as u64..end as u64),
            _ => Err(fail!(ERR_ARG, "offset is {position}, which is beyond the largest file")),
        }
    }

    /// The runs that a part of the stream from [`Self::stream`] lies in.
    pub fn runs(&self, stream: Range<u64>) -> Runs<'_> {
        let row = if stream.is_empty() { Row::default() } else { self.tile.row_at(stream.start) };
        Runs { view: self, stream, row }
    }

    /// About how many runs `len` bytes of the stream lie in.
    pub fn run_count(&self, len: u64) -> u64 {
        match len == 0 || self.tile.is_contiguous(2) {
            true => 1,
            false => {
                (u128::from(len) * self.tile_runs as u128 / self.tile.size() as u128) as u64 + 1
            }
        }
    }

    /// The least stretch of the file that holds a part of the stream.
    pub fn span(&self, stream: &Range<u64>) -> Range<i64> {
        if stream.is_empty() {
            return 0..0;
        }
        if self.ascends(stream) {
            return self.offset_of(stream.start)..self.offset_of(stream.end - 1) + 1;
        }
        let spans = self.runs(stream.clone()).map(|run| run.offset..run.end());
        spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).expect("it is not empty")
    }

    fn offset_of(&self, byte: u64) -> i64 {
        self.displacement.wrapping_add(self.tile.row_at(byte).at)
    }

    /// Where the first byte of `stream` is that lies at `offset` or later in the file.
    pub fn first_from(&self, offset: i64, mut stream: Range<u64>) -> u64 {
        while !stream.is_empty() {
            let middle = stream.start.midpoint(stream.end);
            match self.offset_of(middle) < offset {
                true => stream.start = middle + 1,
                false => stream.end = middle,
            }
        }
        stream.start
    }

    /// The first etype that starts after the last byte of a file of `size` bytes.
    pub fn end_of_file(&self, size: i64) -> i64 {
        let tiles = (size - self.displacement).max(0) as u64 / self.tile.extent().max(1) as u64 + 1;
        let byte = self.first_from(size, 0..tiles.saturating_mul(self.tile.size() as u64));
        byte.div_ceil(self.unit as u64) as i64
    }

    pub fn byte_offset(&self, position: i64) -> Result<i64> {
        match self.tile.size() {
            0 => self.stream(position, 0).map(|_| self.displacement),
            _ => self.stream(position, 1).map(|stream| self.offset_of(stream.start)),
        }
    }
}

pub(super) struct Runs<'a> {
    view: &'a View,
    stream: Range<u64>,
    /// Where the stream's first byte lies, if it has one.
    row: Row,
}

impl Runs<'_> {
    /// Where the next run starts.
    #[inline]
    pub fn offset(&self) -> Option<i64> {
        (!self.stream.is_empty()).then(|| self.view.displacement + self.row.at)
    }

    /// Leaves out the rest.
    pub fn abandon(&mut self) {
        self.stream.start = self.stream.end;
    }

    /// As much of the next run as lies before the offset `limit`.
    #[inline]
    pub fn next_before(&mut self, limit: i64) -> Option<Run> {
        let mut run = Run { offset: self.offset().filter(|&offset| offset < limit)?, len: 0 };
        while run.end() < limit && self.offset() == Some(run.end()) {
            let most = (self.stream.end - self.stream.start).min((limit - run.end()) as u64);
            let len = self.row.len.min(most);
            run.len += len as usize;
            self.stream.start += len;
            if !self.row.advance(len) && !self.stream.is_empty() {
                self.row = self.view.tile.row_at(self.stream.start);
            }
        }
        Some(run)
    }

    /// Adds the next runs to `batch`, up to `most` in all, as far as they are whole, start an even step of
    /// at most `widest` apart, and end by `limit`. Returns whether there was any. It is far quicker than
    /// taking them one by one.
    #[inline]
    pub fn add_evenly_spaced(
        &mut self,
        batch: &mut Vec<Run>,
        most: usize,
        widest: i64,
        limit: i64,
    ) -> bool {
        let stride = self.row.spacing().filter(|&stride| stride <= widest);
        let Some((first, stride)) = self.offset().zip(stride) else { return false };
        let len = self.row.len;
        let Ok(slack) = u64::try_from(limit.saturating_sub(first).saturating_sub(len as i64))
        else {
            return false;
        };
        let fitting = (slack / stride as u64 + 1).min((self.stream.end - self.stream.start) / len);
        let count = self.row.pass_runs(fitting.min((most - batch.len()) as u64));
        self.stream.start += count * len;
        batch.extend(
            (0..count as i64).map(|it| Run { offset: first + it * stride, len: len as usize }),
        );
        count > 0
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        self.next_before(i64::MAX)
    }
}

pub fn set(
    mpi: &Engine,
    file: &Rc<File>,
    displacement: i64,
    etype: &Type,
    filetype: &Type,
    representation: &[u8],
    hints: Hints,
) -> Result<()> {
    // No rank may still be moving the shared pointer.
    file.agree(Ok(()))?;
    let displacement = match (displacement, file.mode & MODE_SEQUENTIAL != 0) {
        (DISPLACEMENT_CURRENT, true) => {
            file.shared.add(mpi, 0).and_then(|position| file.view().byte_offset(position))
        }
        (DISPLACEMENT_CURRENT, false) | (_, true) => Err(fail!(
            ERR_ARG,
            "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, the file is open with \
             MPI_MODE_SEQUENTIAL"
        )),
        (given, false) => Ok(given),
    };
    let view = displacement.and_then(|displacement| {
        let given = [
            Type::usable(mpi, etype.handle, "etype")?,
            Type::usable(mpi, filetype.handle, "filetype")?,
        ];
        View::new(file, displacement, given, Representation::named(mpi, representation)?)
    });
    let view = file.agree(view)?;
    file.require_same(view.unit as i64, "the size of etype")?;
    let mut name = [0; MAX_DATAREP_STRING as usize];
    name[..representation.len()].copy_from_slice(representation);
    let mut first = name;
    file.together(file.comm.bcast(&mut first, 0))?;
    let differs = || fail!(ERR_NOT_SAME, "datarep is not that of rank 0; all must give the same");
    file.agree((name == first).then_some(()).ok_or_else(differs))?;
    file.view.replace(Rc::new(view));
    file.position.set(0);
    file.set_shared_pointer(mpi, || Ok(0))?;
    super::manage::set_info(mpi, file, hints)
}

pub fn get(mpi: &Engine, file: &File, name: Text) -> Result<(i64, Handle<Type>, Handle<Type>)> {
    let view = file.view();
    name.write(view.representation.name())?;
    let [etype, filetype] = view.given.clone().map(|given| Type::hand_out(mpi, given));
    Ok((view.displacement, etype, filetype))
}

pub fn byte_offset(_: &Engine, file: &File, position: i64) -> Result<i64> {
    file.view().byte_offset(position)
}

pub fn type_extent(_: &Engine, file: &File, datatype: &Type) -> Result<i64> {
    Ok(file.view().representation.in_file(&datatype.inner)?.extent())
}
