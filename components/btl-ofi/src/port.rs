//! A reliable datagram endpoint, and the objects that it needs.

use crate::search::Found;
use ofi_sys::*;
use slab::Slab;
use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;

/// Whether the provider has taken an operation. If not, its queue must be read before another try.
pub type Posted = Result<bool, String>;

/// Memory of this process, as the provider is told of it.
#[derive(Clone, Copy)]
pub struct Local {
    pub base: *mut u8,
    pub len: usize,
    pub descriptor: Handle,
}

#[derive(Clone, Copy)]
pub struct Remote {
    pub peer: Address,
    pub address: u64,
    pub key: u64,
}

#[derive(Default)]
pub struct Facts {
    pub longest_inject: usize,
    pub longest_message: usize,
    pub most_receives: usize,
    pub can_get: bool,
    pub can_put: bool,
    pub has_atomics: bool,
    pub reaches_devices: bool,
    /// Whether even a message's buffer must be registered.
    pub registers_buffers: bool,
    /// Otherwise a remote address is an offset in its region.
    pub has_virtual_addresses: bool,
}

pub struct Port {
    pub facts: Facts,
    pub found: Found,
    fabric: *mut Fabric,
    domain: *mut Domain,
    vector: *mut Vector,
    queue: *mut Queue,
    endpoint: *mut Endpoint,
    /// The queue's descriptor, if it has one.
    wait: Option<c_int>,
    memory_mode: c_int,
    registered: Slab<*mut Memory>,
}

/// Calls an entry of an object's table.
macro_rules! call {
    ($object:expr, $table:ident.$entry:ident($($argument:expr),*)) => {
        ((*(*$object).$table).$entry)($object.cast(), $($argument),*)
    };
}

impl Port {
    /// `peers` is how many there may be, and `completions` how many may wait to be read.
    pub fn open(found: Found, peers: usize, completions: usize) -> Result<Self, String> {
        let (fabric, domain, vector, queue, endpoint, facts, registered) = Default::default();
        let mut port = Self {
            facts,
            found,
            fabric,
            domain,
            vector,
            queue,
            endpoint,
            wait: None,
            memory_mode: 0,
            registered,
        };
        // SAFETY: the library filled the info in, and each object is used only after it has been made.
        unsafe { port.make_objects(peers, completions)? };
        Ok(port)
    }

