//! A device's asynchronous events: what goes wrong with no request to report it.

use crate::Device;
use rdma_core_sys::*;
use std::ffi::CStr;
use std::os::fd::BorrowedFd;

/// An event that the user should hear of.
pub struct Trouble {
    /// As in "mlx5_0:1 reports: port error".
    pub words: String,
    /// Whether completions may never come again. A port that is down may come back.
    pub is_fatal: bool,
}

impl Device {
    /// Readable while there are events.
    pub fn events(&self) -> BorrowedFd<'_> {
        // SAFETY: the context is open, and keeps the descriptor open.
        unsafe { BorrowedFd::borrow_raw((*self.context).async_fd) }
    }

    /// Reads events up to the next that is trouble. It never waits, but is a system call.
    pub fn next_trouble(&self) -> Option<Trouble> {
        let mut event = ibv_async_event::default();
        // SAFETY: the context is open. The event was zeroed, so any member of its union can be
        // read, and the library has a static string for any kind.
        unsafe {
            while (self.calls.ibv_get_async_event)(self.context, &mut event) == 0 {
                (self.calls.ibv_ack_async_event)(&mut event);
                let (port, is_fatal) = match event.event_type {
                    IBV_EVENT_PORT_ERR | IBV_EVENT_LID_CHANGE => {
                        (format!(":{}", event.element.port_num), false)
                    }
                    IBV_EVENT_DEVICE_FATAL | IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => {
                        (String::new(), true)
                    }
                    _ => continue,
                };
                let kind = CStr::from_ptr((self.calls.ibv_event_type_str)(event.event_type));
                let words = format!("{}{port} reports: {}", self.name, kind.to_string_lossy());
                return Some(Trouble { words, is_fatal });
            }
        }
        None
    }
}
