//! The part of UCX's `libucp` that Tutti uses, for UCX 1.13 and later. This is not the published
//! crate of the same name: it opens the library at run time, and builds without headers.
//!
//! A struct of parameters ends after the last field that is used, since UCX reads only those that
//! its mask names. Constants keep their C names.

#![allow(missing_docs)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// A context, worker, endpoint, message, request, registration or remote key.
pub type Handle = *mut c_void;
/// `ucs_status_t`.
pub type Status = i8;

/// The oldest release that has all of this.
pub const OLDEST: (c_uint, c_uint) = (1, 13);

tutti_loader::constants! {
    UCS_OK: Status = 0;
    UCS_INPROGRESS: Status = 1;
    UCS_ERR_UNSUPPORTED: Status = -22;
    UCS_ERR_NO_MEMORY: Status = -4;
    UCS_ERR_MESSAGE_TRUNCATED: Status = -9;
    UCS_ERR_BUSY: Status = -15;
    UCS_ERR_CANCELED: Status = -16;
    UCS_ERR_CONNECTION_RESET: Status = -25;
    UCS_ERR_LAST: Status = -100;
    UCS_THREAD_MODE_SERIALIZED: c_uint = 1;
    UCP_PARAM_FIELD_FEATURES: u64 = 1;
    UCP_PARAM_FIELD_TAG_SENDER_MASK: u64 = 1 << 4;
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS: u64 = 1 << 6;
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN: u64 = 1 << 7;
    UCP_FEATURE_TAG: u64 = 1;
    UCP_FEATURE_RMA: u64 = 1 << 1;
    UCP_FEATURE_AMO32: u64 = 1 << 2;
    UCP_FEATURE_AMO64: u64 = 1 << 3;
    UCP_FEATURE_WAKEUP: u64 = 1 << 4;
    UCP_FEATURE_AM: u64 = 1 << 6;
    UCP_WORKER_PARAM_FIELD_THREAD_MODE: u64 = 1;
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS: u64 = 1;
    UCP_EP_PARAM_FIELD_ERR_HANDLER: u64 = 1 << 2;
    UCP_AM_HANDLER_PARAM_FIELD_ID: u64 = 1;
    UCP_AM_HANDLER_PARAM_FIELD_CB: u64 = 1 << 2;
    UCP_AM_HANDLER_PARAM_FIELD_ARG: u64 = 1 << 3;
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS: u64 = 1;
    UCP_MEM_MAP_PARAM_FIELD_LENGTH: u64 = 1 << 1;
    UCP_OP_ATTR_FIELD_CALLBACK: u32 = 1 << 1;
    UCP_OP_ATTR_FIELD_USER_DATA: u32 = 1 << 2;
    UCP_OP_ATTR_FIELD_DATATYPE: u32 = 1 << 3;
    UCP_OP_ATTR_FIELD_REPLY_BUFFER: u32 = 1 << 5;
    UCP_OP_ATTR_FIELD_MEMORY_TYPE: u32 = 1 << 6;
    UCP_ATTR_FIELD_MEMORY_TYPES: u64 = 1 << 2;
    UCS_MEMORY_TYPE_HOST: c_int = 0;
    UCS_MEMORY_TYPE_CUDA: c_int = 1;
    UCS_MEMORY_TYPE_CUDA_MANAGED: c_int = 2;
    UCS_MEMORY_TYPE_ROCM: c_int = 3;
    UCS_MEMORY_TYPE_ROCM_MANAGED: c_int = 4;
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL: u32 = 1 << 16;
    UCP_OP_ATTR_FLAG_FAST_CMPL: u32 = 1 << 17;
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL: u32 = 1 << 18;
    UCP_DATATYPE_SHIFT: u64 = 3;
    UCP_ATOMIC_OP_ADD: c_uint = 0;
    UCP_ATOMIC_OP_SWAP: c_uint = 1;
    UCP_ATOMIC_OP_CSWAP: c_uint = 2;
    UCP_ATOMIC_OP_AND: c_uint = 3;
    UCP_ATOMIC_OP_OR: c_uint = 4;
    UCP_ATOMIC_OP_XOR: c_uint = 5;
}

tutti_loader::structs! {
    #[derive(Default)]
    ContextParams = "ucp_params_t" {
        field_mask: u64,
        features: u64,
        request_size: usize,
        request_init: Handle,
        request_cleanup: Handle,
        tag_sender_mask: u64,
        mt_workers_shared: c_int,
        estimated_num_eps: usize,
        estimated_num_ppn: usize,
    }
    #[derive(Default)]
    WorkerParams = "ucp_worker_params_t" {
        field_mask: u64,
        thread_mode: c_uint,
    }
    #[derive(Default)]
    EndpointParams = "ucp_ep_params_t" {
        field_mask: u64,
        address: *const u8,
        err_mode: c_uint,
        err_handler: ErrorHandler,
    }
    #[derive(Default)]
    ErrorHandler = "ucp_err_handler_t" {
        cb: Option<unsafe extern "C" fn(Handle, Handle, Status)>,
        arg: Handle,
    }
    #[derive(Default)]
    ActiveMessageHandler = "ucp_am_handler_param_t" {
        field_mask: u64,
        id: c_uint,
        flags: u32,
        cb: Option<unsafe extern "C" fn(Handle, *const u8, usize, Handle, usize, Handle) -> Status>,
        arg: Handle,
    }
    #[derive(Default)]
    MapParams = "ucp_mem_map_params_t" {
        field_mask: u64,
        address: *mut u8,
        length: usize,
    }
    #[derive(Default)]
    RequestParams = "ucp_request_param_t" {
        op_attr_mask: u32,
        flags: u32,
        request: Handle,
        cb: *const c_void,
        datatype: u64,
        user_data: *mut c_void,
        reply_buffer: *mut u8,
        memory_type: c_int,
    }
    #[derive(Default)]
    ContextAttributes = "ucp_context_attr_t" {
        field_mask: u64,
        request_size: usize,
        thread_mode: c_int,
        memory_types: u64,
    }
    #[derive(Default)]
    TagInfo = "ucp_tag_recv_info_t" {
        sender_tag: u64,
        length: usize,
    }
    #[derive(Default)]
    GenericOps = "ucp_generic_dt_ops_t" {
        start_pack: Option<unsafe extern "C" fn(Handle, Handle, usize) -> Handle>,
        start_unpack: Option<unsafe extern "C" fn(Handle, Handle, usize) -> Handle>,
        packed_size: Option<unsafe extern "C" fn(Handle) -> usize>,
        pack: Option<unsafe extern "C" fn(Handle, usize, *mut u8, usize) -> usize>,
        unpack: Option<unsafe extern "C" fn(Handle, usize, *const u8, usize) -> Status>,
        finish: Option<unsafe extern "C" fn(Handle)>,
    }
}

