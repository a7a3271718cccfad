//! Performance variables. They appear at `MPI_Init`, as the components are opened.
//!
//! A total is counted for each handle between its starts and stops. A level or a peak is always on.

use super::{Label, named, nth};
use crate::constants::*;
use crate::{Engine, Handle, Result, fail, not_null};
use tutti_abi::CounterKind;
use tutti_core::{Counter, lock};

#[derive(Clone, Copy)]
pub struct Session;

/// What a handle stands for.
#[derive(Clone, Copy)]
pub struct Reading {
    session: Handle<Session>,
    counter: &'static Counter,
    /// Counted before the last start.
    earlier: u64,
    /// The counter at the last start, unless it has been stopped since.
    started_at: Option<u64>,
}

impl Reading {
    fn value(&self) -> u64 {
        self.earlier.wrapping_add(
            self.started_at.map_or(0, |at| self.counter.value(&lock::enter()).wrapping_sub(at)),
        )
    }

    fn at(self, value: u64, running: bool) -> Self {
        Self {
            earlier: value,
            started_at: running.then(|| self.counter.value(&lock::enter())),
            ..self
        }
    }
}

pub(super) fn counters() -> Vec<&'static Counter> {
    Engine::with(|mpi| mpi.lifetime.latest_runtime().map(|it| it.counters())).unwrap_or_default()
}

fn is_total(counter: &Counter) -> bool {
    counter.kind == CounterKind::TOTAL
}

fn class(counter: &Counter) -> i32 {
    match counter.kind {
        CounterKind::TOTAL => T_PVAR_CLASS_COUNTER,
        CounterKind::LEVEL => T_PVAR_CLASS_LEVEL,
        CounterKind::PEAK => T_PVAR_CLASS_HIGHWATERMARK,
        _ => T_PVAR_CLASS_GENERIC,
    }
}

pub fn count(_: &Engine) -> Result<usize> {
    Ok(counters().len())
}

pub fn index(_: &Engine, name: &[u8], wanted: i32) -> Result<usize> {
    named(counters().iter().position(|it| it.name.as_bytes() == name && class(it) == wanted), name)
}

type Info = (i32, i32, Handle<()>, Handle<()>, i32, bool, bool, bool);

pub fn info(_: &Engine, index: i32, name: Label, description: Label) -> Result<Info> {
    let counter = nth(counters().into_iter(), index)?;
    name.write(&counter.name)?;
    description.write(&counter.help)?;
    let (datatype, choices, total) =
        (Handle::new(UNSIGNED_LONG_LONG), Handle::new(T_ENUM_NULL), is_total(counter));
    Ok((
        T_VERBOSITY_TUNER_BASIC,
        class(counter),
        datatype,
        choices,
        T_BIND_NO_OBJECT,
        !total,
        !total,
        total,
    ))
}

pub fn session_create(mpi: &Engine) -> Result<Handle<Session>> {
    Ok(mpi.tools.sessions.insert(Session))
}

pub fn session_free(mpi: &Engine, session: &mut Handle<Session>) -> Result<()> {
    for (handle, _) in readings(mpi, *session)? {
        mpi.tools.readings.set(handle, None);
    }
    mpi.tools.sessions.set(std::mem::replace(session, Handle::new(T_PVAR_SESSION_NULL)), None);
    Ok(())
}

fn require_live(mpi: &Engine, session: Handle<Session>) -> Result<Session> {
    mpi.tools
        .sessions
        .get(session)
        .ok_or_else(|| fail!(T_ERR_INVALID_SESSION, "pe_session is no live session"))
}

fn readings(mpi: &Engine, session: Handle<Session>) -> Result<Vec<(Handle<Reading>, Reading)>> {
    require_live(mpi, session)?;
    let live = mpi
        .tools
        .readings
        .handles()
        .filter_map(|handle| Some((handle, mpi.tools.readings.get(handle)?)));
    Ok(live.filter(|(_, reading)| reading.session == session).collect())
}

