//! Queue pairs and shared receive queues.

use crate::{Access, CompletionQueue, Device, Path, Port, Result, Span};
use rdma_core_sys::*;
use std::ptr::null_mut;
use std::rc::Rc;

/// Any value will do whose top bit, which marks privileged keys, is clear.
const DATAGRAM_KEY: u32 = 0x7475_7474;

/// The sizes of a queue pair.
#[derive(Clone, Copy)]
pub struct Shape {
    pub sends: usize,
    pub receives: usize,
    pub inline_bytes: usize,
}

/// How a connection behaves, in the codes of the InfiniBand specification.
#[derive(Clone, Copy)]
pub struct Reliability {
    pub mtu: u32,
    pub timeout: u8,
    pub retries: u8,
    pub rnr_timer: u8,
    pub rnr_retries: u8,
    pub reads_out: u8,
    pub reads_in: u8,
}

/// A place in the peer's registered memory.
#[derive(Clone, Copy)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Send,
    SendTo { path: &'a Path, queue_pair: u32 },
    Write(Remote),
    Read(Remote),
    FetchAdd { at: Remote, add: u64 },
    CompareSwap { at: Remote, expected: u64, new: u64 },
}

pub struct QueuePair {
    raw: *mut ibv_qp,
    shape: Shape,
    longest_message: u32,
    outstanding: usize,
    unsignalled: usize,
    device: Rc<Device>,
    _uses: (Rc<CompletionQueue>, Option<Rc<SharedQueue>>),
}

impl QueuePair {
    /// A reliable pair that can take receives, and awaits [`Self::connect`].
    pub fn reliable(
        port: &Port,
        completions: &Rc<CompletionQueue>,
        shared: Option<&Rc<SharedQueue>>,
        shape: Shape,
    ) -> Result<Self> {
        let pair = Self::new(port, completions, shared, shape, IBV_QPT_RC)?;
        let qp_access_flags = port.device.flags(Access::Remote);
        let attributes = ibv_qp_attr { qp_access_flags, ..Self::on(port) };
        pair.enter(
            IBV_QPS_INIT,
            attributes,
            IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        )?;
        Ok(pair)
    }

    /// An unreliable pair, ready for use. What it receives has 40 bytes of routing header in front.
    pub fn datagram(port: &Port, completions: &Rc<CompletionQueue>, shape: Shape) -> Result<Self> {
        let pair = Self::new(port, completions, None, shape, IBV_QPT_UD)?;
        let attributes = ibv_qp_attr { qkey: DATAGRAM_KEY, ..Self::on(port) };
        pair.enter(IBV_QPS_INIT, attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        pair.enter(IBV_QPS_RTR, attributes, 0)?;
        pair.enter(IBV_QPS_RTS, attributes, IBV_QP_SQ_PSN)?;
        Ok(pair)
    }

    pub fn number(&self) -> u32 {
        // SAFETY: the pair is live.
        unsafe { (*self.raw).qp_num }
    }

    /// Send nothing until the other end has done this too.
    pub fn connect(&self, path: &Path, queue_pair: u32, how: Reliability) -> Result<()> {
        let attributes = ibv_qp_attr {
            ah_attr: path.route,
            dest_qp_num: queue_pair,
            path_mtu: how.mtu,
            timeout: how.timeout,
            retry_cnt: how.retries,
            min_rnr_timer: how.rnr_timer,
            rnr_retry: how.rnr_retries,
            max_rd_atomic: how.reads_out,
            max_dest_rd_atomic: how.reads_in,
            ..Default::default()
        };
        let way = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        let receiving = IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        self.enter(IBV_QPS_RTR, attributes, way | receiving)?;
        let retrying = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, attributes, retrying | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    /// Stops the pair for good. What is posted ends in error.
    pub fn halt(&self) -> Result<()> {
        self.enter(IBV_QPS_ERR, Default::default(), 0)
    }

    /// Whether the send queue has a free slot. Only [`Self::retire`] frees one.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.outstanding < self.shape.sends
    }

    /// Requests posted since the last signalled one.
    #[inline]
    pub fn unsignalled(&self) -> usize {
        self.unsignalled
    }

    /// Notes that the oldest request has ended, by its own completion or a later one's.
    #[inline]
    pub fn retire(&mut self) {
        self.outstanding -= 1;
    }

    /// Posts one request, and returns whether its bytes went inline.
    ///
    /// # Safety
    /// `local` is registered under its key, and is left to the device until the request has ended.
    #[inline]
    pub unsafe fn post(
        &mut self,
        id: u64,
        operation: Operation<'_>,
        mut local: Span,
        signalled: bool,
    ) -> Result<bool> {
        debug_assert!(self.has_room(), "the send queue is overfull");
        debug_assert!(signalled || self.unsignalled + 1 < self.shape.sends, "no send is signalled");
        debug_assert!(local.length <= self.longest_message, "the message is too long for the port");
        let rdma =
            |at: Remote| Destination { rdma: Rdma { remote_addr: at.address, rkey: at.key } };
        let atomic = |at: Remote, compare_add, swap| Destination {
            atomic: Atomic { remote_addr: at.address, compare_add, swap, rkey: at.key },
        };
        let mut request =
            ibv_send_wr { wr_id: id, sg_list: &mut local, num_sge: 1, ..Default::default() };
        (request.opcode, request.wr) = match operation {
            Operation::Send => (IBV_WR_SEND, request.wr),
            Operation::SendTo { path, queue_pair: remote_qpn } => {
                let ud = Datagram { ah: path.handle, remote_qpn, remote_qkey: DATAGRAM_KEY };
                (IBV_WR_SEND, Destination { ud })
            }
            Operation::Write(at) => (IBV_WR_RDMA_WRITE, rdma(at)),
            Operation::Read(at) => (IBV_WR_RDMA_READ, rdma(at)),
            Operation::FetchAdd { at, add } => (IBV_WR_ATOMIC_FETCH_AND_ADD, atomic(at, add, 0)),
            Operation::CompareSwap { at, expected, new } => {
                (IBV_WR_ATOMIC_CMP_AND_SWP, atomic(at, expected, new))
            }
        };
        let inline = matches!(request.opcode, IBV_WR_SEND | IBV_WR_RDMA_WRITE)
            && local.length as usize <= self.shape.inline_bytes;
        request.send_flags =
            (u32::from(signalled) * IBV_SEND_SIGNALED) | (u32::from(inline) * IBV_SEND_INLINE);
        let post = self.device.ops().post_send.expect("every provider sends");
        // SAFETY: the caller's promise.
        let status = unsafe { post(self.raw, &mut request, &mut null_mut()) };
        self.device.check("post a send", status)?;
        self.outstanding += 1;
        self.unsignalled = if signalled { 0 } else { self.unsignalled + 1 };
        Ok(inline)
    }

    /// # Safety
    /// As for [`Self::post`].
    #[inline]
    pub unsafe fn post_receive(&self, id: u64, mut room: Span) -> Result<()> {
        let mut request =
            ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut room, num_sge: 1 };
        let post = self.device.ops().post_recv.expect("every provider receives");
        // SAFETY: the caller's promise.
        let status = unsafe { post(self.raw, &mut request, &mut null_mut()) };
        self.device.check("post a receive", status)
    }

