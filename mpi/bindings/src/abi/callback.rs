//! The program's callbacks, as closures that the engine can call.
//!
//! # Safety
//! Each function here takes the program's word that the pointer is a constant that stands for a
//! predefined callback, or a function with the prototype that the standard gives it.

use super::facts::{Code, Safety};
use super::{CHandle, CStatus, Family, Number, ToolHandle, interface};
use crate::output::Load;
use std::ptr::null_mut;
use tutti_engine::file::representation;
use tutti_engine::tool::event;
use tutti_engine::{
    Handle, Result, Status, attribute, constants, errhandler, not_null, op, request,
};

/// A pointer to a function of the program's.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Callback(*const ());

impl Callback {
    /// # Safety
    /// `F` is the function's type.
    unsafe fn function<F>(self, name: &'static str) -> Result<F> {
        not_null(self.0, name)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::mem::transmute_copy(&self.0) })
    }
}

fn typed<T, F: super::Form>(handle: Handle<T>) -> CHandle<F> {
    CHandle::of(handle.number())
}

pub unsafe fn copy(callback: Callback, name: &'static str) -> Result<attribute::Copier> {
    type F = extern "C" fn(CHandle, i32, *mut u8, *mut u8, &mut *mut u8, &mut i32) -> i32;
    let function: F = match callback.0.addr() {
        constants::NULL_COPY_FN => return Ok(Box::new(|_, _, _, _| Ok(None))),
        constants::DUP_FN => return Ok(Box::new(|_, _, _, value| Ok(Some(value)))),
        // SAFETY: the program's word.
        _ => unsafe { callback.function(name) }?,
    };
    Ok(Box::new(move |object, key, state, value| {
        let (mut copy, mut wanted) = (null_mut(), 0);
        match function(CHandle::of(object), key, state, value, &mut copy, &mut wanted) {
            constants::SUCCESS => Ok((wanted != 0).then_some(copy)),
            code => Err(Code::to_engine(code)),
        }
    }))
}

pub unsafe fn delete(callback: Callback, name: &'static str) -> Result<attribute::Deleter> {
    if callback.0.addr() == constants::NULL_DELETE_FN {
        return Ok(Box::new(|_, _, _, _| constants::SUCCESS));
    }
    type F = extern "C" fn(CHandle, i32, *mut u8, *mut u8) -> i32;
    // SAFETY: the program's word.
    let function: F = unsafe { callback.function(name) }?;
    Ok(Box::new(move |object, key, state, value| {
        Code::to_engine(function(CHandle::of(object), key, value, state))
    }))
}

pub unsafe fn errhandler<T>(
    callback: Callback,
    name: &'static str,
) -> Result<errhandler::Callback<T>> {
    type F = unsafe extern "C" fn(&mut CHandle, &mut i32, ...);
    // SAFETY: the program's word, for the cast and for the call.
    unsafe {
        let function: F = callback.function(name)?;
        let handle = interface::handles_for(callback.0.addr());
        Ok(Box::new(move |object, code| {
            let mut code = Code::to_c(code);
            function(&mut handle(object.number()), &mut code);
            Code::to_engine(code)
        }))
    }
}

/// `Count` is the type in which the function takes its number of elements.
pub unsafe fn user<Count: Number + 'static>(
    callback: Callback,
    name: &'static str,
) -> Result<op::Callback> {
    type F<Count> = extern "C" fn(*const u8, *mut u8, &mut Count, &mut CHandle);
    // SAFETY: the program's word.
    let function: F<Count> = unsafe { callback.function(name) }?;
    let handle = interface::handles_for(callback.0.addr());
    Ok(Box::new(move |input, inout, count, datatype| {
        let mut count = Count::or_undefined(count as i64);
        function(input, inout, &mut count, &mut handle(datatype.number()))
    }))
}

pub unsafe fn query(callback: Callback, name: &'static str) -> Result<request::Query> {
    // SAFETY: the program's word.
    let function: extern "C" fn(*mut u8, &mut CStatus) -> i32 = unsafe { callback.function(name) }?;
    Ok(Box::new(move |state| {
        let mut status = Status::EMPTY.into();
        let code = function(state, &mut status);
        (Status::load(status), Code::to_engine(code))
    }))
}

pub unsafe fn free(callback: Callback, name: &'static str) -> Result<request::Free> {
    // SAFETY: the program's word.
    let function: extern "C" fn(*mut u8) -> i32 = unsafe { callback.function(name) }?;
    Ok(Box::new(move |state| Code::to_engine(function(state))))
}

pub unsafe fn cancel(callback: Callback, name: &'static str) -> Result<request::Cancel> {
    // SAFETY: the program's word.
    let function: extern "C" fn(*mut u8, i32) -> i32 = unsafe { callback.function(name) }?;
    Ok(Box::new(move |state, complete| Code::to_engine(function(state, complete.into()))))
}

/// `None` for `MPI_CONVERSION_FN_NULL`. `Count` is as for [`user`].
pub unsafe fn conversion<Count: Number + 'static>(
    callback: Callback,
    name: &'static str,
) -> Result<Option<representation::Conversion>> {
    type F<Count> = extern "C" fn(*mut u8, CHandle, Count, *mut u8, i64, *mut u8) -> i32;
    // SAFETY: the program's word.
    let Ok(function) = (unsafe { callback.function::<F<Count>>(name) }) else { return Ok(None) };
    Ok(Some(Box::new(move |buffer, datatype, count, bytes, position, state| {
        let count = Count::or_undefined(count as i64);
        Code::to_engine(function(buffer, typed(datatype), count, bytes, position, state))
    })))
}

pub unsafe fn extent(callback: Callback, name: &'static str) -> Result<representation::Extent> {
    type F = extern "C" fn(CHandle, &mut isize, *mut u8) -> i32;
    // SAFETY: the program's word.
    let function: F = unsafe { callback.function(name) }?;
    Ok(Box::new(move |datatype, state| {
        let mut extent = 0;
        match function(typed(datatype), &mut extent, state) {
            constants::SUCCESS => Ok(extent as i64),
            code => Err(Code::to_engine(code)),
        }
    }))
}

/// `None` for a null pointer, like the other callbacks of events.
pub unsafe fn event_cb(callback: Callback, name: &'static str) -> Result<Option<event::OnEvent>> {
    type F = extern "C" fn(ToolHandle, ToolHandle, i32, *mut u8);
    // SAFETY: the program's word.
    let Ok(function) = (unsafe { callback.function::<F>(name) }) else { return Ok(None) };
    Ok(Some(Box::new(move |instance, registration, safety, data| {
        function(typed(instance), typed(registration), Safety::to_c(safety), data)
    })))
}

pub unsafe fn event_free(callback: Callback, name: &'static str) -> Result<Option<event::OnFree>> {
    type F = extern "C" fn(ToolHandle, i32, *mut u8);
    // SAFETY: the program's word.
    let Ok(function) = (unsafe { callback.function::<F>(name) }) else { return Ok(None) };
    Ok(Some(Box::new(move |registration, safety, data| {
        function(typed(registration), Safety::to_c(safety), data)
    })))
}

pub unsafe fn event_dropped(
    callback: Callback,
    name: &'static str,
) -> Result<Option<event::OnDropped>> {
    type F = extern "C" fn(i64, ToolHandle, i32, i32, *mut u8);
    // SAFETY: the program's word.
    let Ok(function) = (unsafe { callback.function::<F>(name) }) else { return Ok(None) };
    Ok(Some(Box::new(move |count, registration, source, safety, data| {
        function(count, typed(registration), source, Safety::to_c(safety), data)
    })))
}