fn reading(mpi: &Engine, session: Handle<Session>, handle: Handle<Reading>) -> Result<Reading> {
    require_live(mpi, session)?;
    let reading = mpi.tools.readings.get(handle).filter(|reading| reading.session == session);
    reading.ok_or_else(|| fail!(T_ERR_INVALID_HANDLE, "handle is no live handle of this session"))
}

pub fn handle_alloc(
    mpi: &Engine,
    session: Handle<Session>,
    index: i32,
    _: *mut u8,
) -> Result<(Handle<Reading>, usize)> {
    require_live(mpi, session)?;
    let counter = nth(counters().into_iter(), index)?;
    let started_at = (!is_total(counter)).then_some(0);
    Ok((mpi.tools.readings.insert(Reading { session, counter, earlier: 0, started_at }), 1))
}

pub fn handle_free(
    mpi: &Engine,
    session: Handle<Session>,
    handle: &mut Handle<Reading>,
) -> Result<()> {
    reading(mpi, session, *handle)?;
    mpi.tools.readings.set(std::mem::replace(handle, Handle::new(T_PVAR_HANDLE_NULL)), None);
    Ok(())
}

/// Changes the handle of a total, or all of them in the session. For any other, `refusal` is the error.
fn change(
    mpi: &Engine,
    (session, handle): (Handle<Session>, Handle<Reading>),
    refusal: i32,
    changed: impl Fn(Reading) -> Reading,
) -> Result<()> {
    let all = handle.number() == T_PVAR_ALL_HANDLES;
    let chosen =
        if all { readings(mpi, session)? } else { vec![(handle, reading(mpi, session, handle)?)] };
    for (handle, reading) in chosen {
        if is_total(reading.counter) {
            mpi.tools.readings.set(handle, Some(changed(reading)));
        } else if !all {
            return Err(crate::Error::new(refusal, || {
                format!("{} is always on, and read-only", reading.counter.name)
            }));
        }
    }
    Ok(())
}

pub fn start(mpi: &Engine, session: Handle<Session>, handle: Handle<Reading>) -> Result<()> {
    change(mpi, (session, handle), T_ERR_PVAR_NO_STARTSTOP, |it| it.at(it.value(), true))
}

pub fn stop(mpi: &Engine, session: Handle<Session>, handle: Handle<Reading>) -> Result<()> {
    change(mpi, (session, handle), T_ERR_PVAR_NO_STARTSTOP, |it| it.at(it.value(), false))
}

pub fn reset(mpi: &Engine, session: Handle<Session>, handle: Handle<Reading>) -> Result<()> {
    change(mpi, (session, handle), T_ERR_PVAR_NO_WRITE, |it| it.at(0, it.started_at.is_some()))
}

/// # Safety
/// `room` is null, or has room for an `unsigned long long`.
pub unsafe fn read(
    mpi: &Engine,
    session: Handle<Session>,
    handle: Handle<Reading>,
    room: *mut u8,
) -> Result<()> {
    let value = reading(mpi, session, handle)?.value();
    not_null(room, "buf")?;
    // SAFETY: the caller's promise.
    unsafe { room.cast::<u64>().write_unaligned(value) };
    Ok(())
}

/// # Safety
/// As for [`read`].
pub unsafe fn read_reset(
    mpi: &Engine,
    session: Handle<Session>,
    handle: Handle<Reading>,
    room: *mut u8,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { read(mpi, session, handle, room) }.and_then(|()| reset(mpi, session, handle))
}

/// # Safety
/// `value` is null, or holds an `unsigned long long`.
pub unsafe fn write(
    mpi: &Engine,
    session: Handle<Session>,
    handle: Handle<Reading>,
    value: *mut u8,
) -> Result<()> {
    reading(mpi, session, handle)?;
    not_null(value, "buf")?;
    // SAFETY: the caller's promise.
    let value = unsafe { value.cast::<u64>().read_unaligned() };
    change(mpi, (session, handle), T_ERR_PVAR_NO_WRITE, |it| it.at(value, it.started_at.is_some()))
}
