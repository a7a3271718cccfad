//! Completion queues, and sleeping on them.

use crate::{Device, Result};
use rdma_core_sys::*;
use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd};
use std::ptr::null_mut;
use std::rc::Rc;

/// The end of a request. If it failed, only its id and queue pair mean anything.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Completion(ibv_wc);

impl Completion {
    pub fn id(&self) -> u64 {
        self.0.wr_id
    }

    pub fn queue_pair(&self) -> u32 {
        self.0.qp_num
    }

    pub fn bytes(&self) -> usize {
        self.0.byte_len as usize
    }

    pub fn succeeded(&self) -> bool {
        self.0.status == IBV_WC_SUCCESS
    }

    /// The status, in the library's words.
    pub fn status(&self, device: &Device) -> String {
        // SAFETY: the library has a static string for any number.
        let words = unsafe { CStr::from_ptr((device.calls.ibv_wc_status_str)(self.0.status)) };
        let ibv_wc { status, vendor_err, .. } = self.0;
        format!("{} (status {status}, vendor code {vendor_err:#x})", words.to_string_lossy())
    }
}

/// Its descriptor becomes readable at the first completion after [`Self::arm`].
pub struct CompletionQueue {
    pub(crate) raw: *mut ibv_cq,
    channel: *mut ibv_comp_channel,
    device: Rc<Device>,
}

impl CompletionQueue {
    pub fn new(device: &Rc<Device>, entries: usize) -> Result<Rc<Self>> {
        let (calls, context, action) = (device.calls, device.context, "make a completion queue");
        // SAFETY: the context is open.
        let channel = device.made(action, unsafe { (calls.ibv_create_comp_channel)(context) })?;
        let mut queue = Self { raw: null_mut(), channel, device: device.clone() };
        rustix::io::ioctl_fionbio(&queue, true)
            .map_err(|why| device.failure(action, why.into()))?;
        // SAFETY: so is the channel.
        let raw = unsafe { (calls.ibv_create_cq)(context, entries as _, null_mut(), channel, 0) };
        queue.raw =
            device.made(action, raw).map_err(|error| device.pinning(error, 64 * entries))?;
        Ok(Rc::new(queue))
    }

    /// Fills the start of `room`, and says how much of it.
    #[inline]
    pub fn poll(&self, room: &mut [Completion]) -> Result<usize> {
        let poll = self.device.ops().poll_cq.expect("every provider polls");
        // SAFETY: the queue is live, and `room` is that long.
        let count = unsafe { poll(self.raw, room.len() as _, room.as_mut_ptr().cast()) };
        self.device.check("poll a completion queue", count.min(0))?;
        Ok(count as usize)
    }

    /// Forgets past events and asks for the next. Poll once more before sleeping.
    pub fn arm(&self) -> Result<()> {
        let (calls, mut queue, mut context) = (self.device.calls, null_mut(), null_mut());
        let notify = self.device.ops().req_notify_cq.expect("every provider notifies");
        // SAFETY: the queue and its channel are live.
        unsafe {
            while (calls.ibv_get_cq_event)(self.channel, &mut queue, &mut context) == 0 {
                (calls.ibv_ack_cq_events)(queue, 1);
            }
            self.device.check("arm a completion queue", notify(self.raw, 0))
        }
    }
}

impl AsFd for CompletionQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel lives as long as `self`.
        unsafe { BorrowedFd::borrow_raw((*self.channel).fd) }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: every queue pair that uses it holds it, so none is left.
        unsafe {
            if !self.raw.is_null() {
                (self.device.calls.ibv_destroy_cq)(self.raw);
            }
            (self.device.calls.ibv_destroy_comp_channel)(self.channel);
        }
    }
}
