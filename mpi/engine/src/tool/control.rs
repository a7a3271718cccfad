//! Control variables. They can be written until `MPI_Init`, when the components read them.
//! To a tool that starts later they are read-only.

use super::{FIRST_HANDLE, Label, named, nth};
use crate::constants::*;
use crate::{Engine, Handle, Result, Text, fail, not_null};
use std::ffi::CStr;
use tutti_catalog::{Kind, Param};

/// The least room that a program is asked to have for a string.
const TEXT_BYTES: usize = 2048;

const VERBOSITY_BY_LEVEL: [i32; 9] = [
    T_VERBOSITY_USER_BASIC,
    T_VERBOSITY_USER_DETAIL,
    T_VERBOSITY_USER_ALL,
    T_VERBOSITY_TUNER_BASIC,
    T_VERBOSITY_TUNER_DETAIL,
    T_VERBOSITY_TUNER_ALL,
    T_VERBOSITY_MPIDEV_BASIC,
    T_VERBOSITY_MPIDEV_DETAIL,
    T_VERBOSITY_MPIDEV_ALL,
];

/// What a handle stands for: a variable, and the room that the program was told to have for it.
#[derive(Clone, Copy)]
pub struct Control {
    index: i32,
    count: usize,
}

/// The choices of a variable, whose index is in the handle.
pub struct Choices;

fn param(mpi: &Engine, index: i32) -> Result<Param> {
    mpi.tools.with_catalog(|catalog| nth(catalog.params().iter(), index).cloned())
}

fn datatype(kind: Kind) -> u32 {
    match kind {
        Kind::Int => COUNT,
        Kind::Count | Kind::Bytes => UNSIGNED_LONG,
        Kind::Flag | Kind::Choice | Kind::Verbosity => INT,
        Kind::Duration => DOUBLE,
        Kind::Text | Kind::List | Kind::Selection => CHAR,
    }
}

pub fn count(mpi: &Engine) -> Result<usize> {
    Ok(mpi.tools.with_catalog(|catalog| catalog.params().len()))
}

pub fn index(mpi: &Engine, name: &[u8]) -> Result<usize> {
    mpi.tools.with_catalog(|catalog| {
        let wanted = catalog.param(&String::from_utf8_lossy(name)).map(|param| &param.name);
        named(catalog.params().iter().position(|param| Some(&param.name) == wanted), name)
    })
}

type Info = (i32, Handle<()>, Handle<Choices>, i32, i32);

pub fn info(mpi: &Engine, index: i32, name: Label, description: Label) -> Result<Info> {
    let param = param(mpi, index)?;
    name.write(&param.name)?;
    description.write(&param.help)?;
    let choices =
        if param.kind == Kind::Choice { FIRST_HANDLE + index as u32 } else { T_ENUM_NULL };
    let is_fixed = tutti_catalog::is_settled_by_launch(&param) || !mpi.tools.came_early.get();
    let scope = if is_fixed { T_SCOPE_READONLY } else { T_SCOPE_ALL_EQ };
    let verbosity = VERBOSITY_BY_LEVEL[usize::from(param.level.clamp(1, 9)) - 1];
    Ok((
        verbosity,
        Handle::new(datatype(param.kind)),
        Handle::new(choices),
        T_BIND_NO_OBJECT,
        scope,
    ))
}

pub fn handle_alloc(mpi: &Engine, index: i32, _: *mut u8) -> Result<(Handle<Control>, usize)> {
    let param = param(mpi, index)?;
    let count =
        if datatype(param.kind) == CHAR { TEXT_BYTES.max(param.value.len() + 1) } else { 1 };
    Ok((mpi.tools.controls.insert(Control { index, count }), count))
}

fn control(mpi: &Engine, handle: Handle<Control>) -> Result<Control> {
    let unknown = || fail!(T_ERR_INVALID_HANDLE, "handle is no live control variable handle");
    mpi.tools.controls.get(handle).ok_or_else(unknown)
}

pub fn handle_free(mpi: &Engine, handle: &mut Handle<Control>) -> Result<()> {
    control(mpi, *handle)?;
    mpi.tools.controls.set(std::mem::replace(handle, Handle::new(T_CVAR_HANDLE_NULL)), None);
    Ok(())
}

/// # Safety
/// `room` is null, or has room for the handle's count of the variable's type.
pub unsafe fn read(mpi: &Engine, handle: Handle<Control>, room: *mut u8) -> Result<()> {
    let Control { index, count } = control(mpi, handle)?;
    let param = param(mpi, index)?;
    not_null(room, "buf")?;
    let chosen = param.choices.iter().find(|choice| choice.name == param.value);
    let number = chosen.map_or_else(
        || param.value.parse().unwrap_or((param.value == "true").into()),
        |it| it.number,
    );
    // SAFETY: the caller's promise.
    unsafe {
        match datatype(param.kind) {
            CHAR => return Text::new(room, count as i32, "buf").write(&param.value).map(|_| ()),
            INT => room.cast::<i32>().write_unaligned(number as i32),
            DOUBLE => room.cast::<f64>().write_unaligned(number as f64 / 1e9),
            _ => room.cast::<i64>().write_unaligned(number),
        }
    }
    Ok(())
}

/// # Safety
/// `value` is null, or holds a value of the variable's type.
pub unsafe fn write(mpi: &Engine, handle: Handle<Control>, value: *mut u8) -> Result<()> {
    let param = param(mpi, control(mpi, handle)?.index)?;
    not_null(value, "buf")?;
    // SAFETY: the caller's promise.
    let text = unsafe {
        match datatype(param.kind) {
            CHAR => CStr::from_ptr(value.cast()).to_string_lossy().into_owned(),
            INT => value.cast::<i32>().read_unaligned().to_string(),
            DOUBLE => format!("{:.0}ns", value.cast::<f64>().read_unaligned() * 1e9),
            _ => value.cast::<i64>().read_unaligned().to_string(),
        }
    };
    let (name, mut early) = (&param.name, mpi.tools.early.borrow_mut());
    match early.as_mut().filter(|_| !tutti_catalog::is_settled_by_launch(&param)) {
        Some(catalog) => {
            catalog.set_from_program(name, &text).map_err(|why| fail!(T_ERR_INVALID, "{why}"))
        }
        None => {
            Err(fail!(T_ERR_CVAR_SET_NEVER, "{name} is fixed, by the site, the launch or MPI_Init"))
        }
    }
}

fn with_choices(mpi: &Engine, choices: Handle<Choices>) -> Result<Param> {
    let param = param(mpi, choices.number().wrapping_sub(FIRST_HANDLE) as i32).ok();
    param
        .filter(|it| it.kind == Kind::Choice)
        .ok_or_else(|| fail!(T_ERR_INVALID_HANDLE, "enumtype is no enumeration"))
}

pub fn enum_info(mpi: &Engine, choices: Handle<Choices>, name: Label) -> Result<usize> {
    let param = with_choices(mpi, choices)?;
    name.write(&param.name)?;
    Ok(param.choices.len())
}

pub fn enum_item(mpi: &Engine, choices: Handle<Choices>, index: i32, name: Label) -> Result<i64> {
    let choice = nth(with_choices(mpi, choices)?.choices.into_iter(), index)?;
    name.write(&choice.name)?;
    Ok(choice.number)
}
