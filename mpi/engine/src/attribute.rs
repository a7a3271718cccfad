//! Values that programs cache on communicators, datatypes and windows.

use crate::constants::{KEYVAL_INVALID, TAG_UB, UNIVERSE_SIZE};
use crate::datatype::Type;
use crate::handle::kind;
use crate::window::Window;
use crate::{Comm, Engine, Error, Handle, Result, fail};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

type Value = *mut u8;

/// Called with the object's handle, the key, the extra state and the value. It returns the copy,
/// if there is to be one, or an error code.
pub type Copier = Box<dyn Fn(u32, i32, *mut u8, Value) -> std::result::Result<Option<Value>, i32>>;
/// Called like a [`Copier`], it returns an error code.
pub type Deleter = Box<dyn Fn(u32, i32, *mut u8, Value) -> i32>;

pub(crate) struct Keyval {
    handle: Handle<Keyval>,
    /// The noun for what it is set on.
    owner: &'static str,
    copy: Copier,
    delete: Deleter,
    state: *mut u8,
    /// Attributes under this key. Its number is not reused while there are any.
    uses: Cell<usize>,
    is_freed: Cell<bool>,
}

kind!(Keyval, Keyval, KEYVAL_INVALID + 1, "attribute key", ERR_KEYVAL);

const COMM: &str = "communicator";
const DATATYPE: &str = "datatype";
const WINDOW: &str = "window";

impl Keyval {
    fn create(
        mpi: &Engine,
        owner: &'static str,
        copy: Copier,
        delete: Deleter,
        state: *mut u8,
    ) -> i32 {
        let (handle, (uses, is_freed)) = (mpi.keyvals.reserve(), Default::default());
        let keyval = Self { handle, owner, copy, delete, state, uses, is_freed };
        mpi.keyvals.replace(handle, Some(Rc::new(keyval)));
        handle.number() as i32
    }

    fn find(mpi: &Engine, key: i32, owner: &'static str) -> Result<Rc<Self>> {
        if (TAG_UB..=UNIVERSE_SIZE).contains(&key) {
            return Err(fail!(
                ERR_KEYVAL,
                "keyval is predefined; it can only be read, from a {COMM}"
            ));
        }
        let handle = Handle::new(key as u32);
        let keyval = mpi.keyvals.get(handle).ok_or_else(|| handle.invalid(mpi, "keyval"))?;
        match keyval.owner {
            made_for if made_for == owner => Ok(keyval),
            made_for => Err(fail!(ERR_KEYVAL, "keyval was made for a {made_for}, not a {owner}")),
        }
    }

    fn free(mpi: &Engine, key: &mut i64, owner: &'static str) -> Result<()> {
        let keyval = Self::find(mpi, *key as i32, owner)?;
        keyval.is_freed.set(true);
        keyval.end_if_unused(mpi);
        *key = KEYVAL_INVALID.into();
        Ok(())
    }

    fn end_if_unused(&self, mpi: &Engine) {
        if self.is_freed.get() && self.uses.get() == 0 {
            mpi.keyvals.remove(&mut { self.handle });
        }
    }

    fn number(&self) -> i32 {
        self.handle.number() as i32
    }
}

/// One object's attributes. Callbacks may change them, so none runs under a borrow.
#[derive(Default)]
pub(crate) struct Attributes {
    by_age: RefCell<BTreeMap<u64, (Rc<Keyval>, Value)>>,
    /// By the key's number.
    ages: RefCell<BTreeMap<i32, u64>>,
}

impl Attributes {
    fn get(&self, keyval: &Rc<Keyval>) -> Option<Value> {
        self.ages.borrow().get(&keyval.number()).map(|age| self.by_age.borrow()[age].1)
    }

    /// It replaces a value that a callback has set meanwhile.
    fn add(&self, keyval: Rc<Keyval>, value: Value) {
        self.remove(&keyval);
        let mut by_age = self.by_age.borrow_mut();
        let age = by_age.last_key_value().map_or(0, |(newest, _)| newest + 1);
        self.ages.borrow_mut().insert(keyval.number(), age);
        by_age.insert(age, (keyval, value));
    }

    /// Returns whether it was there.
    fn remove(&self, keyval: &Keyval) -> bool {
        let Some(age) = self.ages.borrow_mut().remove(&keyval.number()) else { return false };
        self.by_age.borrow_mut().remove(&age);
        keyval.uses.update(|uses| uses - 1);
        true
    }

    fn set(&self, mpi: &Engine, object: u32, keyval: Rc<Keyval>, value: Value) -> Result<()> {
        keyval.uses.update(|uses| uses + 1);
        let deleted = self.delete(mpi, object, &keyval);
        match deleted {
            Ok(()) => self.add(keyval, value),
            Err(_) => keyval.uses.update(|uses| uses - 1),
        }
        deleted
    }

