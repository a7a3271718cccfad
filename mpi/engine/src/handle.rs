//! Handles, and the tables that they index.
//!
//! A predefined handle has the standard ABI's value. Any other has its kind in bits 26 to 30 and
//! its slot below, so one of the wrong kind falls outside the table.

use crate::{Engine, Error, Result};
use std::cell::{RefCell, UnsafeCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::rc::Rc;
use tutti_core::lock;

const SLOT_BITS: u32 = 26;
/// A freed handle is given out again only after so many more, so that a late use of it is caught.
const QUARANTINE: usize = 1024;

/// Each kind's mark in a handle.
pub enum Mark {
    Comm = 1,
    Group,
    Datatype,
    Op,
    Info,
    Errhandler,
    Request,
    Window,
    Message,
    Keyval,
    File,
    Session,
}

/// Something that programs name by handles.
pub trait Kind {
    const MARK: Mark;
    /// The null handle, which the predefined ones follow.
    const NULL: u32;
    /// How many numbers the null handle and the predefined ones span.
    const RESERVED: u32;
    const NOUN: &str;
    /// The class of error that a bad handle is.
    const CLASS: i32;
}

/// A kind that lives in a [`Table`].
pub trait Object: Kind + Sized {
    fn table(mpi: &Engine) -> &Table<Self>;

    /// Makes a predefined object on its first use.
    fn predefined(_handle: Handle<Self>) -> Option<Self> {
        None
    }
}

/// The program's name for a `T`. It may be null, stale or nonsense.
pub struct Handle<T>(u32, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    #[inline(always)]
    pub const fn new(number: u32) -> Self {
        Self(number, PhantomData)
    }

    #[inline(always)]
    pub const fn number(self) -> u32 {
        self.0
    }
}

impl<T: Kind> Handle<T> {
    pub const NULL: Self = Self::new(T::NULL);

    /// Its place in its table, unless it is predefined or of another kind.
    #[inline(always)]
    pub(crate) fn place(self) -> Option<usize> {
        Some(self.number().wrapping_sub(Self::FIRST) as usize).filter(|&it| it < 1 << SLOT_BITS)
    }

    const FIRST: u32 = (T::MARK as u32) << SLOT_BITS;

    pub(crate) const fn of_slot(slot: usize) -> Self {
        assert!(slot < 1 << SLOT_BITS, "too many objects of one kind are alive: free some");
        Self::new(Self::FIRST + slot as u32)
    }

    #[inline(always)]
    pub(crate) fn is_reserved(self) -> bool {
        self.0.wrapping_sub(T::NULL) < T::RESERVED
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> usize {
        self.0.wrapping_sub(if self.is_reserved() { T::NULL } else { Self::FIRST }) as usize
    }

    /// The error for a handle that names nothing.
    #[cold]
    #[inline(never)]
    pub(crate) fn invalid(self, mpi: &Engine, name: &str) -> Error {
        let (number, noun) = (self.0, T::NOUN);
        mpi.require_running().err().unwrap_or_else(|| {
            Error::new(T::CLASS, || match number {
                _ if number == T::NULL => format!("{name} is the null {noun}"),
                crate::constants::COMM_WORLD | crate::constants::COMM_SELF
                    if T::NULL == crate::constants::COMM_NULL =>
                {
                    format!("{name} is predefined, and lives only from MPI_Init to MPI_Finalize")
                }
                _ if number >> SLOT_BITS == T::MARK as u32 => {
                    format!("{name} is no live {noun}: it was freed, or is not complete yet")
                }
                _ => format!("{name} is {number:#x}, which is no {noun}; was it initialized?"),
            })
        })
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> PartialEq for Handle<T> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// The objects of one kind that the program has handles to.
pub struct Table<T> {
    /// No borrow of this outlives a method, and no method drops an object while it has one.
    slots: UnsafeCell<Vec<Option<Rc<T>>>>,
    /// Oldest first.
    free: RefCell<VecDeque<Handle<T>>>,
    /// What [`Self::leak`] leaves, where a leak checker finds it.
    kept: RefCell<Vec<Rc<T>>>,
}

impl<T: Kind> Table<T> {
    pub(crate) const fn new() -> Self {
        Self {
            slots: UnsafeCell::new(Vec::new()),
            free: RefCell::new(VecDeque::new()),
            kept: RefCell::new(Vec::new()),
        }
    }

    /// A communicator's count of references belongs to its channel, and any other object's to all.
    #[inline(always)]
    pub(crate) fn get(&self, handle: Handle<T>) -> Option<Rc<T>> {
        if !matches!(T::MARK, Mark::Comm) {
            lock::widen();
        }
        // SAFETY: see `slots`.
        unsafe { &*self.slots.get() }.get(handle.slot())?.clone()
    }

    /// Reads an object under any one channel. `look` must not use this table.
    #[inline(always)]
    pub(crate) fn peek<U>(&self, handle: Handle<T>, look: fn(&T) -> U) -> Option<U> {
        // SAFETY: see `slots`.
        unsafe { &*self.slots.get() }.get(handle.slot())?.as_deref().map(look)
    }

    pub(crate) fn all(&self) -> Vec<Rc<T>> {
        lock::widen();
        // SAFETY: see `slots`.
        unsafe { &*self.slots.get() }.iter().flatten().cloned().collect()
    }

    pub(crate) fn insert(&self, object: T) -> Handle<T> {
        self.insert_shared(Rc::new(object))
    }

    pub(crate) fn insert_shared(&self, object: Rc<T>) -> Handle<T> {
        let handle = self.reserve();
        self.replace(handle, Some(object));
        handle
    }

    /// A handle that names nothing until [`Self::replace`] gives it an object.
    pub(crate) fn reserve(&self) -> Handle<T> {
        lock::widen();
        let mut free = self.free.borrow_mut();
        (free.len() > QUARANTINE).then(|| free.pop_front()).flatten().unwrap_or_else(|| {
            // SAFETY: see `slots`.
            let len = unsafe { &*self.slots.get() }.len();
            let handle = Handle::of_slot(len.max(T::RESERVED as usize));
            self.replace(handle, None);
            handle
        })
    }

    /// Gives back a handle from [`Self::reserve`] that will not get its object.
    pub(crate) fn unreserve(&self, handle: Handle<T>) {
        self.free.borrow_mut().push_back(handle);
    }

    /// `handle` is predefined, or came from [`Self::reserve`].
    pub(crate) fn replace(&self, handle: Handle<T>, object: Option<Rc<T>>) -> Option<Rc<T>> {
        lock::widen();
        // SAFETY: see `slots`.
        let slots = unsafe { &mut *self.slots.get() };
        if slots.len() <= handle.slot() {
            slots.resize(handle.slot() + 1, None);
        }
        std::mem::replace(&mut slots[handle.slot()], object)
    }

    /// Ends a handle, and makes the program's copy of it null. The object lives on while in use.
    pub(crate) fn remove(&self, handle: &mut Handle<T>) {
        let handle = std::mem::replace(handle, Handle::NULL);
        if handle.slot() >= T::RESERVED as usize && self.get(handle).is_some() {
            self.replace(handle, None);
            self.free.borrow_mut().push_back(handle);
        }
    }

    /// Ends all handles, but drops no object.
    pub(crate) fn leak(&self) {
        self.free.take();
        // SAFETY: see `slots`.
        let objects = std::mem::take(unsafe { &mut *self.slots.get() });
        self.kept.borrow_mut().extend(objects.into_iter().flatten());
    }

    pub(crate) fn clear(&self) {
        self.free.take();
        // SAFETY: see `slots`; the objects are dropped once the borrow has ended.
        let objects = std::mem::take(unsafe { &mut *self.slots.get() });
        drop(objects);
    }
}

/// A handle that may be null, not yet checked.
pub struct OrNull<T>(pub(crate) Handle<T>, &'static str);

impl<T: Object> OrNull<T> {
    pub fn new(handle: Handle<T>, &[name]: &[&'static str; 1]) -> Self {
        Self(handle, name)
    }

    pub(crate) fn get(self, mpi: &Engine) -> Result<Option<Rc<T>>> {
        mpi.object_or_null(self.0, self.1)
    }
}

impl Engine {
    /// The object that the argument `name` stands for.
    #[inline(always)]
    pub fn object<T: Object>(&self, handle: Handle<T>, name: &'static str) -> Result<Rc<T>> {
        T::table(self).get(handle).map_or_else(|| self.first_use(handle, name), Ok)
    }

    /// Like [`Self::object`], for an argument that may be null.
    pub(crate) fn object_or_null<T: Object>(
        &self,
        handle: Handle<T>,
        name: &'static str,
    ) -> Result<Option<Rc<T>>> {
        (handle != Handle::NULL).then(|| self.object(handle, name)).transpose()
    }

    #[cold]
    #[inline(never)]
    fn first_use<T: Object>(&self, handle: Handle<T>, name: &'static str) -> Result<Rc<T>> {
        let object = Rc::new(T::predefined(handle).ok_or_else(|| handle.invalid(self, name))?);
        T::table(self).replace(handle, Some(object.clone()));
        Ok(object)
    }

    /// Like [`Self::object`], for a call that would free it.
    pub(crate) fn freeable<T: Object>(
        &self,
        handle: Handle<T>,
        name: &'static str,
    ) -> Result<Rc<T>> {
        let object = self.object(handle, name)?;
        if handle.slot() < T::RESERVED as usize {
            let message = || format!("{name} is a predefined {}, which cannot be freed", T::NOUN);
            return Err(Error::new(T::CLASS, message));
        }
        Ok(object)
    }
}

/// Implements [`Kind`].
macro_rules! kind {
    ($type:ty, $mark:ident, $null:ident + $reserved:literal, $noun:literal, $class:ident) => {
        impl $crate::handle::Kind for $type {
            const MARK: $crate::handle::Mark = $crate::handle::Mark::$mark;
            const NULL: u32 = $crate::constants::$null as u32;
            const RESERVED: u32 = $reserved;
            const NOUN: &str = $noun;
            const CLASS: i32 = $crate::constants::$class;
        }
    };
}
pub(crate) use kind;