    /// # Safety
    /// None has been made yet.
    unsafe fn make_objects(&mut self, peers: usize, completions: usize) -> Result<(), String> {
        let (library, info) = (self.found.info.library, self.found.info.first);
        // SAFETY: as in `open`.
        unsafe {
            // Only writes need to wait for their delivery, and they ask for that themselves.
            (*(*info).tx_attr).op_flags = 0;
            let made = (library.fi_fabric)((*info).fabric_attr, &mut self.fabric, null_mut());
            self.check(made, "open its fabric")?;
            let made = call!(self.fabric, ops.domain(info, &mut self.domain, null_mut()));
            self.check(made, "open its domain")?;
            let mut attributes =
                VectorAttributes { r#type: FI_AV_TABLE, count: peers, ..Default::default() };
            let made =
                call!(self.domain, ops.av_open(&mut attributes, &mut self.vector, null_mut()));
            self.check(made, "make an address vector")?;
            let mut open_queue = |wait_obj| {
                let mut attributes = QueueAttributes {
                    size: completions,
                    format: FI_CQ_FORMAT_MSG,
                    wait_obj,
                    ..Default::default()
                };
                call!(self.domain, ops.cq_open(&mut attributes, &mut self.queue, null_mut()))
            };
            let can_wait = open_queue(FI_WAIT_FD) == 0;
            let made = if can_wait { 0 } else { open_queue(FI_WAIT_NONE) };
            self.check(made, "make a completion queue")?;
            let made = call!(self.domain, ops.endpoint(info, &mut self.endpoint, null_mut()));
            self.check(made, "make an endpoint")?;
            let endpoint = self.endpoint.cast::<Fid>();
            self.check(call!(endpoint, ops.bind(self.vector.cast(), 0)), "bind an address vector")?;
            self.check(
                call!(endpoint, ops.bind(self.queue.cast(), FI_SEND | FI_RECV)),
                "bind a queue",
            )?;
            self.check(call!(endpoint, ops.control(FI_ENABLE, null_mut())), "enable its endpoint")?;
            let (queue, mut descriptor) = (self.queue.cast::<Fid>(), -1);
            let has_it = can_wait
                && call!(queue, ops.control(FI_GETWAIT, (&raw mut descriptor).cast())) == 0;
            self.wait = has_it.then_some(descriptor);

            let (can_get, mut count) = ((*info).caps & FI_RMA != 0, 0);
            self.memory_mode = (*(*info).domain_attr).mr_mode;
            self.facts = Facts {
                longest_inject: (*(*info).tx_attr).inject_size,
                longest_message: (*(*info).ep_attr).max_msg_size,
                most_receives: (*(*info).rx_attr).size,
                can_get,
                can_put: can_get && self.found.has_delivery,
                has_atomics: (*info).caps & FI_ATOMIC != 0
                    && call!(self.endpoint, atomic.readwritevalid(FI_UINT64, FI_SUM, &mut count))
                        == 0
                    && call!(self.endpoint, atomic.compwritevalid(FI_UINT64, FI_CSWAP, &mut count))
                        == 0,
                reaches_devices: can_get && (*info).caps & FI_HMEM != 0,
                registers_buffers: self.memory_mode & FI_MR_LOCAL != 0,
                has_virtual_addresses: self.memory_mode & FI_MR_VIRT_ADDR != 0,
            };
        }
        Ok(())
    }

    /// As in "libfabric's provider cxi on cxi0".
    pub fn title(&self) -> String {
        format!("libfabric's provider {} on {}", self.found.offer.provider, self.found.offer.domain)
    }

    fn check(&self, code: c_int, attempt: &str) -> Result<(), String> {
        let words = || self.found.info.library.words(code);
        if code >= 0 {
            Ok(())
        } else {
            Err(format!("{} cannot {attempt}: {}", self.title(), words()))
        }
    }

    #[inline]
    fn posted(&self, code: isize, attempt: &str) -> Posted {
        match code as c_int {
            0 => Ok(true),
            code if code == -FI_EAGAIN => Ok(false),
            code => self.check(-code.abs(), attempt).map(|()| false),
        }
    }

    pub fn own_address(&self) -> Result<Vec<u8>, String> {
        let (mut address, mut len) = (vec![0; 512], 512);
        // SAFETY: the endpoint is live, and there is room for `len` bytes.
        let code = unsafe { call!(self.endpoint, cm.getname(address.as_mut_ptr(), &mut len)) };
        address.truncate(len);
        self.check(code, "give its address").map(|()| address)
    }

    /// # Safety
    /// It is the address of an endpoint of the same provider.
    pub unsafe fn insert(&self, address: &[u8]) -> Result<Address, String> {
        let mut number = FI_ADDR_UNSPEC;
        // SAFETY: the caller's promise.
        let count = unsafe {
            call!(self.vector, ops.insert(address.as_ptr(), 1, &mut number, 0, null_mut()))
        };
        self.check(if count == 0 { -libc::EINVAL } else { count }, "take the peer's address")
            .map(|()| number)
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: it is open as long as the queue is.
        self.wait.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) })
    }

    /// Whether the descriptor will be readable at the next event. `None` if there is none.
    pub fn arm(&self) -> Option<bool> {
        let mut queue = self.wait.map(|_| self.queue.cast())?;
        // SAFETY: both are live.
        match unsafe { call!(self.fabric, ops.trywait(&mut queue, 1)) } {
            0 => Some(true),
            code => (code == -FI_EAGAIN).then_some(false),
        }
    }

    /// Makes progress. Returns how many of `room` it has filled, or the context and words of a failure.
    #[inline]
    pub fn read(&self, room: &mut [Completion]) -> Result<usize, (Handle, String)> {
        // SAFETY: the queue is live, and has that format.
        match unsafe { call!(self.queue, ops.read(room.as_mut_ptr(), room.len())) } {
            count @ 0.. => Ok(count as usize),
            code if code == -FI_EAGAIN as isize => Ok(0),
            code => self.read_failure(code as c_int),
        }
    }

    #[cold]
    fn read_failure(&self, code: c_int) -> Result<usize, (Handle, String)> {
        if code != -FI_EAVAIL {
            return self.check(code, "read its queue").map(|()| 0).map_err(|why| (null_mut(), why));
        }
        // The second is room for the fields that later versions have added.
        let (mut room, mut text) = ([Failure::default(); 2], [0; 256]);
        // SAFETY: the queue is live, and a failure's data lasts until it is read again.
        unsafe {
            if call!(self.queue, ops.readerr(room.as_mut_ptr(), 0)) <= 0 {
                return Ok(0);
            }
            let Failure { op_context, err, prov_errno, err_data, .. } = room[0];
            let own = text_at(call!(
                self.queue,
                ops.strerror(prov_errno, err_data, text.as_mut_ptr(), text.len())
            ));
            Err((
                op_context,
                format!("{} says: {} ({own})", self.title(), self.found.info.library.words(err)),
            ))
        }
    }

    /// Returns the registration's number. Memory that cannot be written is registered for reading.
    ///
    /// # Safety
    /// The memory is valid until [`Self::deregister`].
    pub unsafe fn register(
        &mut self,
        base: *mut u8,
        len: usize,
        is_for_peers: bool,
        device: Option<(c_int, u32)>,
    ) -> Result<usize, String> {
        let (mut memory, number) = (null_mut::<Memory>(), self.registered.vacant_key());
        let allowed = if is_for_peers { u64::MAX } else { !(FI_REMOTE_READ | FI_REMOTE_WRITE) };
        // SAFETY: the caller's promise. No live registration has that key.
        let mut register = |access: u64| unsafe {
            let (access, key) = (access & allowed, number as u64 + 1);
            let Some((iface, device)) = device else {
                return call!(
                    self.domain,
                    mr.reg(base, len, access, 0, key, 0, &mut memory, null_mut())
                );
            };
            let span = LocalSpan { iov_base: base, iov_len: len };
            let attributes = MemoryAttributes {
                mr_iov: &span,
                iov_count: 1,
                access,
                requested_key: key,
                iface,
                device: device.into(),
                ..Default::default()
            };
            call!(self.domain, mr.regattr(&attributes, 0, &mut memory))
        };
        let reading = FI_SEND | FI_WRITE | FI_REMOTE_READ;
        let code = match register(reading | FI_RECV | FI_READ | FI_REMOTE_WRITE) {
            0 => 0,
            _ if is_for_peers => register(reading),
            code => code,
        };
        self.check(code, "register memory").map_err(|why| why + ". Check `ulimit -l`")?;
        self.registered.insert(memory);
        if self.memory_mode & FI_MR_ENDPOINT != 0 {
            let memory = memory.cast::<Fid>();
            // SAFETY: both are live.
            let code = match unsafe { call!(memory, ops.bind(self.endpoint.cast(), 0)) } {
                // SAFETY: as above.
                0 => unsafe { call!(memory, ops.control(FI_ENABLE, null_mut())) },
                code => code,
            };
            self.check(code, "bind memory to its endpoint")
                .inspect_err(|_| self.deregister(number))?;
        }
        Ok(number)
    }

    /// Its descriptor, and its key.
    pub fn registration(&self, number: usize) -> (Handle, u64) {
        // SAFETY: it is live while it is listed.
        let Memory { mem_desc, key, .. } = unsafe { *self.registered[number] };
        (mem_desc, key)
    }

    pub fn deregister(&mut self, number: usize) {
        // SAFETY: it was live, and is forgotten.
        unsafe { close(self.registered.remove(number).cast()) };
    }

    #[inline]
    pub fn inject(&self, to: Address, packet: &[u8]) -> Posted {
        // SAFETY: the endpoint is live, and the provider keeps nothing.
        self.posted(
            unsafe { call!(self.endpoint, msg.inject(packet.as_ptr(), packet.len(), to)) },
            "send",
        )
    }
}

