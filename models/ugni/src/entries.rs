//! The C interface. A handle is a number with a mark of its kind, so a wrong one is refused.

use crate::datagram::Posted;
use crate::nic::{self, Endpoint, Nic};
use crate::queue::{self, Queue, Status};
use crate::{faults, memory, smsg, wire};
use std::ffi::c_void;
use ugni_sys::*;

const DOMAIN: usize = 1 << 40;
const NIC: usize = 2 << 40;
const QUEUES: usize = 3 << 40;
const ENDPOINTS: usize = 4 << 40;

type Answer = Result<(), Code>;

fn index(handle: Handle, first: usize, count: usize) -> Result<usize, Code> {
    Some(handle.addr().wrapping_sub(first)).filter(|&index| index < count).ok_or(RC_INVALID_PARAM)
}

fn on_nic(handle: Handle, body: impl FnOnce(&mut Nic) -> Answer) -> Answer {
    index(handle, NIC, 1)?;
    nic::with(body).unwrap_or(Err(RC_INVALID_STATE))
}

fn on_endpoint(handle: Handle, body: impl FnOnce(&mut Nic, usize) -> Answer) -> Answer {
    on_nic(NIC as Handle, |nic| body(nic, index(handle, ENDPOINTS, nic.endpoints.len())?))
}

fn queue_of(nic: &Nic, handle: Handle) -> Result<usize, Code> {
    index(handle, QUEUES, nic.queues.len())
}

/// # Safety
/// `place` is null, or can be written.
unsafe fn put<T>(place: *mut T, value: T) -> Answer {
    // SAFETY: the caller's promise.
    unsafe { place.as_mut() }.map(|place| *place = value).ok_or(RC_INVALID_PARAM)
}

/// A panic is a broken rule that no code stands for. It ends the process, as the hardware may.
macro_rules! entries {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unused_unsafe)]
        unsafe extern "C" fn $name($($argument: $kind),*) -> Code {
            // SAFETY: pointers are as uGNI's interface asks.
            let answer = std::panic::catch_unwind(|| -> Answer { unsafe { $body } });
            answer.unwrap_or_else(|_| std::process::abort()).err().unwrap_or(RC_SUCCESS)
        }
    )*};
}

