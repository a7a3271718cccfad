//! Noticing `hipDeviceReset`, which ends Tutti's streams and memory and of which HIP keeps no count.

use crate::runtime::{Runtime, call};
use hip_sys::hipSuccess;
use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};
use tutti_abi::Error;
use tutti_abi::accelerator::Context;

/// Odd, so that the program is unlikely to put the same at the same address.
const SENTINEL_BYTES: usize = 4099;

/// The start and length of an allocation.
type Extent = (usize, usize);

/// For each device, a count of its resets and an allocation that the next one will free.
#[derive(Default)]
pub struct Resets(Mutex<BTreeMap<u32, (u64, Option<Extent>)>>);

fn extent_at(runtime: Runtime<'_>, address: usize) -> Option<Extent> {
    let (mut start, mut len) = (0, 0);
    // SAFETY: any address may be asked about.
    let status = unsafe { (runtime.hip.hipMemGetAddressRange)(&mut start, &mut len, address) };
    if status != hipSuccess {
        runtime.forget_failure();
    }
    (status == hipSuccess).then_some((start, len))
}

impl Resets {
    pub fn context_of(&self, runtime: Runtime<'_>, device: i32) -> Result<Context, Error> {
        let (device, mut all) =
            (device as u32, self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let (generation, sentinel) = all.entry(device).or_default();
        if sentinel.is_none_or(|known| extent_at(runtime, known.0) != Some(known)) {
            *generation += 1;
            *sentinel = runtime.on(device, |runtime| {
                let mut address = null_mut();
                call!(runtime, hipMalloc(&mut address, SENTINEL_BYTES))?;
                Ok(extent_at(runtime, address.addr()))
            })?;
        }
        Ok(Context { device, generation: *generation, ..Context::default() })
    }
}
