//! What a rank can ask or set on its own.

use super::Window;
use crate::arguments::object_name;
use crate::constants::*;
use crate::group::Group;
use crate::info::{Hints, Info};
use crate::{Engine, Handle, OrNull, Result, Text, fail};

/// The hints that a window remembers, and their defaults.
const HINTS: [(&str, &str); 7] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
];
/// Reported only if it was given when the memory was allocated.
pub(super) const ALIGNMENT_HINT: &str = "mpi_minimum_memory_alignment";

/// The predefined attributes, in the types to which the program is given pointers.
pub(super) struct Facts {
    pub flavor: i32,
    pub base: *mut u8,
    size: isize,
    unit: i32,
    model: i32,
}

impl Facts {
    pub fn new(flavor: i32, base: *mut u8, size: i64, unit: i64) -> Self {
        let unit = unit.try_into().unwrap_or(UNDEFINED);
        Self { flavor, base, size: size as isize, unit, model: WIN_UNIFIED }
    }
}

impl Window {
    /// The value of a predefined attribute, if `key` is one.
    pub(crate) fn fact(&self, key: i32) -> Option<*mut u8> {
        let place = |number: &i32| std::ptr::from_ref(number).cast_mut().cast();
        Some(match key {
            WIN_BASE => self.facts.base,
            WIN_SIZE => (&raw const self.facts.size).cast_mut().cast(),
            WIN_DISP_UNIT => place(&self.facts.unit),
            WIN_CREATE_FLAVOR => place(&self.facts.flavor),
            WIN_MODEL => place(&self.facts.model),
            _ => return None,
        })
    }
}

/// Memory that this rank cannot load from is reported as empty.
pub fn shared_query(_: &Engine, window: &Window, rank: i32) -> Result<(i64, i64, *mut u8)> {
    if window.is_dynamic() {
        return Err(fail!(ERR_RMA_FLAVOR, "win is dynamic, and so has no memory to share"));
    }
    let first_with_memory = || window.targets.iter().position(|it| it.size > 0).unwrap_or(0);
    let rank = if rank == PROC_NULL { first_with_memory() as i32 } else { rank };
    let target = window.target(rank, "rank")?;
    Ok(match target.mapped.is_null() || target.size == 0 {
        true => (0, target.unit, std::ptr::null_mut()),
        false => (target.size, target.unit, target.mapped),
    })
}

pub fn get_group(mpi: &Engine, window: &Window) -> Result<Handle<Group>> {
    crate::comm::group(mpi, &window.comm)
}

pub fn get_name(mpi: &Engine, window: OrNull<Window>, name: Text) -> Result<usize> {
    name.write(window.get(mpi)?.map_or(b"MPI_WIN_NULL".into(), |it| it.name.borrow().clone()))
}

pub fn set_name(_: &Engine, window: &Window, name: &[u8]) -> Result<()> {
    window.name.replace(object_name(name));
    Ok(())
}

pub(super) fn adopt_hints(window: &Window, given: Hints) {
    for key in HINTS.map(|(key, _)| key.as_bytes()) {
        if let Some(value) = given.as_ref().and_then(|given| given.get(key)) {
            window.hints.set(key, &value);
        }
    }
}

pub fn set_info(_: &Engine, window: &Window, hints: Hints) -> Result<()> {
    window.comm.hints.memory.adopt(&hints);
    adopt_hints(window, hints);
    Ok(())
}

pub fn get_info(mpi: &Engine, window: &Window) -> Result<Handle<Info>> {
    let info = window.comm.memory_hints();
    for (key, default) in HINTS.map(|(key, default)| (key.as_bytes(), default.as_bytes())) {
        info.set(key, window.hints.get(key).as_deref().unwrap_or(default));
    }
    let key = ALIGNMENT_HINT.as_bytes();
    window.hints.get(key).inspect(|value| info.set(key, value));
    Ok(mpi.infos.insert(info))
}
