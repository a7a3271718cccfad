//! Parts of arrays of several dimensions.

use crate::construct::Made;
use crate::contents::{Argument, Recipe};
use crate::datatype::{Block, Map};
use crate::error::{product, within};
use crate::{Combiner, Datatype, Error};
use std::slice::from_ref;
use std::sync::Arc;

/// Which dimension of an array varies fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

/// How a dimension is dealt out, with its argument: `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// The argument is ignored, but kept for [`Datatype::contents`].
    None(Option<i32>),
    Block(Option<i32>),
    Cyclic(Option<i32>),
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    /// Elements in the whole array.
    pub size: i64,
    pub distribution: Distribution,
    /// Processes in the grid.
    pub processes: i32,
}

/// Of `size` indices, `count` runs of `len`, `period` apart from `start`, and then one of `rest`.
struct Selection {
    size: i64,
    start: i64,
    count: i64,
    len: i64,
    period: i64,
    rest: i64,
}

impl Datatype {
    /// `MPI_Type_create_subarray`. The three slices are equally long.
    pub fn subarray(
        sizes: &[i64],
        subsizes: &[i64],
        starts: &[i64],
        order: Order,
        old: &Arc<Self>,
    ) -> Made {
        let selections = sizes.iter().zip(subsizes).zip(starts).map(|((&size, &len), &start)| {
            within("an array's size", size, 1, i64::MAX)?;
            within("a subarray's size", len, 0, size)?;
            within("a subarray's start", start, 0, size - len)?;
            Ok(Selection { size, start, count: 1, len, period: 0, rest: 0 })
        });
        let mut arguments = vec![Argument::Int(sizes.len() as i64)];
        arguments.extend([sizes, subsizes, starts].map(|each| Argument::Counts(each.into())));
        select(selections.collect::<Result<_, _>>()?, order, old, Combiner::Subarray, arguments)
    }

    /// `MPI_Type_create_darray`.
    pub fn darray(
        size: i32,
        rank: i32,
        dimensions: &[Dimension],
        order: Order,
        old: &Arc<Self>,
    ) -> Made {
        let (size, rank) = (i64::from(size), i64::from(rank));
        within("the number of processes", size, 1, i32::MAX.into())?;
        within("the rank", rank, 0, size - 1)?;
        let grid = dimensions.iter().try_fold(1, |grid, each| {
            product(grid, within("a side of the process grid", each.processes.into(), 1, size)?)
        })?;
        if grid != size {
            return Err(Error::GridMismatch { grid, size });
        }
        // The grid is in row-major order, whatever the array's.
        let mut inner = grid;
        let selections = dimensions.iter().map(|each| {
            inner /= i64::from(each.processes);
            each.share(rank / inner % i64::from(each.processes))
        });
        let all = dimensions.iter();
        let mut arguments = Vec::from([size, rank, all.len() as i64].map(Argument::Int));
        arguments.push(Argument::Counts(all.clone().map(|each| each.size).collect()));
        arguments.extend(all.clone().map(|each| Argument::Distribution(each.distribution)));
        arguments.extend(all.clone().map(|each| Argument::Darg(each.distribution)));
        arguments.extend(all.map(|each| Argument::Int(each.processes.into())));
        select(selections.collect::<Result<_, _>>()?, order, old, Combiner::Darray, arguments)
    }
}

impl Dimension {
    /// What the process at `coordinate` gets.
    fn share(&self, coordinate: i64) -> Result<Selection, Error> {
        let size = within("an array's size", self.size, 1, i64::MAX)?;
        let processes = i64::from(self.processes);
        let even = (size - 1) / processes + 1;
        let given = |len: Option<i32>, least| {
            within("a distribution argument", len.map_or(least, i64::from), least, i64::MAX)
        };
        let len = match self.distribution {
            Distribution::None(_) => size,
            Distribution::Block(len) => given(len, even)?,
            Distribution::Cyclic(len) => given(len, 1)?,
        };
        let period = product(len, processes)?;
        let start = (coordinate * len).min(size);
        let (cycles, beyond) = ((size - start) / period, (size - start) % period);
        let (count, rest) = if beyond >= len { (cycles + 1, 0) } else { (cycles, beyond) };
        Ok(Selection { size, start, count, len, period, rest })
    }
}

fn select(
    mut selections: Vec<Selection>,
    order: Order,
    old: &Arc<Datatype>,
    combiner: Combiner,
    mut arguments: Vec<Argument>,
) -> Made {
    within("the number of dimensions", selections.len() as i64, 1, i32::MAX.into())?;
    if order == Order::C {
        selections.reverse();
    }
    let whole = selections.iter().try_fold(old.clone(), |row, selection| selection.of(row))?;
    arguments.push(Argument::Order(order));
    let map = Map::Listed(vec![Block { at: 0, len: 1, of: whole }]);
    Datatype::assemble(map, None, Recipe::new(combiner, arguments, from_ref(old))).map(Arc::new)
}

impl Selection {
    /// The selected `row`s, with the extent of them all.
    fn of(&self, row: Arc<Datatype>) -> Made {
        let inner = |map, marks| Datatype::assemble(map, marks, Recipe::named()).map(Arc::new);
        let bytes = |rows| product(rows, row.extent());
        let block = Block { at: bytes(self.start)?, len: self.len, of: row.clone() };
        let runs = Map::Strided { count: self.count, stride: bytes(self.period)?, block };
        let mut blocks = vec![Block { at: 0, len: 1, of: inner(runs, None)? }];
        if self.rest > 0 {
            let at = bytes(self.size - self.rest)?;
            blocks.push(Block { at, len: self.rest, of: row.clone() });
        }
        inner(Map::Listed(blocks), Some((0, bytes(self.size)?)))
    }
}
