//! Making windows, attaching memory to them, and freeing them.

use super::command::{Command, Verb};
use super::query::{Facts, adopt_hints};
use super::shared::{Locks, Segment};
use super::{Epoch, Grip, Target, Window, server};
use crate::constants::*;
use crate::info::Hints;
use crate::{Comm, Engine, Error, Handle, Result, fail};
use std::ptr::{NonNull, null_mut};
use std::rc::Rc;

/// Of the memory that MPI allocates, unless it must follow another rank's.
const ALIGNMENT: usize = 4096;

type Allocated = Result<(*mut u8, Handle<Window>)>;

pub fn create(
    mpi: &Engine,
    base: *mut u8,
    size: i64,
    unit: i64,
    hints: Hints,
    comm: &Comm,
) -> Result<Handle<Window>> {
    open(mpi, WIN_FLAVOR_CREATE, base, [size, unit], hints, comm).map(|(_, handle)| handle)
}

pub fn create_dynamic(mpi: &Engine, hints: Hints, comm: &Comm) -> Result<Handle<Window>> {
    open(mpi, WIN_FLAVOR_DYNAMIC, null_mut(), [0, 1], hints, comm).map(|(_, handle)| handle)
}

pub fn allocate(mpi: &Engine, size: i64, unit: i64, hints: Hints, comm: &Comm) -> Allocated {
    open(mpi, WIN_FLAVOR_ALLOCATE, null_mut(), [size, unit], hints, comm)
}

pub fn allocate_shared(mpi: &Engine, size: i64, unit: i64, hints: Hints, comm: &Comm) -> Allocated {
    open(mpi, WIN_FLAVOR_SHARED, null_mut(), [size, unit], hints, comm)
}

/// Gives all ranks each one's two numbers. If any has an error instead, all fail, and none is left
/// waiting for it.
fn agree(comm: &Comm, mine: Result<[i64; 2]>) -> Result<Vec<[i64; 2]>> {
    let ([a, b], code) =
        mine.as_ref().map_or_else(|error| ([0; 2], error.code()), |&it| (it, SUCCESS));
    let records = comm.share_now([code, a as i32, (a >> 32) as i32, b as i32, (b >> 32) as i32])?;
    mine?;
    let join = |low: i32, high: i32| i64::from(high) << 32 | i64::from(low as u32);
    let numbers = |(rank, [code, a, a_high, b, b_high]): (usize, [i32; 5])| match code {
        SUCCESS => Ok([join(a, a_high), join(b, b_high)]),
        _ => Err(Error::new(code, || format!("rank {rank} could not make its part of the window"))),
    };
    records.local.into_iter().enumerate().map(numbers).collect()
}

fn open(
    mpi: &Engine,
    flavor: i32,
    mut base: *mut u8,
    [size, unit]: [i64; 2],
    hints: Hints,
    parent: &Comm,
) -> Allocated {
    parent.require_intra()?;
    let comm = parent.private_duplicate(mpi)?;
    let neighbours: Vec<_> = comm.ranks_of_this_host().collect();
    let is_one_host = neighbours.len() == comm.size();
    let shapes = agree(
        &comm,
        match flavor {
            _ if size < 0 => Err(fail!(ERR_SIZE, "size is {size}; it cannot be negative")),
            _ if unit <= 0 => Err(fail!(ERR_DISP, "disp_unit is {unit}; it must be positive")),
            WIN_FLAVOR_CREATE if size > 0 && base.is_null() => {
                Err(fail!(ERR_BASE, "base is a null pointer, but size is {size}"))
            }
            WIN_FLAVOR_SHARED if !is_one_host => Err(fail!(
                ERR_RMA_SHARED,
                "the ranks of comm are on several hosts; split it with MPI_Comm_split_type first"
            )),
            _ => Ok([size, unit]),
        },
    )?;
    let target = |&[size, unit]: &[i64; 2]| {
        let size = if flavor == WIN_FLAVOR_DYNAMIC { i64::MAX } else { size };
        let (shared, grip, link) = (None, Grip::None.into(), Default::default());
        Target { mapped: null_mut(), shared, is_counted: false.into(), size, unit, grip, link }
    };
    let (mut targets, mut segment): (Vec<_>, _) = (shapes.iter().map(target).collect(), None);
    if matches!(flavor, WIN_FLAVOR_ALLOCATE | WIN_FLAVOR_SHARED) {
        let alignment = if flavor == WIN_FLAVOR_SHARED { 1 } else { ALIGNMENT };
        segment = Some(map_segment(&comm, &mut targets, &neighbours, alignment)?);
        base = targets[comm.rank as usize].mapped;
    }
    targets[comm.rank as usize].mapped = base;
    let needs_server = segment.is_none() || !is_one_host;
    let handle = mpi.windows.reserve();
    let (is_fenced, exposure, attached, fault, is_served, quiet_calls) = Default::default();
    let window = Rc::new(Window {
        comm,
        targets,
        segment,
        is_fenced,
        epoch: Epoch::None.into(),
        exposure,
        attached,
        fault,
        is_served,
        quiet_calls,
        facts: Facts::new(flavor, base, size, unit),
        hints: Default::default(),
        name: Default::default(),
        handle,
        attributes: Default::default(),
        errhandler: Default::default(),
    });
    adopt_hints(&window, hints);
    if needs_server {
        server::start(window.clone());
    }
    mpi.windows.replace(handle, Some(window));
    Ok((base, handle))
}