/// Each operation's memory is valid and described rightly, and its context is left to the provider, until it
/// has been read from the queue.
#[allow(clippy::missing_safety_doc, reason = "it is the same for all, and above")]
impl Port {
    #[inline]
    pub unsafe fn receive(&self, room: Local, context: Handle) -> Posted {
        // SAFETY: the caller's promise.
        let code = unsafe {
            call!(
                self.endpoint,
                msg.recv(room.base, room.len, room.descriptor, FI_ADDR_UNSPEC, context)
            )
        };
        self.posted(code, "post a receive")
    }

    #[inline]
    pub unsafe fn send(&self, to: Address, data: Local, context: Handle) -> Posted {
        // SAFETY: the caller's promise.
        self.posted(
            unsafe {
                call!(self.endpoint, msg.send(data.base, data.len, data.descriptor, to, context))
            },
            "send",
        )
    }

    pub unsafe fn get(&self, from: Remote, room: Local, context: Handle) -> Posted {
        let (Remote { peer, address, key }, Local { base, len, descriptor }) = (from, room);
        // SAFETY: the caller's promise.
        self.posted(
            unsafe {
                call!(self.endpoint, rma.read(base, len, descriptor, peer, address, key, context))
            },
            "read",
        )
    }

    pub unsafe fn put(&self, to: Remote, mut data: Local, context: Handle) -> Posted {
        let message = RmaMessage {
            msg_iov: &LocalSpan { iov_base: data.base, iov_len: data.len },
            desc: &mut data.descriptor,
            iov_count: 1,
            addr: to.peer,
            rma_iov: &RemoteSpan { addr: to.address, len: data.len, key: to.key },
            rma_iov_count: 1,
            context,
            data: 0,
        };
        // SAFETY: the caller's promise.
        self.posted(
            unsafe {
                call!(self.endpoint, rma.writemsg(&message, FI_COMPLETION | FI_DELIVERY_COMPLETE))
            },
            "write",
        )
    }

