//! Grids, in row-major order.

use super::{Topology, checked_rank, create, place_among};
use crate::constants::PROC_NULL;
use crate::{Array, Comm, Engine, Handle, Result, fail};

pub(crate) struct Grid {
    axes: Vec<Axis>,
    /// This rank's, below and then above on each axis.
    pub(super) neighbors: Vec<i32>,
}

#[derive(Clone, Copy)]
struct Axis {
    len: i64,
    periodic: bool,
}

impl Axis {
    fn wrap(self, coordinate: i64) -> Option<i64> {
        (self.periodic || (0..self.len).contains(&coordinate))
            .then(|| coordinate.rem_euclid(self.len))
    }
}

impl Grid {
    fn new(axes: Vec<Axis>, rank: i32) -> Self {
        let grid = Self { axes, neighbors: Vec::new() };
        let sides = |axis| [-1, 1].map(|distance| grid.shifted(rank, axis, distance));
        Self { neighbors: (0..grid.axes.len()).flat_map(sides).collect(), ..grid }
    }

    fn of(comm: &Comm) -> Result<&Self> {
        match comm.topology()? {
            Topology::Cartesian(grid) => Ok(grid),
            _ => Err(fail!(ERR_TOPOLOGY, "comm's topology is not Cartesian")),
        }
    }

    /// Ranks between neighbours on an axis.
    fn stride(&self, axis: usize) -> i64 {
        self.axes[axis + 1..].iter().map(|axis| axis.len).product()
    }

    fn coordinate(&self, rank: i32, axis: usize) -> i64 {
        i64::from(rank) / self.stride(axis) % self.axes[axis].len
    }

    fn coordinates(&self, rank: i32) -> impl Iterator<Item = i64> {
        (0..self.axes.len()).map(move |axis| self.coordinate(rank, axis))
    }

    fn shifted(&self, rank: i32, axis: usize, distance: i64) -> i32 {
        let from = self.coordinate(rank, axis);
        let to = self.axes[axis].wrap(from + distance);
        to.map_or(PROC_NULL, |to| rank + ((to - from) * self.stride(axis)) as i32)
    }

    fn require_room(&self, maxdims: usize) -> Result<()> {
        let ndims = self.axes.len();
        match maxdims >= ndims {
            true => Ok(()),
            false => {
                Err(fail!(ERR_ARG, "maxdims is {maxdims}, but the grid has {ndims} dimensions"))
            }
        }
    }
}

/// The axes, and this rank's place among them.
fn read_axes(comm: &Comm, ndims: usize, dims: Array, periods: Array) -> Result<(Vec<Axis>, i32)> {
    let axis = |(len, periodic)| match len {
        1.. => Ok(Axis { len, periodic: periodic != 0 }),
        _ => Err(fail!(ERR_DIMS, "dims has {len}; each must be at least 1")),
    };
    let axes: Vec<_> =
        dims.iter(ndims)?.zip(periods.iter(ndims)?).map(axis).collect::<Result<_>>()?;
    let size = axes.iter().fold(1, |size: usize, axis| size.saturating_mul(axis.len as usize));
    Ok((axes, place_among(comm, size)?))
}

pub fn cart_create(
    mpi: &Engine,
    comm: &Comm,
    ndims: usize,
    dims: Array,
    periods: Array,
    _reorder: bool,
) -> Result<Handle<Comm>> {
    let (axes, place) = read_axes(comm, ndims, dims, periods)?;
    create(mpi, comm, place, Topology::Cartesian(Grid::new(axes, place.max(0))))
}

pub fn cart_map(_: &Engine, comm: &Comm, ndims: usize, dims: Array, periods: Array) -> Result<i32> {
    Ok(read_axes(comm, ndims, dims, periods)?.1)
}

pub fn cart_sub(mpi: &Engine, comm: &Comm, remain: Array) -> Result<Handle<Comm>> {
    let grid = Grid::of(comm)?;
    let (mut kept, mut color, mut rank) = (Vec::new(), 0, 0);
    let axes = grid.axes.iter().zip(grid.coordinates(comm.rank));
    for ((&axis, coordinate), remains) in axes.zip(remain.iter(grid.axes.len())?) {
        let index = if remains != 0 { &mut rank } else { &mut color };
        *index = *index * axis.len + coordinate;
        kept.extend((remains != 0).then_some(axis));
    }
    comm.split_with_topology(mpi, color as i32, Topology::Cartesian(Grid::new(kept, rank as i32)))
}

pub fn cartdim_get(_: &Engine, comm: &Comm) -> Result<usize> {
    Ok(Grid::of(comm)?.axes.len())
}

pub fn cart_get(
    _: &Engine,
    comm: &Comm,
    maxdims: usize,
    dims: Array,
    periods: Array,
    coordinates: Array,
) -> Result<()> {
    let grid = Grid::of(comm)?;
    grid.require_room(maxdims)?;
    dims.write(grid.axes.iter().map(|axis| axis.len))?;
    periods.write(grid.axes.iter().map(|axis| axis.periodic))?;
    coordinates.write(grid.coordinates(comm.rank))
}

pub fn cart_rank(_: &Engine, comm: &Comm, coordinates: Array) -> Result<i64> {
    let axes = &Grid::of(comm)?.axes;
    axes.iter().zip(coordinates.iter(axes.len())?).try_fold(0, |rank, (&axis, given)| {
        let len = axis.len;
        let outside = || fail!(ERR_ARG, "coords has {given} for an open dimension of length {len}");
        Ok(rank * len + axis.wrap(given).ok_or_else(outside)?)
    })
}

pub fn cart_coords(
    _: &Engine,
    comm: &Comm,
    rank: i32,
    maxdims: usize,
    coordinates: Array,
) -> Result<()> {
    let grid = Grid::of(comm)?;
    checked_rank(rank, comm.size(), "rank")?;
    grid.require_room(maxdims)?;
    coordinates.write(grid.coordinates(rank))
}

pub fn cart_shift(_: &Engine, comm: &Comm, direction: i32, distance: i32) -> Result<(i32, i32)> {
    let grid = Grid::of(comm)?;
    let (axis, ndims, distance) = (direction as usize, grid.axes.len(), i64::from(distance));
    if axis >= ndims {
        return Err(fail!(
            ERR_ARG,
            "direction is {direction}, but the grid has {ndims} dimensions"
        ));
    }
    Ok((grid.shifted(comm.rank, axis, -distance), grid.shifted(comm.rank, axis, distance)))
}
