//! The tool interface: parameters are control variables, and components' counters are performance
//! variables. The engine raises the events.

pub mod category;
pub mod control;
pub mod event;
pub mod performance;

use crate::constants::{THREAD_MULTIPLE, THREAD_SINGLE};
use crate::{Array, Engine, Handle, Result, Text, fail};
use std::cell::{Cell, RefCell};
use tutti_catalog::Catalog;

pub(crate) struct Tools {
    /// `MPI_T_init_thread`s that have not been matched.
    users: Cell<usize>,
    /// The parameters, if a tool has looked at them before `MPI_Init`, which then takes them over.
    early: RefCell<Option<Catalog>>,
    /// Whether a tool ever came in time to set parameters.
    came_early: Cell<bool>,
    controls: Slots<control::Control>,
    sessions: Slots<performance::Session>,
    readings: Slots<performance::Reading>,
    registrations: Slots<event::Registration>,
    instances: Slots<event::Instance>,
}

impl Tools {
    pub const fn new() -> Self {
        Self {
            users: Cell::new(0),
            early: RefCell::new(None),
            came_early: Cell::new(false),
            controls: Slots::new(),
            sessions: Slots::new(),
            readings: Slots::new(),
            registrations: Slots::new(),
            instances: Slots::new(),
        }
    }

    /// Joins the job, with whatever a tool has set.
    pub fn take_catalog(&self) -> Option<Catalog> {
        self.early.take()
    }

    fn with_catalog<T>(&self, body: impl FnOnce(&Catalog) -> T) -> T {
        match Engine::with(|mpi| mpi.lifetime.latest_runtime()) {
            Some(runtime) => body(runtime.catalog()),
            None => body(self.early.borrow().as_ref().expect("the tool interface is initialized")),
        }
    }
}

pub fn init_thread(mpi: &Engine, required: i32) -> Result<i32> {
    if mpi.lifetime.latest_runtime().is_none() && mpi.tools.early.borrow().is_none() {
        let catalog = Catalog::for_rank(&tutti_core::installation());
        mpi.tools.came_early.set(true);
        mpi.tools.early.replace(Some(catalog.map_err(|why| fail!(T_ERR_CANNOT_INIT, "{why}"))?));
    }
    mpi.tools.users.set(mpi.tools.users.get() + 1);
    Ok(required.clamp(THREAD_SINGLE, THREAD_MULTIPLE))
}

pub fn require_initialized(mpi: &Engine) -> Result<()> {
    match mpi.tools.users.get() {
        0 => Err(fail!(T_ERR_NOT_INITIALIZED, "call MPI_T_init_thread first")),
        _ => Ok(()),
    }
}

pub fn finalize(mpi: &Engine) -> Result<()> {
    mpi.tools.users.set(mpi.tools.users.get() - 1);
    if mpi.tools.users.get() == 0 {
        mpi.tools.controls.0.take();
        mpi.tools.sessions.0.take();
        mpi.tools.readings.0.take();
        mpi.tools.registrations.0.take();
    }
    Ok(())
}

/// Entry `index` of a list that the program numbers from zero.
fn nth<T>(mut list: impl Iterator<Item = T>, index: i32) -> Result<T> {
    let entry = usize::try_from(index).ok().and_then(|index| list.nth(index));
    entry.ok_or_else(|| fail!(T_ERR_INVALID_INDEX, "there is nothing with index {index}"))
}

fn named(index: Option<usize>, name: &[u8]) -> Result<usize> {
    index.ok_or_else(|| fail!(T_ERR_INVALID_NAME, "nothing is named {}", name.escape_ascii()))
}

/// Room for a string and its length, either of which may be absent.
pub struct Label {
    text: *mut u8,
    len: Array,
}

impl Label {
    /// # Safety
    /// `text` is null, or has room for as many bytes as `len` says.
    pub unsafe fn new(text: *mut u8, len: Array, _: &[&str; 2]) -> Self {
        Self { text, len }
    }

    fn write(self, text: &str) -> Result<()> {
        let Ok(&[room]) = self.len.ints(1).as_deref() else { return Ok(()) };
        let mut len = text.len();
        if !self.text.is_null() && room > 0 {
            // SAFETY: promised to `new`.
            len = unsafe { Text::new(self.text, room, "name") }.write(text)?;
        }
        self.len.set(0, len as i64 + 1)
    }
}

/// The objects behind one kind of handle.
struct Slots<T>(RefCell<Vec<Option<T>>>);

/// Clear of the predefined handles.
const FIRST_HANDLE: u32 = 4096;

impl<T: Clone> Slots<T> {
    const fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    fn insert(&self, object: T) -> Handle<T> {
        let mut slots = self.0.borrow_mut();
        let free = slots.iter().position(Option::is_none).unwrap_or_else(|| {
            slots.push(None);
            slots.len() - 1
        });
        slots[free] = Some(object);
        Handle::new(FIRST_HANDLE + free as u32)
    }

    fn get(&self, handle: Handle<T>) -> Option<T> {
        self.0.borrow().get(handle.number().checked_sub(FIRST_HANDLE)? as usize)?.clone()
    }

    /// `handle` came from [`Self::insert`]. A callback may have ended the interface since.
    fn set(&self, handle: Handle<T>, object: Option<T>) {
        if let Some(slot) = self.0.borrow_mut().get_mut((handle.number() - FIRST_HANDLE) as usize) {
            *slot = object;
        }
    }

    fn handles(&self) -> impl Iterator<Item = Handle<T>> {
        (0..self.0.borrow().len() as u32).map(|slot| Handle::new(FIRST_HANDLE + slot))
    }
}