    /// `words` are the result, the operand and, for a swap, the expected value.
    pub unsafe fn atomic(
        &self,
        at: Remote,
        is_swap: bool,
        words: Local,
        context: Handle,
    ) -> Posted {
        let (Remote { peer, address, key }, described) = (at, words.descriptor);
        let [old, operand, expected] = [0, 8, 16].map(|offset| words.base.wrapping_add(offset));
        // SAFETY: the caller's promise.
        let code = unsafe {
            match is_swap {
                true => call!(
                    self.endpoint,
                    atomic.compwrite(
                        operand, 1, described, expected, described, old, described, peer, address,
                        key, FI_UINT64, FI_CSWAP, context
                    )
                ),
                false => call!(
                    self.endpoint,
                    atomic.readwrite(
                        operand, 1, described, old, described, peer, address, key, FI_UINT64,
                        FI_SUM, context
                    )
                ),
            }
        };
        self.posted(code, "make an atomic operation")
    }
}

impl Drop for Port {
    fn drop(&mut self) {
        // SAFETY: each is null or live, and is closed after all that use it.
        unsafe {
            // Memory that is bound to the endpoint goes before it, and other memory may be in its receives.
            let is_bound = self.memory_mode & FI_MR_ENDPOINT != 0;
            close(if is_bound { null_mut() } else { std::mem::take(&mut self.endpoint).cast() });
            self.registered.drain().for_each(|memory| close(memory.cast()));
            [
                self.endpoint.cast(),
                self.queue.cast(),
                self.vector.cast(),
                self.domain.cast(),
                self.fabric.cast(),
            ]
            .into_iter()
            .for_each(|object| close(object));
        }
    }
}

/// # Safety
/// It is null, or live and not used again.
unsafe fn close(object: *mut Fid) {
    if !object.is_null() {
        // SAFETY: the caller's promise. Nothing could be done about a failure.
        unsafe { call!(object, ops.close()) };
    }
}
