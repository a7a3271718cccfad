//! Info objects: keys with values, in the order in which the keys were first set.

use crate::constants::{INFO_ENV, MAX_INFO_KEY, MAX_INFO_VAL};
use crate::handle::{Object, Table, kind};
use crate::{Engine, Handle, Result, Text, environment, fail};
use std::cell::RefCell;
use std::rc::Rc;

#[derive(Clone, Default)]
pub struct Info(RefCell<Vec<(Vec<u8>, Vec<u8>)>>);

/// An info argument that may be null.
pub type Hints = Option<Rc<Info>>;

kind!(Info, Info, INFO_NULL + 2, "info object", ERR_INFO);

pub(crate) const ENV: Handle<Info> = Handle::new(INFO_ENV);

impl Object for Info {
    fn table(mpi: &Engine) -> &Table<Self> {
        &mpi.infos
    }

    fn predefined(handle: Handle<Self>) -> Option<Self> {
        (handle == ENV).then(|| Engine::with(environment::job_info))
    }
}

impl Engine {
    pub fn hints(&self, handle: Handle<Info>, name: &'static str) -> Result<Hints> {
        self.object_or_null(handle, name)
    }
}

impl Info {
    /// `None` too if the value is no `T`.
    pub(crate) fn parsed<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        str::from_utf8(&self.get(key.as_bytes())?).ok()?.trim().parse().ok()
    }

    pub(crate) fn put(&self, key: &str, value: impl ToString) {
        self.set(key.as_bytes(), value.to_string().as_bytes());
    }

    fn position(&self, key: &[u8]) -> Option<usize> {
        self.0.borrow().iter().position(|(known, _)| known == key)
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.position(key).map(|index| self.0.borrow()[index].1.clone())
    }

    pub(crate) fn set(&self, key: &[u8], value: &[u8]) {
        match self.position(key) {
            Some(index) => self.0.borrow_mut()[index].1 = value.to_vec(),
            None => self.0.borrow_mut().push((key.to_vec(), value.to_vec())),
        }
    }
}

fn checked(key: &[u8]) -> Result<&[u8]> {
    let (len, most) = (key.len(), MAX_INFO_KEY as usize - 1);
    match (1..=most).contains(&len) {
        true => Ok(key),
        false => {
            Err(fail!(ERR_INFO_KEY, "key has {len} characters; it must have from 1 to {most}"))
        }
    }
}

pub fn create(mpi: &Engine) -> Result<Handle<Info>> {
    Ok(mpi.infos.insert(Info::default()))
}

pub fn create_env(mpi: &Engine, _: i32, words: Vec<&[u8]>) -> Result<Handle<Info>> {
    Ok(mpi.infos.insert(environment::launch_info(&words)))
}

pub fn dup(mpi: &Engine, info: &Info) -> Result<Handle<Info>> {
    Ok(mpi.infos.insert(info.clone()))
}

pub fn free(mpi: &Engine, handle: &mut Handle<Info>) -> Result<()> {
    mpi.freeable(*handle, "info").map(|_| mpi.infos.remove(handle))
}

pub fn set(_: &Engine, info: &Info, key: &[u8], value: &[u8]) -> Result<()> {
    let len = value.len();
    if len > MAX_INFO_VAL as usize {
        return Err(fail!(
            ERR_INFO_VALUE,
            "value has {len} characters; the most is {MAX_INFO_VAL}"
        ));
    }
    checked(key).map(|key| info.set(key, value))
}

pub fn delete(_: &Engine, info: &Info, key: &[u8]) -> Result<()> {
    let absent = || fail!(ERR_INFO_NOKEY, "key \"{}\" is not set", key.escape_ascii());
    let index = info.position(checked(key)?).ok_or_else(absent)?;
    info.0.borrow_mut().remove(index);
    Ok(())
}

pub fn get(_: &Engine, info: &Info, key: &[u8], room: usize, text: Text) -> Result<bool> {
    let value = info.get(checked(key)?);
    value.map_or(Ok(false), |value| text.at_most(room).write(value).map(|_| true))
}

/// `room` counts the terminator, and comes back as what the whole value needs.
pub fn get_string(_: &Engine, info: &Info, key: &[u8], room: &mut i64, text: Text) -> Result<bool> {
    let given = *room;
    if given < 0 {
        return Err(fail!(ERR_ARG, "buflen is {given}; it cannot be negative"));
    }
    let Some(value) = info.get(checked(key)?) else { return Ok(false) };
    if given > 0 {
        text.at_most(given as usize - 1).write(&value)?;
    }
    *room = value.len() as i64 + 1;
    Ok(true)
}

pub fn get_valuelen(_: &Engine, info: &Info, key: &[u8]) -> Result<(Option<usize>, bool)> {
    let len = info.get(checked(key)?).map(|value| value.len());
    Ok((len, len.is_some()))
}

pub fn get_nkeys(_: &Engine, info: &Info) -> Result<usize> {
    Ok(info.0.borrow().len())
}

pub fn get_nthkey(_: &Engine, info: &Info, n: i32, text: Text) -> Result<()> {
    let entries = info.0.borrow();
    let count = entries.len();
    let (key, _) = entries
        .get(n as usize)
        .ok_or_else(|| fail!(ERR_ARG, "n is {n}, but there are {count} keys"))?;
    text.write(key).map(|_| ())
}

/// MPICH's way to give a handle as a value.
///
/// # Safety
/// `value` is null, or has `len` bytes.
pub unsafe fn set_hex(
    mpi: &Engine,
    info: &Info,
    key: &[u8],
    value: *mut u8,
    len: usize,
) -> Result<()> {
    crate::not_null(value, "value")?;
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(value, len) };
    set(
        mpi,
        info,
        key,
        String::from_iter(bytes.iter().map(|byte| format!("{byte:02X}"))).as_bytes(),
    )
}
