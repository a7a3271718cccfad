//! uGNI behind safe types. Queues and endpoints last as long as the domain, which ends them all.

use crate::params::Params;
use std::ffi::CStr;
use std::ptr::null_mut;
use std::rc::Rc;
use ugni_sys::*;

/// A call that failed.
#[derive(Debug)]
pub struct Failure(pub &'static str, pub Code);

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} gave {}", self.0, code_name(self.1))
    }
}

impl std::error::Error for Failure {}

pub type Result<T> = std::result::Result<T, Failure>;

/// Calls the library. Handles must be the library's own, and pointers valid for the call.
macro_rules! call {
    ($library:expr, $name:ident($($argument:expr),*)) => {{
        let function = $library.$name;
        #[allow(unused_unsafe)]
        // SAFETY: handles come only from the library, and each user of this lends live pointers.
        match unsafe { function($($argument),*) } {
            RC_SUCCESS => Ok(()),
            code => Err(Failure(stringify!($name), code)),
        }
    }};
}

/// `None` for the one code that means "not now".
fn unless<T>(not_now: Code, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Failure(_, code)) if code == not_now => Ok(None),
        other => other.map(Some),
    }
}

/// How to reach a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub nic: u32,
    pub instance: u32,
}

pub struct Device {
    library: Library,
    domain: Handle,
    nic: Handle,
    pub address: Address,
    /// Registrations that the job may have on this host, if the library says.
    pub job_registrations: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Queue(Handle);

#[derive(Clone, Copy)]
pub struct Endpoint(Handle);

/// A completion queue's entry.
#[derive(Clone, Copy)]
pub enum Event {
    Entry(u64),
    Overrun,
}

/// How a datagram has ended.
pub enum Datagram {
    Paired(Address),
    /// The other side had nothing posted for it, as when it is computing.
    TimedOut,
    Failed,
}

/// The first number in one of the launcher's variables.
fn from_launcher<T: std::str::FromStr>(name: &str) -> Option<T> {
    std::env::var(name).ok()?.split([':', ',']).next()?.parse().ok()
}

impl Device {
    pub fn open(params: &Params) -> std::result::Result<Rc<Self>, tutti_abi::Error> {
        // SAFETY: the user says that it is uGNI.
        let library = unsafe { Library::open(&params.library) }
            .map_err(|error| format!("{error}. Set btl_ugni_library to the path of libugni"))?;
        let device = from_launcher("PMI_GNI_DEV_ID").unwrap_or(0);
        // Slurm sets only the second.
        let cookie =
            ["PMI_GNI_COOKIE", "CRAY_COOKIES"].into_iter().find_map(from_launcher).unwrap_or(0);
        let mut ptag = 0;
        match from_launcher("PMI_GNI_PTAG") {
            Some(given) => ptag = given,
            None => call!(library, GNI_GetPtag(device, cookie, &mut ptag)).map_err(|error| {
                format!("{error} for cookie {cookie}. The launcher must set PMI_GNI_COOKIE or CRAY_COOKIES")
            })?,
        }
        let modes = CDM_MODE_FORK_PARTCOPY
            | CDM_MODE_ERR_NO_KILL
            | CDM_MODE_FAST_DATAGRAM_POLL
            | CDM_MODE_MDD_SHARED
            | CDM_MODE_FMA_SHARED
            | CDM_MODE_FMA_SMALL_WINDOW;
        let (mut domain, mut nic, mut resources) =
            (null_mut(), null_mut(), JobResources::default());
        // Made of the process id, so that two jobs on a host cannot collide.
        let mut address = Address { nic: 0, instance: std::process::id() << 8 };
        call!(library, GNI_CdmCreate(address.instance, ptag, cookie, modes, &mut domain))?;
        call!(library, GNI_CdmAttach(domain, device, &mut address.nic, &mut nic))?;
        call!(library, GNI_SmsgSetMaxRetrans(nic, params.smsg_max_retries as u16))?;
        let asked = call!(library, GNI_GetJobResInfo(device, ptag, JOB_RES_MDD, &mut resources));
        Ok(Rc::new(Self {
            library,
            domain,
            nic,
            address,
            job_registrations: asked.ok().map(|()| resources.limit),
        }))
    }

