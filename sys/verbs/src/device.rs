//! Devices, and memory that is registered with them.

use crate::{Error, Result, library};
use rdma_core_sys::*;
use rustix::process::{Resource, getrlimit};
use rustix::thread::{CpuSet, sched_getaffinity};
use std::ffi::{CStr, c_int};
use std::io;
use std::ptr::null_mut;
use std::rc::Rc;

/// The names of this machine's devices.
pub fn device_names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    each_device(library()?, |name, _| names.push(name.into()));
    Ok(names)
}

fn each_device(calls: &Functions, mut visit: impl FnMut(&str, *mut ibv_device)) {
    let mut count = 0;
    // SAFETY: the list has `count` devices, which live until it is freed.
    unsafe {
        let list = (calls.ibv_get_device_list)(&mut count);
        if list.is_null() {
            return;
        }
        for &device in std::slice::from_raw_parts(list, count as usize) {
            visit(&CStr::from_ptr((calls.ibv_get_device_name)(device)).to_string_lossy(), device);
        }
        (calls.ibv_free_device_list)(list);
    }
}

/// The cores in one of the kernel's lists, such as `0-3,8`.
fn cores_in(list: &str) -> impl Iterator<Item = usize> {
    let range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten()
}

/// An open device, with one protection domain.
pub struct Device {
    pub name: String,
    pub limits: ibv_device_attr,
    pub(crate) calls: &'static Functions,
    pub(crate) context: *mut ibv_context,
    pub(crate) domain: *mut ibv_pd,
}

/// Who may use registered memory.
#[derive(Clone, Copy)]
pub enum Access {
    Local,
    Remote,
}

impl Device {
    pub fn open(name: &str) -> Result<Rc<Self>> {
        let (calls, name, limits) = (library()?, name.to_owned(), Default::default());
        let mut device = Self { name, limits, calls, context: null_mut(), domain: null_mut() };
        let mut opened = Err(device.failure("find the device", io::ErrorKind::NotFound.into()));
        each_device(calls, |name, listed| {
            if name == device.name {
                // SAFETY: the device is on a live list.
                opened = device.made("open the device", unsafe { (calls.ibv_open_device)(listed) });
            }
        });
        device.context = opened?;
        // SAFETY: the context is open.
        unsafe {
            let status = (calls.ibv_query_device)(device.context, &mut device.limits);
            device.check("read the limits", status)?;
            device.domain = device.made("make a domain", (calls.ibv_alloc_pd)(device.context))?;
        }
        rustix::io::ioctl_fionbio(device.events(), true)
            .map_err(|why| device.failure("listen for events", why.into()))?;
        Ok(Rc::new(device))
    }

    /// Whether it is attached to a core on which this thread may run, or the kernel does not say.
    pub fn is_near(&self) -> bool {
        let path = format!("/sys/class/infiniband/{}/device/local_cpulist", self.name);
        let (list, allowed) = (std::fs::read_to_string(path), sched_getaffinity(None));
        let (Ok(list), Ok(allowed)) = (list, allowed) else { return true };
        cores_in(&list).any(|core| core < CpuSet::MAX_CPU && allowed.is_set(core))
    }

    pub fn has_atomics(&self) -> bool {
        self.limits.atomic_cap != IBV_ATOMIC_NONE
    }

    /// Whether its atomics are atomic with those of the CPU and of other devices.
    pub fn has_global_atomics(&self) -> bool {
        self.limits.atomic_cap == IBV_ATOMIC_GLOB
    }

    /// # Safety
    /// Whoever is given the keys may read and write the memory until the region is dropped.
    pub unsafe fn register(
        self: &Rc<Self>,
        base: *mut u8,
        bytes: usize,
        access: Access,
    ) -> Result<MemoryRegion> {
        // SAFETY: the caller's promise.
        let raw =
            unsafe { (self.calls.ibv_reg_mr)(self.domain, base.cast(), bytes, self.flags(access)) };
        let raw = self.made("register memory", raw).map_err(|error| self.pinning(error, bytes))?;
        // SAFETY: the region was just made.
        let ibv_mr { lkey, rkey, .. } = unsafe { *raw };
        Ok(MemoryRegion { local_key: lkey, remote_key: rkey, raw, device: self.clone() })
    }

    /// Puts a lack of memory down to the locked-memory limit, if there is one.
    pub(crate) fn pinning(&self, error: Error, bytes: usize) -> Error {
        match (&error, getrlimit(Resource::Memlock).current) {
            (Error::Call { cause, .. }, Some(limit))
                if matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM)) =>
            {
                Error::LockedMemory { device: self.name.clone(), bytes, limit: limit >> 10 }
            }
            _ => error,
        }
    }

    pub(crate) fn flags(&self, access: Access) -> u32 {
        let atomic = if self.has_atomics() { IBV_ACCESS_REMOTE_ATOMIC } else { 0 };
        IBV_ACCESS_LOCAL_WRITE
            | match access {
                Access::Local => 0,
                Access::Remote => IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | atomic,
            }
    }

    #[inline]
    pub(crate) fn ops(&self) -> &ibv_context_ops {
        // SAFETY: the context is open, and its table does not change.
        unsafe { &(*self.context).ops }
    }

    /// For a call that returns an object, or null and sets `errno`.
    pub(crate) fn made<T>(&self, action: &'static str, object: *mut T) -> Result<*mut T> {
        match object.is_null() {
            true => Err(self.failure(action, io::Error::last_os_error())),
            false => Ok(object),
        }
    }

    /// For a call that returns an error number.
    #[inline]
    pub(crate) fn check(&self, action: &'static str, status: c_int) -> Result<()> {
        match status {
            0 => Ok(()),
            -1 => Err(self.failure(action, io::Error::last_os_error())),
            _ => Err(self.failure(action, io::Error::from_raw_os_error(status.abs()))),
        }
    }

    #[cold]
    pub(crate) fn failure(&self, action: &'static str, cause: io::Error) -> Error {
        Error::Call { action, device: self.name.clone(), cause }
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // SAFETY: every object of the device holds it, so none is left.
        unsafe {
            if !self.domain.is_null() {
                (self.calls.ibv_dealloc_pd)(self.domain);
            }
            if !self.context.is_null() {
                (self.calls.ibv_close_device)(self.context);
            }
        }
    }
}

/// Pinned memory.
pub struct MemoryRegion {
    pub local_key: u32,
    pub remote_key: u32,
    raw: *mut ibv_mr,
    device: Rc<Device>,
}

impl Drop for MemoryRegion {
    fn drop(&mut self) {
        // SAFETY: it is registered, and not used again.
        unsafe { (self.device.calls.ibv_dereg_mr)(self.raw) };
    }
}

#[test]
fn a_list_of_cores_has_ranges_and_single_ones() {
    assert_eq!(Vec::from_iter(cores_in("0-2,8,64-65\n")), [0, 1, 2, 8, 64, 65]);
}