/// Maps one segment on the ranks of each host, and tells `neighbours`, which are those of this one,
/// where their parts are.
fn map_segment(
    comm: &Comm,
    targets: &mut [Target],
    neighbours: &[usize],
    alignment: usize,
) -> Result<Segment> {
    let first = (neighbours.len() * size_of::<Locks>()).next_multiple_of(ALIGNMENT);
    let room = |target: &Target| (target.size as usize).next_multiple_of(alignment);
    let len =
        neighbours.iter().map(|&rank| room(&targets[rank])).fold(first, usize::saturating_add);
    let (is_own, no_memory) =
        (comm.rank as usize == neighbours[0], |why: String| fail!(ERR_NO_MEM, "{why}"));
    let created = is_own.then(|| comm.runtime.create_segment(len).map_err(no_memory));
    let key = created.clone().map_or(Ok(0), |created| created.map(|mapping| mapping.key as i64));
    let mapping = agree(comm, key.map(|key| [key, 0])).map(|keys| {
        let key = keys[neighbours[0]][0] as u64;
        let attach = || comm.runtime.attach_segment(key, len).map_err(no_memory);
        created.clone().unwrap_or_else(attach)
    });
    let (mapping, agreed) = match mapping {
        Ok(mapping) => (mapping.clone(), agree(comm, mapping.map(|_| [0; 2]))),
        // Another host's failure leaves this one's segment to be freed.
        Err(error) => (created.unwrap_or(Err(error.clone())), Err(error)),
    };
    let mapping = mapping?;
    if let Err(error) = agreed {
        // SAFETY: nothing has used it.
        unsafe { comm.runtime.detach_segment(mapping, is_own) };
        return Err(error);
    }
    let mut next = mapping.base.wrapping_add(first);
    // A rank that is alone on its host leaves updates to its server, which can then lend them out.
    let is_shared = neighbours.len() > 1 || targets.len() == 1;
    for (seat, &rank) in neighbours.iter().enumerate() {
        let (target, locks) = (&mut targets[rank], mapping.base.cast::<Locks>().wrapping_add(seat));
        target.shared = NonNull::new(locks).filter(|_| is_shared);
        (target.mapped, next) = (next, next.wrapping_add(room(target)));
    }
    Ok(Segment { mapping, is_own })
}

pub fn free(mpi: &Engine, handle: &mut Handle<Window>) -> Result<()> {
    let window = mpi.object(*handle, "win")?;
    window.require_no_access_epoch()?;
    window.require_no_exposure()?;
    // A callback that fails on some ranks must not leave the others waiting.
    let deleted = window.attributes.delete_all(mpi, handle.number());
    window.complete(window.ranks());
    window.detach_from_all();
    window.barrier(mpi)?;
    let Comm { runtime, rank, .. } = *window.comm;
    if window.is_served.get() {
        window.command(rank, Command::bare(Verb::Stop));
        window.complete_locally(std::iter::once(rank));
        runtime.wait_until(|| !window.is_served.get() && !window.has_leases());
    }
    if let Some(Segment { mapping, is_own }) = window.segment {
        // The program may have been reading the segment until the barrier, but not since.
        // SAFETY: the window ends here.
        unsafe { runtime.detach_segment(mapping, is_own) };
    }
    mpi.windows.remove(handle);
    deleted.and(window.outcome())
}

pub fn attach(_: &Engine, window: &Window, base: *mut u8, size: i64) -> Result<()> {
    window.require_dynamic()?;
    let len = usize::try_from(size)
        .map_err(|_| fail!(ERR_SIZE, "size is {size}; it cannot be negative"))?;
    if len > 0 && base.is_null() {
        return Err(fail!(ERR_BASE, "base is a null pointer, but size is {size}"));
    }
    window.attached.borrow_mut().add(base.expose_provenance(), len)
}

pub fn detach(_: &Engine, window: &Window, base: *mut u8) -> Result<()> {
    window.require_dynamic()?;
    if !window.attached.borrow_mut().remove(base.addr()) && !base.is_null() {
        return Err(fail!(ERR_BASE, "base is {base:p}, which was not given to MPI_Win_attach"));
    }
    Ok(())
}

impl Window {
    pub(super) fn is_dynamic(&self) -> bool {
        self.facts.flavor == WIN_FLAVOR_DYNAMIC
    }

    fn require_dynamic(&self) -> Result<()> {
        match self.is_dynamic() {
            true => Ok(()),
            false => Err(fail!(ERR_RMA_FLAVOR, "win must come from MPI_Win_create_dynamic")),
        }
    }
}
