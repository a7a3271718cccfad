//! The part of UCC that Tutti uses. It opens the library at run time, and builds without headers.
//! Names are C's.

#![allow(missing_docs)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

/// A library, configuration, context or team.
pub type Handle = *mut c_void;
/// `ucc_status_t`.
pub type Status = c_int;

/// The version of the interface that is asked for.
pub const API_VERSION: (c_uint, c_uint) = (1, 2);

tutti_loader::constants! {
    UCC_OK: Status = 0;
    UCC_INPROGRESS: Status = 1;
    UCC_ERR_NOT_SUPPORTED: Status = -1;
    UCC_ERR_NOT_IMPLEMENTED: Status = -2;
    UCC_THREAD_MULTIPLE: c_int = 2;
    UCC_LIB_PARAM_FIELD_THREAD_MODE: u64 = 1;
    UCC_TEAM_PARAM_FIELD_EP: u64 = 1 << 2;
    UCC_TEAM_PARAM_FIELD_EP_RANGE: u64 = 1 << 4;
    UCC_TEAM_PARAM_FIELD_OOB: u64 = 1 << 7;
    UCC_TEAM_PARAM_FIELD_ID: u64 = 1 << 11;
    UCC_COLLECTIVE_EP_RANGE_CONTIG: c_int = 0;
    UCC_COLL_ARGS_FIELD_FLAGS: u64 = 1;
    UCC_COLL_ARGS_FLAG_PERSISTENT: u64 = 2;
    UCC_COLL_ARGS_FLAG_IN_PLACE: u64 = 1;
    UCC_MEMORY_TYPE_HOST: c_int = 0;
    UCC_MEMORY_TYPE_CUDA: c_int = 1;
    UCC_MEMORY_TYPE_CUDA_MANAGED: c_int = 2;
    UCC_MEMORY_TYPE_ROCM: c_int = 3;
    UCC_COLL_TYPE_ALLGATHER: c_int = 1;
    UCC_COLL_TYPE_ALLREDUCE: c_int = 1 << 2;
    UCC_COLL_TYPE_ALLTOALL: c_int = 1 << 3;
    UCC_COLL_TYPE_BARRIER: c_int = 1 << 5;
    UCC_COLL_TYPE_BCAST: c_int = 1 << 6;
    UCC_COLL_TYPE_GATHER: c_int = 1 << 9;
    UCC_COLL_TYPE_REDUCE: c_int = 1 << 11;
    UCC_COLL_TYPE_SCATTER: c_int = 1 << 14;
    UCC_DT_INT8: u64 = 0;
    UCC_DT_INT16: u64 = 1 << 3;
    UCC_DT_INT32: u64 = 2 << 3;
    UCC_DT_INT64: u64 = 3 << 3;
    UCC_DT_UINT8: u64 = 5 << 3;
    UCC_DT_UINT16: u64 = 6 << 3;
    UCC_DT_UINT32: u64 = 7 << 3;
    UCC_DT_UINT64: u64 = 8 << 3;
    UCC_DT_FLOAT32: u64 = 11 << 3;
    UCC_DT_FLOAT64: u64 = 12 << 3;
    UCC_OP_SUM: c_int = 0;
    UCC_OP_PROD: c_int = 1;
    UCC_OP_MAX: c_int = 2;
    UCC_OP_MIN: c_int = 3;
    UCC_OP_LAND: c_int = 4;
    UCC_OP_LOR: c_int = 5;
    UCC_OP_LXOR: c_int = 6;
    UCC_OP_BAND: c_int = 7;
    UCC_OP_BOR: c_int = 8;
    UCC_OP_BXOR: c_int = 9;
}

/// A struct of parameters, and zeros for its other fields. UCC copies some whole.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Padded<T>(pub T, pub [u64; 32]);

/// One of a union whose other member is a word longer.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Side(pub BufferInfo, pub u64);

tutti_loader::structs! {
    #[derive(Default)]
    LibraryParams = "ucc_lib_params_t" {
        mask: u64,
        thread_mode: c_int,
    }
    #[derive(Default)]
    ContextParams = "ucc_context_params_t" {
        mask: u64,
    }
    #[derive(Default)]
    OutOfBand = "ucc_oob_coll_t" {
        allgather: Option<unsafe extern "C" fn(*mut u8, *mut u8, usize, Handle, *mut Handle) -> Status>,
        req_test: Option<unsafe extern "C" fn(Handle) -> Status>,
        req_free: Option<unsafe extern "C" fn(Handle) -> Status>,
        coll_info: Handle,
        n_oob_eps: u32,
        oob_ep: u32,
    }
    #[derive(Default)]
    TeamParams = "ucc_team_params_t" {
        mask: u64,
        flags: u64,
        ordering: c_int,
        outstanding_colls: u64,
        ep: u64,
        ep_list: Handle,
        ep_range: c_int,
        team_size: u64,
        sync_type: c_int,
        oob: OutOfBand,
        p2p_conn: [usize; 5],
        mem_params: [usize; 2],
        ep_map: [u64; 4],
        id: u64,
    }
    #[derive(Default)]
    BufferInfo = "ucc_coll_buffer_info_t" {
        buffer: *mut u8,
        count: u64,
        datatype: u64,
        mem_type: c_int,
    }
    #[derive(Default)]
    Arguments = "ucc_coll_args_t" {
        mask: u64,
        coll_type: c_int,
        src: Side,
        dst: Side,
        op: c_int,
        flags: u64,
        root: u64,
    }
    Request = "struct ucc_coll_req" {
        status: Status,
    }
}

tutti_loader::functions! {
    /// The functions of `ucc.h`.
    pub struct Ucc, opened RTLD_LAZY | RTLD_LOCAL;
    ucc_status_string(Status) -> *const c_char;
    ucc_lib_config_read(*const c_char, *const c_char, *mut Handle) -> Status;
    ucc_lib_config_release(Handle);
    ucc_init_version(c_uint, c_uint, *const Padded<LibraryParams>, Handle, *mut Handle) -> Status;
    ucc_finalize(Handle) -> Status;
    ucc_context_config_read(Handle, *const c_char, *mut Handle) -> Status;
    ucc_context_config_release(Handle);
    ucc_context_create(Handle, *const Padded<ContextParams>, Handle, *mut Handle) -> Status;
    ucc_context_progress(Handle) -> Status;
    ucc_context_destroy(Handle) -> Status;
    ucc_team_create_post(*mut Handle, u32, *const Padded<TeamParams>, *mut Handle) -> Status;
    ucc_team_create_test(Handle) -> Status;
    ucc_team_destroy(Handle) -> Status;
    ucc_collective_init(*mut Padded<Arguments>, *mut *mut Request, Handle) -> Status;
    ucc_collective_post(*mut Request) -> Status;
    ucc_collective_finalize(*mut Request) -> Status;
    {
        optional
        ucc_mc_available(c_int) -> Status;
    }
}

impl Ucc {
    /// For a failure, what could not be done and UCC's words for why.
    pub fn check(&self, status: Status, attempt: &str) -> Result<(), String> {
        // SAFETY: it gives a string for any status.
        let words =
            || unsafe { CStr::from_ptr((self.ucc_status_string)(status)) }.to_string_lossy();
        if status >= UCC_OK { Ok(()) } else { Err(format!("UCC cannot {attempt}: {}", words())) }
    }
}
