//! Events, and their one source: the engine, with the clock of `MPI_Wtime`.
//!
//! Callbacks run at once, on the thread that raised the event, with no lock held. No event is
//! raised for a message, so that tools cost the hot path nothing.

use super::{Label, named, nth};
use crate::constants::*;
use crate::info::{Hints, Info};
use crate::{Array, Engine, Handle, Result, call_program, environment, fail, not_null};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

/// A `MPI_T_CB_REQUIRE_` level. A stricter one is a greater number.
pub type Safety = i32;
/// The last argument of each callback is the tool's own data.
pub type OnEvent = Box<dyn Fn(Handle<Instance>, Handle<Registration>, Safety, *mut u8)>;
pub type OnFree = Box<dyn Fn(Handle<Registration>, Safety, *mut u8)>;
/// Told how many events were dropped, and from which source.
pub type OnDropped = Box<dyn Fn(i64, Handle<Registration>, i32, Safety, *mut u8)>;

const SOURCE: i32 = 0;
const TICKS_PER_SECOND: i64 = 1_000_000_000;
const ELEMENT_BYTES: usize = size_of::<i64>();

/// In the order of [`TYPES`].
#[derive(Clone, Copy)]
pub(crate) enum Event {
    CommCreated,
    CommFreed,
    ErrorRaised,
    FileRead,
    FileWritten,
}

struct EventType {
    name: &'static str,
    help: &'static str,
    /// Each is an `MPI_Count`.
    elements: usize,
    /// Events that can be raised while other work advances let a callback make few MPI calls.
    safety: u32,
}

const TYPES: [EventType; 5] = [
    EventType {
        name: "comm_created",
        help: "The program got a communicator. Elements: its size, and this process's rank",
        elements: 2,
        safety: T_CB_REQUIRE_MPI_RESTRICTED,
    },
    EventType {
        name: "comm_freed",
        help: "The program freed a communicator. Elements: its size, and this process's rank",
        elements: 2,
        safety: T_CB_REQUIRE_NONE,
    },
    EventType {
        name: "error_raised",
        help: "An error is about to go to its handler. Element: its code",
        elements: 1,
        safety: T_CB_REQUIRE_NONE,
    },
    EventType {
        name: "file_read",
        help: "This process read from a file system. Elements: the offset, and the bytes",
        elements: 2,
        safety: T_CB_REQUIRE_MPI_RESTRICTED,
    },
    EventType {
        name: "file_written",
        help: "This process wrote to a file system. Elements: the offset, and the bytes",
        elements: 2,
        safety: T_CB_REQUIRE_MPI_RESTRICTED,
    },
];

/// One occurrence, which lives while its callbacks run.
#[derive(Clone)]
pub struct Instance {
    elements: Rc<[i64]>,
    timestamp: i64,
}

/// A tool's interest in one type of event.
#[derive(Clone)]
pub struct Registration(Rc<Listeners>);

struct Listeners {
    event: usize,
    callbacks: RefCell<BTreeMap<Safety, (Rc<OnEvent>, *mut u8)>>,
    on_dropped: RefCell<Option<Rc<OnDropped>>>,
    /// Events for which no callback was safe enough, and of which the tool has not heard yet.
    dropped: Cell<i64>,
}

impl Listeners {
    fn report_dropped(&self, handle: Handle<Registration>, safety: Safety, data: *mut u8) {
        let on_dropped = self.on_dropped.borrow().clone();
        if let Some(on_dropped) = on_dropped.filter(|_| self.dropped.get() > 0) {
            let dropped = self.dropped.take();
            call_program(|| on_dropped(dropped, handle, SOURCE, safety, data));
        }
    }
}

fn now() -> i64 {
    (environment::wtime() * TICKS_PER_SECOND as f64) as i64
}

/// What a callback must stand, if the event alone asks for `least`.
fn required(mpi: &Engine, least: u32) -> Safety {
    (if environment::has_threads(mpi) { T_CB_REQUIRE_THREAD_SAFE } else { least }) as Safety
}