    /// The attribute stays if its callback fails.
    fn delete(&self, mpi: &Engine, object: u32, keyval: &Rc<Keyval>) -> Result<()> {
        let Some(value) = self.get(keyval) else { return Ok(()) };
        let code =
            crate::call_program(|| (keyval.delete)(object, keyval.number(), keyval.state, value));
        Error::check_callback(code, "attribute delete")?;
        if self.remove(keyval) {
            keyval.end_if_unused(mpi);
        }
        Ok(())
    }

    /// Newest first.
    pub fn delete_all(&self, mpi: &Engine, object: u32) -> Result<()> {
        let newest = || self.by_age.borrow().values().next_back().map(|(keyval, _)| keyval.clone());
        std::iter::from_fn(newest).try_for_each(|keyval| self.delete(mpi, object, &keyval))
    }

    pub fn copy_to(&self, object: u32, copies: &Self) -> Result<()> {
        let originals = self.by_age.borrow().clone();
        for (keyval, value) in originals.into_values() {
            let copy =
                crate::call_program(|| (keyval.copy)(object, keyval.number(), keyval.state, value));
            if let Some(copy) = copy.map_err(|code| Error::from_callback(code, "attribute copy"))? {
                keyval.uses.update(|uses| uses + 1);
                copies.add(keyval, copy);
            }
        }
        Ok(())
    }
}

pub fn comm_create_keyval(
    mpi: &Engine,
    copy: Copier,
    delete: Deleter,
    state: *mut u8,
) -> Result<i32> {
    Ok(Keyval::create(mpi, COMM, copy, delete, state))
}

pub fn comm_free_keyval(mpi: &Engine, key: &mut i64) -> Result<()> {
    Keyval::free(mpi, key, COMM)
}

pub fn comm_set_attr(mpi: &Engine, comm: &Comm, key: i32, value: Value) -> Result<()> {
    comm.attributes.set(mpi, comm.handle.number(), Keyval::find(mpi, key, COMM)?, value)
}

pub fn comm_get_attr(mpi: &Engine, comm: &Comm, key: i32) -> Result<(Option<Value>, bool)> {
    let value = match crate::environment::attribute(mpi, comm.runtime, key) {
        Some(predefined) => Some(predefined.cast()),
        None => comm.attributes.get(&Keyval::find(mpi, key, COMM)?),
    };
    Ok((value, value.is_some()))
}

pub fn comm_delete_attr(mpi: &Engine, comm: &Comm, key: i32) -> Result<()> {
    comm.attributes.delete(mpi, comm.handle.number(), &Keyval::find(mpi, key, COMM)?)
}

pub fn type_create_keyval(
    mpi: &Engine,
    copy: Copier,
    delete: Deleter,
    state: *mut u8,
) -> Result<i32> {
    Ok(Keyval::create(mpi, DATATYPE, copy, delete, state))
}

pub fn type_free_keyval(mpi: &Engine, key: &mut i64) -> Result<()> {
    Keyval::free(mpi, key, DATATYPE)
}

pub fn type_set_attr(mpi: &Engine, datatype: &Type, key: i32, value: Value) -> Result<()> {
    datatype.attributes.set(mpi, datatype.handle.number(), Keyval::find(mpi, key, DATATYPE)?, value)
}

pub fn type_get_attr(mpi: &Engine, datatype: &Type, key: i32) -> Result<(Option<Value>, bool)> {
    let value = datatype.attributes.get(&Keyval::find(mpi, key, DATATYPE)?);
    Ok((value, value.is_some()))
}

pub fn type_delete_attr(mpi: &Engine, datatype: &Type, key: i32) -> Result<()> {
    datatype.attributes.delete(mpi, datatype.handle.number(), &Keyval::find(mpi, key, DATATYPE)?)
}

pub fn win_create_keyval(
    mpi: &Engine,
    copy: Copier,
    delete: Deleter,
    state: *mut u8,
) -> Result<i32> {
    Ok(Keyval::create(mpi, WINDOW, copy, delete, state))
}

pub fn win_free_keyval(mpi: &Engine, key: &mut i64) -> Result<()> {
    Keyval::free(mpi, key, WINDOW)
}

pub fn win_set_attr(mpi: &Engine, window: &Window, key: i32, value: Value) -> Result<()> {
    window.attributes.set(mpi, window.handle.number(), Keyval::find(mpi, key, WINDOW)?, value)
}

pub fn win_get_attr(mpi: &Engine, window: &Window, key: i32) -> Result<(Option<Value>, bool)> {
    let value = match window.fact(key) {
        None => window.attributes.get(&Keyval::find(mpi, key, WINDOW)?),
        predefined => predefined,
    };
    Ok((value, value.is_some()))
}

pub fn win_delete_attr(mpi: &Engine, window: &Window, key: i32) -> Result<()> {
    window.attributes.delete(mpi, window.handle.number(), &Keyval::find(mpi, key, WINDOW)?)
}
