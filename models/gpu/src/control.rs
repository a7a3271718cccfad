//! What only a model offers: counts for tests, failures on demand, and an adapter's view of device memory.

use crate::{Kind, gpu, text};
use std::collections::HashMap;
use std::ffi::c_char;

#[derive(Default)]
pub struct Control {
    calls: HashMap<&'static str, u64>,
    /// Part of a name, and the status of the calls that have it.
    failure: Option<(String, i32)>,
    /// That have been copied from or to the host's memory.
    pub host_bytes: usize,
    pub most_busy_streams: usize,
}

impl Control {
    /// Returns the status, if the call is to fail.
    pub fn note_call(&mut self, name: &'static str) -> Option<i32> {
        *self.calls.entry(name).or_default() += 1;
        self.failure.as_ref().filter(|(part, _)| name.contains(part)).map(|&(_, status)| status)
    }
}

/// How many calls there have been with `part` in their names.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_model_calls(part: *const c_char) -> u64 {
    // SAFETY: the caller passes a string.
    let part = unsafe { text(part) };
    gpu().control.calls.iter().filter(|(name, _)| name.contains(part)).map(|(_, count)| count).sum()
}

/// Has the calls with `part` in their names fail with `status`, until this is called with zero.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_model_fail(part: *const c_char, status: i32) {
    // SAFETY: the caller passes a string.
    gpu().control.failure = (status != 0).then(|| (unsafe { text(part) }.into(), status));
}

/// `host_bytes`, `held_bytes` of any kind, `contexts`, or `busy_streams` at most since it was last asked for.
#[unsafe(no_mangle)]
unsafe extern "C" fn gpu_model_figure(name: *const c_char) -> u64 {
    let gpu = &mut *gpu();
    // SAFETY: the caller passes a string.
    let figure = match unsafe { text(name) } {
        "host_bytes" => gpu.control.host_bytes,
        "held_bytes" => gpu.memory.allocations.values().map(|it| it.len).sum(),
        "contexts" => gpu.contexts.live.len(),
        "busy_streams" => std::mem::take(&mut gpu.control.most_busy_streams),
        other => crate::undefined(&format!("there is no figure {other}")),
    };
    figure as u64
}

/// Where the CPU can reach `len` bytes of device memory, or null if they are not that.
#[unsafe(no_mangle)]
extern "C" fn gpu_model_view(address: usize, len: usize) -> *mut u8 {
    let found = gpu()
        .memory
        .resolve(address, len)
        .ok()
        .filter(|(_, kind)| kind.is_some_and(Kind::is_on_device));
    found.map_or(std::ptr::null_mut(), |(view, _)| view)
}
