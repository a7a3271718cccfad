//! From a call's return address to the place in the program, past any binding or wrapper.
//!
//! The stack is unwound only at the first call from each address. A binding's frame has a fixed size, so
//! from then on its caller is found by one load.

use super::recorder::Recorder;
use super::{Function, python, recent, recorder};
use crate::diagnosis::{FrameShape, Origin, Return, Stack};
use tutti_core::mutex::Guard;
use tutti_launch_protocol::frame::Maps;
use tutti_launch_protocol::profile::Place;

/// What a return address leads to, in a call of one function.
#[derive(Clone, Copy)]
pub enum Caller {
    Site(u32),
    Binding(FrameShape),
    Python,
}

/// The function, and a return address or an object of Python's with a line.
pub type Key = (usize, usize, i32);

impl recent::Key for Key {
    #[inline(always)]
    fn hint(self) -> usize {
        // A binding may make the calls of many functions from one address.
        (self.0 >> 3) + (self.1 >> 2) + self.2 as u32 as usize
    }
}

/// # Safety
/// `call` is in progress on this thread.
#[inline(always)]
pub unsafe fn find_site(
    function: &'static Function,
    mut call: Return,
) -> Option<(Guard<Recorder>, u32)> {
    let mut locked = recorder()?;
    loop {
        let key = key_of(function, call.address, 0);
        match locked.callers.get(key) {
            Some(Caller::Site(site)) => return Some((locked, site)),
            // SAFETY: the caller's promise, and a binding's frame has the shape that it had before.
            Some(Caller::Binding(frame)) => call = unsafe { call.past(frame) },
            known => {
                let is_python = known.is_some();
                drop(locked);
                let site = if is_python {
                    Some(python_site(function)?)
                } else {
                    learn(function, key, call)
                };
                locked = recorder()?;
                if let Some(site) = site {
                    return Some((locked, site));
                }
            }
        }
    }
}

#[inline(always)]
fn key_of(function: &'static Function, address: usize, line: i32) -> Key {
    (std::ptr::from_ref(function).addr(), address, line)
}

/// Returns a site only if `call` is not on the stack, and so must not be remembered.
#[cold]
fn learn(function: &'static Function, key: Key, call: Return) -> Option<u32> {
    let (address, stack) = (key.1, Stack::here());
    let Some(depth) = stack.depth_of(call) else {
        return site_for(function, key_of(function, 0, 0), || Place::Unknown);
    };
    // SAFETY: that frame has made the call that this is in.
    let caller = match (Origin::of(address), unsafe { stack.shape_at(depth) }) {
        (origin, _) if origin.is_python_binding() => Caller::Python,
        (origin, Some(frame)) if origin.is_binding() => Caller::Binding(frame),
        _ => {
            let frame = Maps::of_this_process().find(address as u64);
            site_for(function, key, || frame.map_or(Place::Unknown, Place::ReturnAddress));
            return None;
        }
    };
    recorder()?.callers.insert(key, caller);
    None
}

#[inline(never)]
fn python_site(function: &'static Function) -> Option<u32> {
    let in_python = python::with_current_line(|line| {
        let key = key_of(function, line.code(), line.number());
        let known = recorder()?.callers.get(key);
        match known {
            Some(Caller::Site(site)) => Some(site),
            _ => {
                let place = line.keep_and_describe().map_or(Place::Unknown, Place::Line);
                site_for(function, key, || place)
            }
        }
    });
    in_python.unwrap_or_else(|| site_for(function, key_of(function, 0, 0), || Place::Unknown))
}

fn site_for(function: &'static Function, key: Key, place: impl FnOnce() -> Place) -> Option<u32> {
    let mut recorder = recorder()?;
    if let Some(Caller::Site(site)) = recorder.callers.get(key) {
        return Some(site);
    }
    let site = recorder.add_site(function.name, place());
    recorder.callers.insert(key, Caller::Site(site));
    Some(site)
}