pub(crate) fn raise(mpi: &Engine, event: Event, elements: &[i64]) {
    for handle in mpi.tools.registrations.handles() {
        let registration = mpi.tools.registrations.get(handle);
        let Some(Registration(listeners)) = registration else { continue };
        if listeners.event != event as usize || listeners.callbacks.borrow().is_empty() {
            continue;
        }
        let safety = required(mpi, TYPES[listeners.event].safety);
        let chosen = listeners.callbacks.borrow().range(safety..).next().map(|it| it.1.clone());
        let Some((callback, data)) = chosen else {
            listeners.dropped.update(|dropped| dropped + 1);
            continue;
        };
        listeners.report_dropped(handle, safety, data);
        let instance = Instance { elements: elements.into(), timestamp: now() };
        let instance = mpi.tools.instances.insert(instance);
        call_program(|| callback(instance, handle, safety, data));
        mpi.tools.instances.set(instance, None);
    }
}

/// No hint changes an event, so none is ever in use.
fn hints_in_use(mpi: &Engine) -> Handle<Info> {
    mpi.infos.insert(Info::default())
}

pub fn count(_: &Engine) -> Result<usize> {
    Ok(TYPES.len())
}

pub fn index(_: &Engine, name: &[u8]) -> Result<usize> {
    named(TYPES.iter().position(|event| event.name.as_bytes() == name), name)
}

type Description = (i32, Handle<()>, Handle<Info>, i32);

pub fn info(
    mpi: &Engine,
    index: i32,
    name: Label,
    datatypes: Array,
    displacements: Array,
    elements: Array,
    description: Label,
) -> Result<Description> {
    let event = nth(TYPES.iter(), index)?;
    name.write(event.name)?;
    description.write(event.help)?;
    // Each of the three may be absent.
    if let Ok(&[room]) = elements.ints(1).as_deref() {
        for element in 0..event.elements.min(room.max(0) as usize) {
            let _ = datatypes.set(element, COUNT.into());
            let _ = displacements.set(element, (element * ELEMENT_BYTES) as i64);
        }
        elements.set(0, event.elements as i64)?;
    }
    Ok((T_VERBOSITY_USER_BASIC, Handle::new(T_ENUM_NULL), hints_in_use(mpi), T_BIND_NO_OBJECT))
}

pub fn handle_alloc(
    mpi: &Engine,
    index: i32,
    _: *mut u8,
    _: Hints,
) -> Result<Handle<Registration>> {
    let event = nth(0..TYPES.len(), index)?;
    let (callbacks, on_dropped, dropped) = Default::default();
    let listeners = Listeners { event, callbacks, on_dropped, dropped };
    Ok(mpi.tools.registrations.insert(Registration(Rc::new(listeners))))
}

fn listeners(mpi: &Engine, handle: Handle<Registration>) -> Result<Rc<Listeners>> {
    let unknown = || fail!(T_ERR_INVALID_HANDLE, "event_registration is no live registration");
    mpi.tools.registrations.get(handle).map(|found| found.0).ok_or_else(unknown)
}

pub fn handle_free(
    mpi: &Engine,
    handle: Handle<Registration>,
    data: *mut u8,
    on_free: Option<OnFree>,
) -> Result<()> {
    let (listeners, safety) = (listeners(mpi, handle)?, required(mpi, T_CB_REQUIRE_NONE));
    let callback_data = listeners.callbacks.take().into_values().next().map(|it| it.1);
    listeners.report_dropped(handle, safety, callback_data.unwrap_or(data));
    if let Some(on_free) = on_free {
        call_program(|| on_free(handle, safety, data));
    }
    mpi.tools.registrations.set(handle, None);
    Ok(())
}

pub fn handle_set_info(mpi: &Engine, handle: Handle<Registration>, _: Hints) -> Result<()> {
    listeners(mpi, handle).map(|_| ())
}

pub fn handle_get_info(mpi: &Engine, handle: Handle<Registration>) -> Result<Handle<Info>> {
    listeners(mpi, handle).map(|_| hints_in_use(mpi))
}

