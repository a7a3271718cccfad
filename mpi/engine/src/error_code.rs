//! Error codes and their texts.
//!
//! The engine's codes are the classes themselves, since programs compare them that way. The text
//! of a class also tells of its latest occurrence.

use crate::constants::{ERR_LASTCODE, ERROR_CLASSES, MAX_ERROR_STRING};
use crate::{Engine, Error, Result, Text, fail};
use std::cell::RefCell;
use std::collections::BTreeMap;

pub(crate) struct Codes {
    added: RefCell<BTreeMap<i32, Added>>,
    latest: RefCell<BTreeMap<i32, String>>,
}

/// A code or a class of the program's.
struct Added {
    class: i32,
    text: Option<Vec<u8>>,
}

impl Codes {
    pub const fn new() -> Self {
        Self { added: RefCell::new(BTreeMap::new()), latest: RefCell::new(BTreeMap::new()) }
    }

    /// For `MPI_LASTUSEDCODE`.
    pub fn last_class(&self) -> i32 {
        self.added.borrow().values().map(|added| added.class).fold(ERR_LASTCODE, i32::max)
    }

    /// A new code of `class`, or else a new class.
    fn add(&self, class: Option<i32>) -> i32 {
        let mut added = self.added.borrow_mut();
        let code = added.last_key_value().map_or(ERR_LASTCODE, |(&code, _)| code) + 1;
        added.insert(code, Added { class: class.unwrap_or(code), text: None });
        code
    }

    fn with_added<T>(&self, code: i32, use_it: impl FnOnce(&mut Added) -> T) -> Result<T> {
        let result = self.added.borrow_mut().get_mut(&code).map(use_it);
        result.ok_or_else(|| match predefined(code) {
            Some((name, _)) => fail!(ERR_ARG, "{name} is predefined, and cannot be changed"),
            None => fail!(ERR_ARG, "{code} is no error code"),
        })
    }
}

/// A class's name and text.
fn predefined(code: i32) -> Option<(&'static str, &'static str)> {
    ERROR_CLASSES.iter().find(|class| class.0 == code).map(|&(_, name, text)| (name, text))
}

/// The message, and the class.
pub(crate) fn describe(error: &Error) -> String {
    let (code, message) = (error.code(), error.message());
    match predefined(code) {
        Some((name, _)) => format!("{message} ({name})"),
        None => format!("{message} (error code {code})"),
    }
}

/// Keeps the error's message for `MPI_Error_string`, and returns its code.
pub fn remember(mpi: &Engine, call: &str, error: &Error) -> i32 {
    mpi.error_codes
        .latest
        .borrow_mut()
        .insert(error.code(), format!("{call}: {}", error.message()));
    error.code()
}

pub(crate) fn text(mpi: &Engine, code: i32) -> Option<Vec<u8>> {
    match predefined(code) {
        Some((name, text)) => Some(format!("{name}: {text}").into()),
        None => {
            mpi.error_codes.added.borrow().get(&code).map(|it| it.text.clone().unwrap_or_default())
        }
    }
}

pub fn string(mpi: &Engine, code: i32, room: Text) -> Result<usize> {
    let mut text = text(mpi, code).ok_or_else(|| fail!(ERR_ARG, "{code} is no error code"))?;
    if let Some(latest) = predefined(code).and(mpi.error_codes.latest.borrow().get(&code)) {
        text.extend(format!("; last raised by {latest}").bytes());
    }
    room.write(text)
}

pub fn class(mpi: &Engine, code: i32) -> Result<i32> {
    predefined(code).map_or_else(|| mpi.error_codes.with_added(code, |it| it.class), |_| Ok(code))
}

pub fn add_class(mpi: &Engine) -> Result<i32> {
    Ok(mpi.error_codes.add(None))
}

pub fn add_code(mpi: &Engine, errorclass: i32) -> Result<i32> {
    require_class(mpi, errorclass).map(|()| mpi.error_codes.add(Some(errorclass)))
}

pub fn add_string(mpi: &Engine, code: i32, text: &[u8]) -> Result<()> {
    let (len, most) = (text.len(), MAX_ERROR_STRING as usize - 1);
    if len > most {
        return Err(fail!(ERR_ARG, "string has {len} characters; the most is {most}"));
    }
    mpi.error_codes.with_added(code, |added| added.text = Some(text.to_vec()))
}

pub fn remove_class(mpi: &Engine, errorclass: i32) -> Result<()> {
    require_class(mpi, errorclass)?;
    remove(mpi, errorclass)
}

pub fn remove_code(mpi: &Engine, code: i32) -> Result<()> {
    if mpi.error_codes.with_added(code, |added| added.class == code)? {
        return Err(fail!(ERR_ARG, "{code} is a class; call MPI_Remove_error_class"));
    }
    remove(mpi, code)
}

pub fn remove_string(mpi: &Engine, code: i32) -> Result<()> {
    let text = mpi.error_codes.with_added(code, |added| added.text.take())?;
    text.map(|_| ()).ok_or_else(|| fail!(ERR_ARG, "error code {code} has no string"))
}

fn require_class(mpi: &Engine, code: i32) -> Result<()> {
    match class(mpi, code)? == code {
        true => Ok(()),
        false => Err(fail!(ERR_ARG, "errorclass is {code}, which is a code and not a class")),
    }
}

fn remove(mpi: &Engine, code: i32) -> Result<()> {
    let has_text = mpi.error_codes.with_added(code, |added| added.text.is_some())?;
    let mut added = mpi.error_codes.added.borrow_mut();
    if has_text || added.iter().any(|(&other, it)| other != code && it.class == code) {
        return Err(fail!(ERR_ARG, "{code} still has a string or codes; remove those first"));
    }
    added.remove(&code);
    Ok(())
}
