//! The few calls of libpmix that a client needs, opened at run time. Their layouts and numbers are
//! those of the PMIx standard's ABI. This is not the published crate of the same name.

use std::ffi::{CStr, c_char, c_int};

pub type Status = c_int;
pub const SUCCESS: Status = 0;

/// The rank under which facts about the whole job are kept.
pub const RANK_WILDCARD: u32 = u32::MAX - 1;
/// The scope of a value that all processes may get.
pub const GLOBAL: u8 = 3;

pub const BOOL: u16 = 1;
pub const STRING: u16 = 3;
pub const INT: u16 = 6;
pub const UINT32: u16 = 14;
pub const BYTE_OBJECT: u16 = 27;

pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const UNIV_SIZE: &CStr = c"pmix.univ.size";
pub const APPNUM: &CStr = c"pmix.appnum";
pub const NODE_LIST: &CStr = c"pmix.nlist";
pub const ANL_MAP: &CStr = c"pmix.anlmap";
pub const HOSTNAME: &CStr = c"pmix.hname";
pub const COLLECT_DATA: &CStr = c"pmix.collect";
pub const WAIT: &CStr = c"pmix.wait";
pub const LOCAL_PEERS: &CStr = c"pmix.lpeers";

/// `pmix_proc_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub nspace: [c_char; 256],
    pub rank: u32,
}

/// `pmix_value_t`.
#[repr(C)]
pub struct Value {
    pub kind: u16,
    pub data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub int: c_int,
    pub uint32: u32,
    pub string: *mut c_char,
    pub bytes: ByteObject,
    /// As large as the largest member that is left out.
    pub room: [usize; 3],
}

/// `pmix_byte_object_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ByteObject {
    pub start: *mut u8,
    pub len: usize,
}

/// `pmix_info_t`.
#[repr(C)]
pub struct Info {
    pub key: [u8; 512],
    pub flags: u32,
    pub value: Value,
}

impl Info {
    pub fn flag(name: &CStr, flag: bool) -> Self {
        let mut key = [0; 512];
        key[..name.count_bytes()].copy_from_slice(name.to_bytes());
        Self { key, flags: 0, value: Value { kind: BOOL, data: Data { flag } } }
    }
}

/// `pmix_pdata_t`.
#[repr(C)]
pub struct Published {
    pub owner: Proc,
    pub key: [u8; 512],
    pub value: Value,
}

/// An array, which may be null if its length is 0.
pub type Infos = *const Info;

tutti_loader::functions! {
    /// The library's entries. Its own plugins look for its symbols in the global scope.
    pub struct Pmix, opened RTLD_NOW | RTLD_GLOBAL;
    init = "PMIx_Init" (*mut Proc, Infos, usize) -> Status;
    finalize = "PMIx_Finalize" (Infos, usize) -> Status;
    abort = "PMIx_Abort" (c_int, *const c_char, *mut Proc, usize) -> Status;
    put = "PMIx_Put" (u8, *const c_char, *mut Value) -> Status;
    commit = "PMIx_Commit" () -> Status;
    fence = "PMIx_Fence" (*const Proc, usize, Infos, usize) -> Status;
    get = "PMIx_Get" (*const Proc, *const c_char, Infos, usize, *mut *mut Value) -> Status;
    publish = "PMIx_Publish" (Infos, usize) -> Status;
    lookup = "PMIx_Lookup" (*mut Published, usize, Infos, usize) -> Status;
    error_string = "PMIx_Error_string" (Status) -> *const c_char;
}