entries! {
    fn GNI_GetPtag(_device: u32, cookie: u32, ptag: *mut u8) {
        faults::check_cookie(cookie)?;
        put(ptag, 1)
    }

    fn GNI_GetJobResInfo(_device: u32, _ptag: u8, resource: u32, found: *mut JobResources) {
        let limit = (resource == JOB_RES_MDD).then(faults::most_registrations).ok_or(RC_INVALID_PARAM)?;
        put(found, JobResources { used: 0, limit: limit as u64 })
    }

    fn GNI_CdmCreate(instance: u32, _ptag: u8, cookie: u32, _modes: u32, domain: *mut Handle) {
        faults::check_cookie(cookie)?;
        nic::create(instance).and_then(|()| put(domain, DOMAIN as Handle))
    }

    fn GNI_CdmAttach(domain: Handle, device: u32, address: *mut u32, handle: *mut Handle) {
        index(domain, DOMAIN, 1)?;
        on_nic(NIC as Handle, |nic| match (device, std::mem::replace(&mut nic.attached, true)) {
            (0, false) => wire::start(nic.instance).map_err(|_| RC_INVALID_STATE),
            (0, true) => Err(RC_INVALID_STATE),
            _ => Err(RC_NO_MATCH),
        })?;
        put(address, wire::ADDRESS).and(put(handle, NIC as Handle))
    }

    fn GNI_CdmDestroy(domain: Handle) {
        index(domain, DOMAIN, 1).map(|_| nic::destroy())
    }

    fn GNI_CqCreate(nic: Handle, entries: u32, _delay: u32, mode: u32, handler: *const c_void, _context: *mut c_void, queue: *mut Handle) {
        if entries == 0 || mode != CQ_NOBLOCK || !handler.is_null() {
            return Err(RC_INVALID_PARAM);
        }
        on_nic(nic, |nic| {
            nic.queues.push(Queue::new(entries as usize));
            put(queue, (QUEUES + nic.queues.len() - 1) as Handle)
        })
    }

    fn GNI_CqGetEvent(queue: Handle, entry: *mut u64) {
        on_nic(NIC as Handle, |nic| {
            let queue = queue_of(nic, queue)?;
            nic.take_credits(queue);
            let (code, found) = nic.queues[queue].pop();
            put(entry, found).and(if code == RC_SUCCESS { Ok(()) } else { Err(code) })
        })
    }

    fn GNI_GetCompleted(queue: Handle, entry: u64, descriptor: *mut *mut PostDescriptor) {
        on_nic(NIC as Handle, |nic| {
            queue_of(nic, queue)?;
            let address = nic.completed.try_remove(queue::data(entry) as usize).ok_or(RC_DESCRIPTOR_ERROR)?;
            put(descriptor, address as *mut _)?;
            if queue::status(entry) == 0 { Ok(()) } else { Err(RC_TRANSACTION_ERROR) }
        })
    }

    fn GNI_CqErrorRecoverable(entry: u64, recoverable: *mut u32) {
        put(recoverable, (queue::status(entry) == Status::Dropped as u64).into())
    }

    fn GNI_CqErrorStr(entry: u64, room: *mut c_void, len: u32) {
        let text = format!("{}\0", queue::words(entry));
        (text.len() <= len as usize).then(|| memory::write(room as u64, text.as_bytes())).ok_or(RC_SIZE_ERROR)
    }

    fn GNI_MemRegister(nic: Handle, start: u64, len: u64, events: Handle, flags: u32, _vmdh: u32, handle: *mut MemHandle) {
        on_nic(nic, |nic| {
            let queue = (!events.is_null()).then(|| queue_of(nic, events)).transpose()?;
            queue.map(|queue| nic.queues[queue].dedicate(true)).transpose()?;
            put(handle, nic.memory.add(start, len, flags, queue)?)
        })
    }

    fn GNI_MemDeregister(nic: Handle, handle: *mut MemHandle) {
        on_nic(nic, |nic| nic.memory.remove(*handle.as_ref().ok_or(RC_INVALID_PARAM)?))
    }

    fn GNI_EpCreate(nic: Handle, events: Handle, endpoint: *mut Handle) {
        on_nic(nic, |nic| {
            let queue = queue_of(nic, events)?;
            nic.queues[queue].dedicate(false)?;
            nic.endpoints.push(Endpoint { queue, peer: None, event_data: None, channel: None });
            put(endpoint, (ENDPOINTS + nic.endpoints.len() - 1) as Handle)
        })
    }

    fn GNI_EpBind(endpoint: Handle, address: u32, instance: u32) {
        on_endpoint(endpoint, |nic, end| match nic.endpoints[end].peer.replace(instance) {
            None if address == wire::ADDRESS => Ok(()),
            _ => Err(RC_INVALID_PARAM),
        })
    }

    fn GNI_EpSetEventData(endpoint: Handle, _local: u32, remote: u32) {
        on_endpoint(endpoint, |nic, end| {
            nic.endpoints[end].event_data = Some(remote);
            Ok(())
        })
    }

    fn GNI_EpPostDataWId(endpoint: Handle, data: *const c_void, len: u16, room: *mut c_void, size: u16, id: u64) {
        on_endpoint(endpoint, |nic, endpoint| {
            let (data, room) = (memory::read(data as u64, len.into()), (room as u64, size.into()));
            nic.post_datagram(Posted { endpoint, id, peer: nic.endpoints[endpoint].peer, data, room, ended: None })
        })
    }

    fn GNI_PostDataProbeById(nic: Handle, id: *mut u64) {
        on_nic(nic, |nic| put(id, nic.datagrams.probe()?))
    }

    // Only for a datagram that has ended: it does not wait for another.
    fn GNI_EpPostDataWaitById(endpoint: Handle, id: u64, _timeout: u32, state: *mut u32, address: *mut u32, instance: *mut u32) {
        on_endpoint(endpoint, |nic, endpoint| {
            let (found, from) = nic.datagrams.collect(endpoint, id)?;
            put(state, found).and(put(address, wire::ADDRESS)).and(put(instance, from))
        })
    }

    fn GNI_SmsgBufferSizeNeeded(attr: *const SmsgAttr, bytes: *mut u32) {
        put(bytes, smsg::mailbox_bytes(attr.as_ref().ok_or(RC_INVALID_PARAM)?)?)
    }

    fn GNI_SmsgInit(endpoint: Handle, local: *const SmsgAttr, remote: *const SmsgAttr) {
        let (&local, &remote) = local.as_ref().zip(remote.as_ref()).ok_or(RC_INVALID_PARAM)?;
        on_endpoint(endpoint, |nic, end| nic.open_channel(end, local, remote))
    }

    fn GNI_SmsgSetMaxRetrans(nic: Handle, count: u16) {
        on_nic(nic, |nic| {
            nic.most_retransmits = count;
            Ok(())
        })
    }

    fn GNI_SmsgSendWTag(endpoint: Handle, header: *const c_void, header_len: u32, data: *const c_void, len: u32, id: u32, tag: u8) {
        let header = memory::read(header as u64, header_len.into());
        on_endpoint(endpoint, |nic, end| nic.send_message(end, header, (data as u64, len.into()), id, tag))
    }

    fn GNI_SmsgGetNextWTag(endpoint: Handle, message: *mut *mut c_void, tag: *mut u8) {
        on_endpoint(endpoint, |nic, end| {
            let (address, found) = nic.next_message(end, *tag.as_ref().ok_or(RC_INVALID_PARAM)?)?;
            put(message, address as *mut _).and(put(tag, found))
        })
    }

    fn GNI_SmsgRelease(endpoint: Handle) {
        on_endpoint(endpoint, Nic::release_message)
    }

    fn GNI_PostFma(endpoint: Handle, post: *mut PostDescriptor) {
        let descriptor = *post.as_ref().ok_or(RC_INVALID_PARAM)?;
        on_endpoint(endpoint, |nic, end| nic.post(end, None, post as usize, descriptor))
    }

    fn GNI_PostRdma(endpoint: Handle, post: *mut PostDescriptor) {
        let descriptor = *post.as_ref().ok_or(RC_INVALID_PARAM)?;
        on_endpoint(endpoint, |nic, end| {
            nic.post(end, Some(queue_of(nic, descriptor.src_cq_hndl as Handle)?), post as usize, descriptor)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn gni_cq_get_status(entry: u64) -> u64 {
    queue::status(entry)
}

#[unsafe(no_mangle)]
extern "C" fn gni_cq_get_rem_inst_id(entry: u64) -> u64 {
    queue::data(entry).into()
}

#[unsafe(no_mangle)]
extern "C" fn gni_cq_get_msg_id(entry: u64) -> u64 {
    queue::data(entry).into()
}

#[unsafe(no_mangle)]
extern "C" fn gni_cq_overrun(entry: u64) -> u64 {
    (entry & queue::OVERRUN != 0).into()
}
