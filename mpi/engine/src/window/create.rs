//! Making windows, attaching memory to them, and freeing them.

use super::command::{Command, Verb};
use super::memory::{ALIGNMENT, Memory};
use super::query::{ALIGNMENT_HINT, Facts, adopt_hints};
use super::{Coverage, Epoch, Target, Window, server};
use crate::constants::*;
use crate::info::Hints;
use crate::request::block_on;
use crate::{Comm, Engine, Handle, Result, Subject, device, fail};
use bytemuck::{Pod, Zeroable};
use std::ptr::null_mut;
use std::rc::Rc;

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

/// What a rank asks for.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Shape {
    flavor: i32,
    may_leave_gaps: u32,
    size: i64,
    unit: i64,
    alignment: usize,
}

#[repr(C, packed)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Vote<R> {
    has_failed: u8,
    record: R,
}

/// Gives all ranks each one's `record`. If `mine` is an error on any, all fail, and none is left
/// waiting.
pub(super) fn agree<T, R: Pod>(comm: &Comm, mine: Result<T>, record: R) -> Result<(T, Vec<R>)> {
    block_on(comm.runtime, async {
        let all = comm.allgather(Vote { has_failed: mine.is_err().into(), record }).await?;
        let has_failed = all.iter().any(|vote| vote.has_failed != 0);
        let mine = if has_failed { comm.agree(mine).await } else { mine }?;
        Ok((mine, all.into_iter().map(|vote| vote.record).collect()))
    })
}

fn open(
    mpi: &Engine,
    flavor: i32,
    base: *mut u8,
    [size, unit]: [i64; 2],
    hints: Hints,
    parent: &Comm,
) -> Allocated {
    parent.require_intra()?;
    let comm = parent.private_duplicate(mpi)?;
    let (runtime, rank) = (comm.runtime, comm.rank as usize);
    let neighbours: Vec<_> = comm.ranks_of_this_host().collect();
    let is_one_host = neighbours.len() == comm.size();
    let allocates = matches!(flavor, WIN_FLAVOR_ALLOCATE | WIN_FLAVOR_SHARED);
    let prepare_server = || runtime.prepare_background().map_err(|why| fail!(ERR_NO_MEM, "{why}"));
    let mut needs_server = !allocates || !is_one_host;
    let checked = match flavor {
        _ if size < 0 => Err(fail!(ERR_SIZE, "size is {size}; it cannot be negative")),
        _ if unit <= 0 => Err(fail!(ERR_DISP, "disp_unit is {unit}; it must be positive")),
        WIN_FLAVOR_CREATE if size > 0 && base.is_null() => {
            Err(fail!(ERR_BASE, "base is a null pointer, but size is {size}"))
        }
        WIN_FLAVOR_SHARED if !is_one_host => Err(fail!(
            ERR_RMA_SHARED,
            "the ranks of comm are on several hosts; split it with MPI_Comm_split_type first"
        )),
        _ if needs_server => prepare_server(),
        _ => Ok(()),
    };
    let asked = hints.as_ref().and_then(|hints| hints.parsed(ALIGNMENT_HINT));
    let asked = asked.filter(|asked: &usize| allocates && asked.is_power_of_two());
    let alignment = asked.unwrap_or(0).max(ALIGNMENT);
    let noncontiguous = hints.as_ref().and_then(|it| it.parsed("alloc_shared_noncontig"));
    let may_leave_gaps = u32::from(noncontiguous == Some(true));
    comm.hints.memory.adopt(&hints);
    let may_be_on_device =
        flavor == WIN_FLAVOR_CREATE && size > 0 && !comm.hints.memory.is_host_only();
    let locate = || device::place_of(mpi, base, "base", Subject::NONE);
    let checked = checked.and_then(|()| if may_be_on_device { locate() } else { Ok(None) });
    let (place, shapes) =
        agree(&comm, checked, Shape { flavor, size, unit, alignment, may_leave_gaps })?;
    if let Some(other) = shapes.iter().position(|shape| shape.flavor != flavor) {
        return Err(fail!(
            ERR_RMA_FLAVOR,
            "rank {other} is making another kind of window; all must call the same function"
        ));
    }
    let may_leave_gaps = shapes.iter().all(|shape| shape.may_leave_gaps != 0);
    let target = |&Shape { size, unit, .. }: &Shape| {
        let size = if flavor == WIN_FLAVOR_DYNAMIC { i64::MAX } else { size };
        let (shared, coverage, link) = (None, Coverage::None.into(), Default::default());
        Target {
            mapped: null_mut(),
            shared,
            is_counted: false.into(),
            is_at_hand: false,
            size,
            unit,
            coverage,
            link,
        }
    };
    let (mut targets, mut memory): (Vec<_>, _) = (shapes.iter().map(target).collect(), None);
    targets[rank].mapped = if place.is_some() { null_mut() } else { base };
    neighbours.iter().for_each(|&it| targets[it].is_at_hand = !runtime.shares_cores());
    if allocates {
        let strictest = neighbours.iter().map(|&it| shapes[it].alignment).fold(0, usize::max);
        let layout = (strictest, flavor == WIN_FLAVOR_SHARED && !may_leave_gaps);
        memory = Some(match Memory::shared(&comm, &mut targets, &neighbours, layout) {
            // It has failed on all ranks, and only a shared window has to be in shared memory.
            Err(_) if flavor == WIN_FLAVOR_ALLOCATE => {
                needs_server = true;
                let own = prepare_server()
                    .and_then(|()| Memory::private(runtime, &mut targets[rank], alignment));
                agree(&comm, own, 0_u8)?.0
            }
            shared => shared?,
        });
    }
    let (base, handle) =
        (if allocates { targets[rank].mapped } else { base }, mpi.windows.reserve());
    let (is_fenced, standing, exposure, attached, fault, is_served, quiet_calls) =
        Default::default();
    let window = Rc::new(Window {
        comm,
        targets,
        _memory: memory,
        is_fenced,
        epoch: Epoch::None.into(),
        standing,
        exposure,
        attached,
        addressees: Default::default(),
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
    if place.is_some() {
        window.attached.borrow_mut().add(base.addr(), size as usize, place)?;
    }
    adopt_hints(&window, hints);
    window.hints.put("alloc_shared_noncontig", may_leave_gaps);
    asked.inspect(|asked| window.hints.put(ALIGNMENT_HINT, asked));
    if needs_server {
        server::start(window.clone());
    }
    mpi.windows.replace(handle, Some(window));
    Ok((base, handle))
}

pub fn free(mpi: &Engine, handle: &mut Handle<Window>) -> Result<()> {
    let window = mpi.object(*handle, "win")?;
    window.admit_to_barrier(mpi, Ok(()))?;
    // Nothing is undone before all ranks have come, so that the window outlives one's refusal.
    window.barrier(mpi)?;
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
    mpi.windows.remove(handle);
    deleted.and(window.outcome())
}

pub fn attach(mpi: &Engine, window: &Window, base: *mut u8, size: i64) -> Result<()> {
    window.require_dynamic()?;
    let len = usize::try_from(size)
        .map_err(|_| fail!(ERR_SIZE, "size is {size}; it cannot be negative"))?;
    if len > 0 && base.is_null() {
        return Err(fail!(ERR_BASE, "base is a null pointer, but size is {size}"));
    }
    let place =
        (len > 0).then(|| device::place_of(mpi, base, "base", Subject::Window(window.handle)));
    let place = place.transpose()?.flatten();
    window.attached.borrow_mut().add(base.expose_provenance(), len, place)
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