    fn new(
        port: &Port,
        completions: &Rc<CompletionQueue>,
        shared: Option<&Rc<SharedQueue>>,
        shape: Shape,
        qp_type: u32,
    ) -> Result<Self> {
        let device = port.device.clone();
        let mut attributes = ibv_qp_init_attr {
            send_cq: completions.raw,
            recv_cq: completions.raw,
            srq: shared.map_or(null_mut(), |shared| shared.raw),
            cap: ibv_qp_cap {
                max_send_wr: shape.sends as u32,
                max_recv_wr: shape.receives as u32,
                max_send_sge: 1,
                max_recv_sge: shared.is_none().into(),
                max_inline_data: shape.inline_bytes as u32,
            },
            qp_type,
            ..Default::default()
        };
        // SAFETY: the queues that it names are live, and it keeps them so.
        let raw = unsafe { (device.calls.ibv_create_qp)(device.domain, &mut attributes) };
        let bytes = 64 * (shape.sends + shape.receives);
        let raw =
            device.made("make a queue pair", raw).map_err(|why| device.pinning(why, bytes))?;
        let (longest_message, _uses) =
            (port.attributes.max_msg_sz, (completions.clone(), shared.cloned()));
        Ok(Self { raw, shape, longest_message, outstanding: 0, unsignalled: 0, device, _uses })
    }

    fn on(port: &Port) -> ibv_qp_attr {
        ibv_qp_attr { port_num: port.number, pkey_index: port.pkey_index, ..Default::default() }
    }

    fn enter(&self, state: u32, mut attributes: ibv_qp_attr, mask: u32) -> Result<()> {
        attributes.qp_state = state;
        let modify = self.device.calls.ibv_modify_qp;
        // SAFETY: the pair is live.
        let status = unsafe { modify(self.raw, &mut attributes, mask | IBV_QP_STATE) };
        self.device.check("set up a queue pair", status)
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        // SAFETY: it is live, and not used again.
        unsafe { (self.device.calls.ibv_destroy_qp)(self.raw) };
    }
}

/// Receives that any number of queue pairs draw on.
pub struct SharedQueue {
    raw: *mut ibv_srq,
    device: Rc<Device>,
}

impl SharedQueue {
    pub fn new(device: &Rc<Device>, receives: usize) -> Result<Rc<Self>> {
        let attr = ibv_srq_attr { max_wr: receives as u32, max_sge: 1, srq_limit: 0 };
        let mut attributes = ibv_srq_init_attr { srq_context: null_mut(), attr };
        // SAFETY: the domain is open.
        let raw = unsafe { (device.calls.ibv_create_srq)(device.domain, &mut attributes) };
        let raw = device.made("make a shared receive queue", raw);
        let raw = raw.map_err(|error| device.pinning(error, 64 * receives))?;
        Ok(Rc::new(Self { raw, device: device.clone() }))
    }

    /// # Safety
    /// As for [`QueuePair::post`].
    #[inline]
    pub unsafe fn post_receive(&self, id: u64, mut room: Span) -> Result<()> {
        let mut request =
            ibv_recv_wr { wr_id: id, next: null_mut(), sg_list: &mut room, num_sge: 1 };
        let post = self.device.ops().post_srq_recv.expect("the provider made a shared queue");
        // SAFETY: the caller's promise.
        let status = unsafe { post(self.raw, &mut request, &mut null_mut()) };
        self.device.check("post a receive", status)
    }
}

impl Drop for SharedQueue {
    fn drop(&mut self) {
        // SAFETY: every queue pair that uses it holds it, so none is left.
        unsafe { (self.device.calls.ibv_destroy_srq)(self.raw) };
    }
}