fn require_level(safety: Safety) -> Result<()> {
    match safety as u32 {
        T_CB_REQUIRE_NONE
        | T_CB_REQUIRE_MPI_RESTRICTED
        | T_CB_REQUIRE_THREAD_SAFE
        | T_CB_REQUIRE_ASYNC_SIGNAL_SAFE => Ok(()),
        _ => Err(fail!(T_ERR_INVALID, "cb_safety is {safety}, which is no MPI_T_CB_REQUIRE_")),
    }
}

/// Without a callback, it takes back the one of that level.
pub fn register_callback(
    mpi: &Engine,
    handle: Handle<Registration>,
    safety: Safety,
    _: Hints,
    data: *mut u8,
    callback: Option<OnEvent>,
) -> Result<()> {
    let listeners = listeners(mpi, handle)?;
    require_level(safety)?;
    let mut callbacks = listeners.callbacks.borrow_mut();
    match callback {
        Some(callback) => callbacks.insert(safety, (Rc::new(callback), data)),
        None => callbacks.remove(&safety),
    };
    Ok(())
}

pub fn callback_set_info(
    mpi: &Engine,
    handle: Handle<Registration>,
    safety: Safety,
    hints: Hints,
) -> Result<()> {
    require_level(safety).and_then(|()| handle_set_info(mpi, handle, hints))
}

pub fn callback_get_info(
    mpi: &Engine,
    handle: Handle<Registration>,
    safety: Safety,
) -> Result<Handle<Info>> {
    require_level(safety).and_then(|()| handle_get_info(mpi, handle))
}

pub fn set_dropped_handler(
    mpi: &Engine,
    handle: Handle<Registration>,
    on_dropped: Option<OnDropped>,
) -> Result<()> {
    listeners(mpi, handle)?.on_dropped.replace(on_dropped.map(Rc::new));
    Ok(())
}

fn instance(mpi: &Engine, handle: Handle<Instance>) -> Result<Instance> {
    let unknown = || fail!(T_ERR_INVALID_HANDLE, "event_instance lives only in its callback");
    mpi.tools.instances.get(handle).ok_or_else(unknown)
}

/// # Safety
/// `room` is null, or has room for `elements`.
unsafe fn store(elements: &[i64], room: *mut u8) -> Result<()> {
    not_null(room, "buffer")?;
    // SAFETY: the caller's promise.
    unsafe { room.copy_from(elements.as_ptr().cast(), size_of_val(elements)) };
    Ok(())
}

/// # Safety
/// `room` is null, or has room for an `MPI_Count`.
pub unsafe fn read(
    mpi: &Engine,
    handle: Handle<Instance>,
    index: i32,
    room: *mut u8,
) -> Result<()> {
    let element = *nth(instance(mpi, handle)?.elements.iter(), index)?;
    // SAFETY: the caller's promise.
    unsafe { store(&[element], room) }
}

/// # Safety
/// `room` is null, or has room for all the event's elements.
pub unsafe fn copy(mpi: &Engine, handle: Handle<Instance>, room: *mut u8) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { store(&instance(mpi, handle)?.elements, room) }
}

pub fn timestamp(mpi: &Engine, handle: Handle<Instance>) -> Result<i64> {
    instance(mpi, handle).map(|instance| instance.timestamp)
}

pub fn source(mpi: &Engine, handle: Handle<Instance>) -> Result<i32> {
    instance(mpi, handle).map(|_| SOURCE)
}

pub fn source_count(_: &Engine) -> Result<usize> {
    Ok(1)
}

pub fn source_info(
    mpi: &Engine,
    index: i32,
    name: Label,
    description: Label,
) -> Result<(i32, i64, i64, Handle<Info>)> {
    nth(SOURCE..=SOURCE, index)?;
    name.write("engine")?;
    description.write("The MPI library, timed by the clock of MPI_Wtime")?;
    Ok((T_SOURCE_ORDERED as i32, TICKS_PER_SECOND, i64::MAX, hints_in_use(mpi)))
}

pub fn source_timestamp(_: &Engine, index: i32) -> Result<i64> {
    nth(SOURCE..=SOURCE, index).map(|_| now())
}