/// The status of an operation that was over when it returned `result`, which is otherwise its
/// request.
#[inline(always)]
pub fn status_of(result: Handle) -> Option<Status> {
    let value = result.addr() as isize;
    (UCS_ERR_LAST.into()..=0).contains(&value).then_some(value as Status)
}

type Params = *const RequestParams;

tutti_loader::functions! {
    /// The functions of `ucp.h`.
    pub struct Ucp, opened RTLD_LAZY | RTLD_LOCAL;
    ucp_get_version(*mut c_uint, *mut c_uint, *mut c_uint);
    ucs_status_string(Status) -> *const c_char;
    ucp_init_version(c_uint, c_uint, *const ContextParams, Handle, *mut Handle) -> Status;
    ucp_cleanup(Handle);
    ucp_context_query(Handle, *mut ContextAttributes) -> Status;
    ucp_context_print_info(Handle, *mut c_void);
    ucp_worker_create(Handle, *const WorkerParams, *mut Handle) -> Status;
    ucp_worker_destroy(Handle);
    ucp_worker_get_address(Handle, *mut *mut u8, *mut usize) -> Status;
    ucp_worker_release_address(Handle, *mut u8);
    ucp_worker_get_efd(Handle, *mut c_int) -> Status;
    ucp_worker_arm(Handle) -> Status;
    ucp_worker_progress(Handle) -> c_uint;
    ucp_worker_set_am_recv_handler(Handle, *const ActiveMessageHandler) -> Status;
    ucp_am_send_nbx(Handle, c_uint, *const u8, usize, *const u8, usize, Params) -> Handle;
    ucp_ep_create(Handle, *const EndpointParams, *mut Handle) -> Status;
    ucp_ep_flush_nbx(Handle, Params) -> Handle;
    ucp_ep_close_nbx(Handle, Params) -> Handle;
    ucp_dt_create_generic(*const GenericOps, Handle, *mut u64) -> Status;
    ucp_dt_destroy(u64);
    ucp_tag_send_nbx(Handle, *const u8, usize, u64, Params) -> Handle;
    ucp_tag_send_sync_nbx(Handle, *const u8, usize, u64, Params) -> Handle;
    ucp_tag_recv_nbx(Handle, *mut u8, usize, u64, u64, Params) -> Handle;
    ucp_tag_probe_nb(Handle, u64, u64, c_int, *mut TagInfo) -> Handle;
    ucp_tag_msg_recv_nbx(Handle, *mut u8, usize, Handle, Params) -> Handle;
    ucp_request_check_status(Handle) -> Status;
    ucp_request_cancel(Handle, Handle);
    ucp_request_free(Handle);
    ucp_mem_map(Handle, *const MapParams, *mut Handle) -> Status;
    ucp_mem_unmap(Handle, Handle) -> Status;
    ucp_rkey_pack(Handle, Handle, *mut *mut u8, *mut usize) -> Status;
    ucp_rkey_buffer_release(*mut u8);
    ucp_ep_rkey_unpack(Handle, *const u8, *mut Handle) -> Status;
    ucp_rkey_destroy(Handle);
    ucp_put_nbx(Handle, *const u8, usize, u64, Handle, Params) -> Handle;
    ucp_get_nbx(Handle, *mut u8, usize, u64, Handle, Params) -> Handle;
    ucp_atomic_op_nbx(Handle, c_uint, *const u8, usize, u64, Handle, Params) -> Handle;
    {
        optional
        // It stores a `ucs_memory_info_t`, which grows with releases and starts with the type.
        ucs_memtype_cache_lookup(*const u8, usize, *mut [c_int; 32]) -> Status;
    }
}

impl Ucp {
    /// Major and minor.
    pub fn version(&self) -> (c_uint, c_uint) {
        let (mut major, mut minor, mut release) = (0, 0, 0);
        // SAFETY: it writes the three numbers.
        unsafe { (self.ucp_get_version)(&mut major, &mut minor, &mut release) };
        (major, minor)
    }

    /// UCX's own words for `status`.
    pub fn words(&self, status: Status) -> String {
        // SAFETY: it gives a string for any status.
        unsafe { CStr::from_ptr((self.ucs_status_string)(status)) }.to_string_lossy().into_owned()
    }

    /// For a failure, what could not be done and UCX's words for why.
    pub fn check(&self, status: Status, attempt: &str) -> Result<(), String> {
        match status {
            UCS_OK => Ok(()),
            _ => Err(format!("UCX cannot {attempt}: {}", self.words(status))),
        }
    }
}