    pub fn queue(&self, entries: usize) -> Result<Queue> {
        let mut queue = null_mut();
        call!(
            self.library,
            GNI_CqCreate(
                self.nic,
                entries as u32,
                0,
                CQ_NOBLOCK,
                std::ptr::null(),
                null_mut(),
                &mut queue
            )
        )?;
        Ok(Queue(queue))
    }

    pub fn event(&self, queue: Queue) -> Result<Option<Event>> {
        let mut entry = 0;
        match call!(self.library, GNI_CqGetEvent(queue.0, &mut entry)) {
            Err(Failure(_, RC_NOT_DONE)) => Ok(None),
            Err(Failure(_, RC_ERROR_RESOURCE)) => Ok(Some(Event::Overrun)),
            Ok(()) | Err(Failure(_, RC_TRANSACTION_ERROR)) => {
                Ok(Some(if self.field(self.library.gni_cq_overrun, entry) != 0 {
                    Event::Overrun
                } else {
                    Event::Entry(entry)
                }))
            }
            Err(other) => Err(other),
        }
    }

    fn field(&self, accessor: unsafe extern "C" fn(u64) -> u64, entry: u64) -> u64 {
        // SAFETY: the accessors only pick bits out of a number.
        unsafe { accessor(entry) }
    }

    pub fn sender(&self, entry: u64) -> u64 {
        self.field(self.library.gni_cq_get_rem_inst_id, entry)
    }

    pub fn message_id(&self, entry: u64) -> usize {
        self.field(self.library.gni_cq_get_msg_id, entry) as usize
    }

    /// For an entry of failed work: the library's words, and whether another attempt may help.
    pub fn error_in(&self, entry: u64) -> Option<(String, bool)> {
        (self.field(self.library.gni_cq_get_status, entry) != 0).then(|| {
            let (mut words, mut recoverable) = ([0u8; 256], 0);
            let _ = call!(self.library, GNI_CqErrorStr(entry, words.as_mut_ptr().cast(), 255));
            let _ = call!(self.library, GNI_CqErrorRecoverable(entry, &mut recoverable));
            (
                CStr::from_bytes_until_nul(&words).unwrap_or_default().to_string_lossy().into(),
                recoverable != 0,
            )
        })
    }

    /// The `post_id` of the post that an entry is about.
    pub fn completed(&self, queue: Queue, entry: u64) -> Result<usize> {
        let mut post = null_mut();
        unless(
            RC_TRANSACTION_ERROR,
            call!(self.library, GNI_GetCompleted(queue.0, entry, &mut post)),
        )?;
        // SAFETY: it is a descriptor that was posted, which stays in place until now.
        Ok(unsafe { (*post).post_id } as usize)
    }

    /// `events` is for mailboxes.
    ///
    /// # Safety
    /// Peers may read and write the memory, as `flags` allow, for as long as they know the handle.
    pub unsafe fn register(
        self: &Rc<Self>,
        start: u64,
        len: usize,
        flags: u32,
        events: Option<Queue>,
    ) -> Result<Registration> {
        let (mut handle, events) =
            (MemHandle::default(), events.map_or(null_mut(), |queue| queue.0));
        call!(
            self.library,
            GNI_MemRegister(self.nic, start, len as u64, events, flags, u32::MAX, &mut handle)
        )?;
        Ok(Registration { handle, device: self.clone() })
    }

    /// Bound to a peer, which sees `event_data` in its remote events, or else a wildcard.
    pub fn endpoint(&self, queue: Queue, bound: Option<(Address, u32)>) -> Result<Endpoint> {
        let mut endpoint = null_mut();
        call!(self.library, GNI_EpCreate(self.nic, queue.0, &mut endpoint))?;
        if let Some((peer, event_data)) = bound {
            call!(self.library, GNI_EpBind(endpoint, peer.nic, peer.instance))?;
            call!(self.library, GNI_EpSetEventData(endpoint, 0, event_data))?;
        }
        Ok(Endpoint(endpoint))
    }

    /// Offers the first of `exchange`, and asks for the peer's in the second.
    ///
    /// # Safety
    /// It stays in place until the datagram is collected.
    pub unsafe fn post_datagram<T>(
        &self,
        endpoint: Endpoint,
        exchange: *mut [T; 2],
        id: u64,
    ) -> Result<()> {
        let (ours, len) = (exchange.cast::<T>(), size_of::<T>() as u16);
        call!(
            self.library,
            GNI_EpPostDataWId(endpoint.0, ours.cast(), len, ours.add(1).cast(), len, id)
        )
    }

