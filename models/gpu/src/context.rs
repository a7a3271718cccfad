//! Contexts. Each thread has a stack of them, and starts with none.

use crate::{Error, Gpu, Result};
use std::cell::RefCell;
use std::collections::BTreeMap;

pub const DEVICES: usize = 2;

thread_local!(static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

#[derive(Default)]
pub struct Contexts {
    /// Each one's device and id, by handle.
    pub live: BTreeMap<usize, (usize, usize)>,
    /// How often each device's primary one is retained. That keeps its handle for good.
    retained: [usize; DEVICES],
}

/// Zero if the thread has none.
pub fn current() -> usize {
    STACK.try_with(|stack| stack.borrow().last().copied()).ok().flatten().unwrap_or(0)
}

pub fn push(handle: usize) {
    STACK.with_borrow_mut(|stack| stack.push(handle));
}

pub fn pop() -> Result<usize> {
    STACK.with_borrow_mut(Vec::pop).ok_or(Error::InvalidContext)
}

pub fn set_current(handle: usize) {
    _ = pop();
    STACK.with_borrow_mut(|stack| stack.extend((handle != 0).then_some(handle)));
}

impl Gpu {
    pub fn device(&self, ordinal: i32) -> Result<usize> {
        self.is_started.then_some(()).ok_or(Error::NotInitialized)?;
        usize::try_from(ordinal).ok().filter(|&it| it < DEVICES).ok_or(Error::InvalidDevice)
    }

    /// A live context's device and id.
    pub fn describe(&self, handle: usize) -> Result<(usize, usize)> {
        self.device(0)?;
        self.contexts.live.get(&handle).copied().ok_or(Error::InvalidContext)
    }

    /// The thread's, if it is live.
    pub fn context(&self) -> Result<usize> {
        self.describe(current()).map(|_| current())
    }

    pub fn create_context(&mut self, ordinal: i32) -> Result<usize> {
        let (device, handle) = (self.device(ordinal)?, self.next_number());
        self.contexts.live.insert(handle, (device, handle));
        Ok(handle)
    }

    /// All that was made in it goes too.
    pub fn destroy_context(&mut self, handle: usize) -> Result<()> {
        self.describe(handle)?;
        self.drain_context(handle)?;
        self.contexts.live.remove(&handle);
        self.memory.free_all_of(handle);
        self.streams.retain(|_, stream| stream.context != handle);
        self.modules.retain(|_, (context, _)| *context != handle);
        Ok(())
    }

    /// Its handle, and whether it is live.
    pub fn primary(&self, ordinal: i32) -> Result<(usize, bool)> {
        let handle = 0x100 * (self.device(ordinal)? + 1);
        Ok((handle, self.contexts.live.contains_key(&handle)))
    }

    pub fn retain_primary(&mut self, ordinal: i32) -> Result<usize> {
        let ((handle, _), id) = (self.primary(ordinal)?, self.next_number());
        self.contexts.live.entry(handle).or_insert((ordinal as usize, id));
        self.contexts.retained[ordinal as usize] += 1;
        Ok(handle)
    }

    pub fn release_primary(&mut self, ordinal: i32) -> Result<()> {
        let retained = self.contexts.retained[self.device(ordinal)?];
        if retained == 1 {
            self.reset_primary(ordinal)?;
        }
        self.contexts.retained[ordinal as usize] =
            retained.checked_sub(1).ok_or(Error::InvalidContext)?;
        Ok(())
    }

    pub fn reset_primary(&mut self, ordinal: i32) -> Result<()> {
        let (handle, is_live) = self.primary(ordinal)?;
        if is_live { self.destroy_context(handle) } else { Ok(()) }
    }
}
