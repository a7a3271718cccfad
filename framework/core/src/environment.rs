//! Adds variables to the environment of a process that may have other threads.

use std::ffi::{CStr, CString, c_char};
use std::sync::atomic::{AtomicPtr, Ordering};

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

/// `setenv` may free the array that another thread's `getenv` is reading. This makes a new array,
/// and leaves the old one as it is.
pub fn set(variables: &[(&str, &str)]) {
    if variables.is_empty() {
        return;
    }
    let is_replaced = |entry: &[u8]| {
        let name = entry.split(|&byte| byte == b'=').next();
        variables.iter().any(|(new, _)| name == Some(new.as_bytes()))
    };
    let new =
        variables.iter().filter_map(|(name, value)| CString::new(format!("{name}={value}")).ok());
    let mut entries = Vec::from_iter(new.map(CString::into_raw));
    // SAFETY: `environ` is null or an array of C strings that ends in null, and a program may point
    // it at another such array, which here is never freed.
    unsafe {
        let shared = AtomicPtr::from_ptr(&raw mut environ);
        let mut old = shared.load(Ordering::Acquire);
        while !old.is_null() && !old.read().is_null() {
            if !is_replaced(CStr::from_ptr(old.read()).to_bytes()) {
                entries.push(old.read());
            }
            old = old.add(1);
        }
        entries.push(std::ptr::null_mut());
        shared.store(entries.leak().as_mut_ptr(), Ordering::Release);
    }
}
