use std::ffi::{c_int, c_void};
use std::mem::offset_of;

macro_rules! structs {
    ($($name:ident $(($partly:ident))? { $($field:ident: $kind:ty),* $(,)? })*) => {
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $name { $(pub $field: $kind),* }

            impl Default for $name {
                fn default() -> Self {
                    // SAFETY: integers, raw pointers and optional functions may all be zero.
                    unsafe { std::mem::zeroed() }
                }
            }
        )*
        /// Every struct, for comparing with the header.
        pub const LAYOUTS: &[Layout] = &[$(Layout {
            name: stringify!($name),
            size: if stringify!($($partly)?).is_empty() { Some(size_of::<$name>()) } else { None },
            fields: &[$((stringify!($field), offset_of!($name, $field), size_of::<$kind>())),*],
        }),*];
    };
}

pub struct Layout {
    pub name: &'static str,
    /// `None` for a struct that only the library makes, and of which only the start is declared.
    pub size: Option<usize>,
    /// Name, offset and size. A name that starts with `_` stands for fields that are not used.
    pub fields: &'static [(&'static str, usize, usize)],
}

pub enum ibv_device {}
pub enum ibv_pd {}
pub enum ibv_ah {}

type Post<Queue, Request> =
    Option<unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int>;

structs! {
    ibv_context(start) { device: *mut ibv_device, ops: ibv_context_ops, cmd_fd: c_int, async_fd: c_int }
    ibv_async_event { element: Element, event_type: u32 }
    ibv_context_ops {
        _before_poll: [usize; 11],
        poll_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int>,
        req_notify_cq: Option<unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int>,
        _before_srq: [usize; 7], post_srq_recv: Post<ibv_srq, ibv_recv_wr>, _before_send: [usize; 4],
        post_send: Post<ibv_qp, ibv_send_wr>, post_recv: Post<ibv_qp, ibv_recv_wr>, _rest: [usize; 5],
    }
    ibv_comp_channel(start) { context: *mut ibv_context, fd: c_int }
    ibv_cq(start) { context: *mut ibv_context }
    ibv_srq(start) { context: *mut ibv_context }
    ibv_qp(start) { context: *mut ibv_context, _objects: [usize; 5], handle: u32, qp_num: u32 }
    ibv_mr(start) { _what: [usize; 4], handle: u32, lkey: u32, rkey: u32 }
    ibv_device_attr {
        _identity: [u64; 10], max_mr_size: u64, page_size_cap: u64, _vendor: [u32; 3], max_qp: u32,
        max_qp_wr: u32, _flags_and_sge: [u32; 3], max_cq: u32, max_cqe: u32, max_mr: u32, max_pd: u32,
        max_qp_rd_atom: u32, _other_reads: [u32; 2], max_qp_init_rd_atom: u32, _ee_reads: u32,
        atomic_cap: u32, _other_objects: [u32; 11], max_srq: u32, max_srq_wr: u32, max_srq_sge: u32,
        max_pkeys: u16, local_ca_ack_delay: u8, phys_port_cnt: u8,
    }
    ibv_port_attr {
        state: u32, max_mtu: u32, active_mtu: u32, gid_tbl_len: u32, port_cap_flags: u32,
        max_msg_sz: u32, _violations: [u32; 2], pkey_tbl_len: u16, lid: u16, sm_lid: u16,
        _subnet: [u8; 5], active_width: u8, active_speed: u8, phys_state: u8, link_layer: u8,
        flags: u8, port_cap_flags2: u16,
    }
    ibv_gid_entry { gid: [u64; 2], gid_index: u32, port_num: u32, gid_type: u32, ndev_ifindex: u32 }
    ibv_global_route { dgid: [u64; 2], flow_label: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8 }
    ibv_ah_attr {
        grh: ibv_global_route, dlid: u16, sl: u8, src_path_bits: u8, static_rate: u8, is_global: u8,
        port_num: u8,
    }
    ibv_wc {
        wr_id: u64, status: u32, opcode: u32, vendor_err: u32, byte_len: u32, imm_data: u32,
        qp_num: u32, src_qp: u32, wc_flags: u32, _source: [u16; 3],
    }
    ibv_srq_attr { max_wr: u32, max_sge: u32, srq_limit: u32 }
    ibv_srq_init_attr { srq_context: *mut c_void, attr: ibv_srq_attr }
    ibv_qp_cap {
        max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32,
    }
    ibv_qp_init_attr {
        qp_context: *mut c_void, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq,
        cap: ibv_qp_cap, qp_type: u32, sq_sig_all: c_int,
    }
    ibv_qp_attr {
        qp_state: u32, cur_qp_state: u32, path_mtu: u32, path_mig_state: u32, qkey: u32, rq_psn: u32,
        sq_psn: u32, dest_qp_num: u32, qp_access_flags: u32, cap: ibv_qp_cap, ah_attr: ibv_ah_attr,
        alt_ah_attr: ibv_ah_attr, pkey_index: u16, alt_pkey_index: u16, _draining: [u8; 2],
        max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8, timeout: u8,
        retry_cnt: u8, rnr_retry: u8, alt_port_num: u8, alt_timeout: u8, rate_limit: u32,
    }
    ibv_sge { addr: u64, length: u32, lkey: u32 }
    ibv_recv_wr { wr_id: u64, next: *mut ibv_recv_wr, sg_list: *mut ibv_sge, num_sge: c_int }
    ibv_send_wr {
        wr_id: u64, next: *mut ibv_send_wr, sg_list: *mut ibv_sge, num_sge: c_int, opcode: u32,
        send_flags: u32, imm_data: u32, wr: Destination, _other_kinds: [u64; 7],
    }
}

/// The union `element` of [`ibv_async_event`].
#[repr(C)]
#[derive(Clone, Copy)]
pub union Element {
    pub object: *mut c_void,
    pub port_num: c_int,
}

/// The union `wr` of [`ibv_send_wr`].
#[repr(C)]
#[derive(Clone, Copy)]
pub union Destination {
    pub rdma: Rdma,
    pub atomic: Atomic,
    pub ud: Datagram,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Rdma {
    pub remote_addr: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Atomic {
    pub remote_addr: u64,
    pub compare_add: u64,
    pub swap: u64,
    pub rkey: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Datagram {
    pub ah: *mut ibv_ah,
    pub remote_qpn: u32,
    pub remote_qkey: u32,
}