    /// The id of a datagram that has ended.
    pub fn ended_datagram(&self) -> Result<Option<u64>> {
        let mut id = 0;
        unless(
            RC_NO_MATCH,
            call!(self.library, GNI_PostDataProbeById(self.nic, &mut id)).map(|()| id),
        )
    }

    /// For a datagram that a probe has named. It waits, since the probe may be a little early.
    pub fn collect_datagram(&self, endpoint: Endpoint, id: u64) -> Result<Datagram> {
        let (mut state, mut from) = (0, Address { nic: 0, instance: 0 });
        call!(
            self.library,
            GNI_EpPostDataWaitById(
                endpoint.0,
                id,
                u32::MAX,
                &mut state,
                &mut from.nic,
                &mut from.instance
            )
        )?;
        Ok(match state {
            POST_COMPLETED => Datagram::Paired(from),
            POST_TIMEOUT => Datagram::TimedOut,
            _ => Datagram::Failed,
        })
    }

    pub fn mailbox_bytes(&self, mailbox: &SmsgAttr) -> Result<u32> {
        let mut bytes = 0;
        call!(self.library, GNI_SmsgBufferSizeNeeded(mailbox, &mut bytes)).map(|()| bytes)
    }

    pub fn join_mailboxes(
        &self,
        endpoint: Endpoint,
        ours: &SmsgAttr,
        theirs: &SmsgAttr,
    ) -> Result<()> {
        call!(self.library, GNI_SmsgInit(endpoint.0, ours, theirs))
    }

    /// Returns whether there was credit.
    ///
    /// # Safety
    /// If so, `message` stays in place until its local event.
    pub unsafe fn send(
        &self,
        endpoint: Endpoint,
        message: &[u8],
        id: usize,
        tag: u8,
    ) -> Result<bool> {
        let (data, len) = (message.as_ptr().cast(), message.len() as u32);
        let sent = call!(
            self.library,
            GNI_SmsgSendWTag(endpoint.0, std::ptr::null(), 0, data, len, id as u32, tag)
        );
        Ok(unless(RC_NOT_DONE, sent)?.is_some())
    }

    /// Shows the tag and bytes of the next message to `read`, and releases it. Every message begins
    /// with the length of the rest, in four bytes.
    pub fn receive<T>(
        &self,
        endpoint: Endpoint,
        read: impl FnOnce(u8, &[u8]) -> T,
    ) -> Result<Option<T>> {
        let (mut message, mut tag) = (null_mut(), SMSG_ANY_TAG);
        let next = call!(self.library, GNI_SmsgGetNextWTag(endpoint.0, &mut message, &mut tag));
        let Some(()) = unless(RC_NOT_DONE, next)? else { return Ok(None) };
        // SAFETY: the message is whole, and stays so until it is released.
        let bytes = unsafe {
            let len = u32::from_le_bytes(message.cast::<[u8; 4]>().read());
            std::slice::from_raw_parts(message.cast::<u8>().add(4), len as usize)
        };
        let result = read(tag, bytes);
        call!(self.library, GNI_SmsgRelease(endpoint.0)).map(|()| Some(result))
    }

    /// Returns whether there was room.
    ///
    /// # Safety
    /// If so, the descriptor and the memory that it names stay in place until it has completed.
    pub unsafe fn post(
        &self,
        endpoint: Endpoint,
        queue: Queue,
        post: &mut PostDescriptor,
    ) -> Result<bool> {
        post.src_cq_hndl = queue.0 as usize;
        let posted = match post.post_type {
            POST_RDMA_PUT | POST_RDMA_GET => call!(self.library, GNI_PostRdma(endpoint.0, post)),
            _ => call!(self.library, GNI_PostFma(endpoint.0, post)),
        };
        Ok(unless(RC_ERROR_RESOURCE, posted)?.is_some())
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        let _ = call!(self.library, GNI_CdmDestroy(self.domain));
    }
}

pub struct Registration {
    pub handle: MemHandle,
    device: Rc<Device>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = call!(self.device.library, GNI_MemDeregister(self.device.nic, &mut self.handle));
    }
}
