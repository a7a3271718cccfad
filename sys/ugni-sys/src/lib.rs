//! The part of Cray's uGNI interface that Tutti uses, for 64-bit Linux. Names are those of the C
//! header without `GNI_`. Layouts follow its revision 0x5c, and have not been tried on a Cray.

use std::ffi::c_void;

/// What every function returns.
pub type Code = u32;

pub const RC_SUCCESS: Code = 0;
pub const RC_NOT_DONE: Code = 1;
pub const RC_INVALID_PARAM: Code = 2;
pub const RC_ERROR_RESOURCE: Code = 3;
pub const RC_PERMISSION_ERROR: Code = 5;
pub const RC_DESCRIPTOR_ERROR: Code = 6;
pub const RC_ALIGNMENT_ERROR: Code = 7;
pub const RC_INVALID_STATE: Code = 8;
pub const RC_NO_MATCH: Code = 9;
pub const RC_SIZE_ERROR: Code = 10;
pub const RC_TRANSACTION_ERROR: Code = 11;

/// The name of a code, without `GNI_RC_`.
pub fn code_name(code: Code) -> &'static str {
    let names = "SUCCESS NOT_DONE INVALID_PARAM ERROR_RESOURCE TIMEOUT PERMISSION_ERROR DESCRIPTOR_ERROR \
                 ALIGNMENT_ERROR INVALID_STATE NO_MATCH SIZE_ERROR TRANSACTION_ERROR ILLEGAL_OP ERROR_NOMEM";
    names.split(' ').nth(code as usize).unwrap_or("an unknown code")
}

pub const POST_RDMA_PUT: u32 = 1;
pub const POST_RDMA_GET: u32 = 2;
pub const POST_FMA_PUT: u32 = 3;
pub const POST_FMA_GET: u32 = 5;
pub const POST_AMO: u32 = 6;

pub const POST_PENDING: u32 = 0;
pub const POST_COMPLETED: u32 = 1;
pub const POST_ERROR: u32 = 2;
pub const POST_TIMEOUT: u32 = 3;

pub const FMA_ATOMIC_FADD: u32 = 0x008;
pub const FMA_ATOMIC_FAND: u32 = 0x009;
pub const FMA_ATOMIC_FOR: u32 = 0x00A;
pub const FMA_ATOMIC_FXOR: u32 = 0x00B;
/// `(old & first_operand) ^ second_operand`.
pub const FMA_ATOMIC_FAX: u32 = 0x00C;
pub const FMA_ATOMIC_CSWAP: u32 = 0x00D;

pub const SMSG_TYPE_MBOX_AUTO_RETRANSMIT: u32 = 2;
pub const SMSG_ANY_TAG: u8 = 0xFF;

pub const CDM_MODE_FORK_PARTCOPY: u32 = 0x4;
pub const CDM_MODE_ERR_NO_KILL: u32 = 0x8;
pub const CDM_MODE_FAST_DATAGRAM_POLL: u32 = 0x20;
pub const CDM_MODE_MDD_SHARED: u32 = 0x200;
pub const CDM_MODE_FMA_SHARED: u32 = 0x20000;
pub const CDM_MODE_FMA_SMALL_WINDOW: u32 = 0x200000;

pub const MEM_READWRITE: u32 = 0;
pub const MEM_READ_ONLY: u32 = 0x1;
pub const MEM_RELAXED_PI_ORDERING: u32 = 0x100;

pub const CQ_NOBLOCK: u32 = 0;
pub const CQMODE_GLOBAL_EVENT: u16 = 2;
pub const DATAGRAM_MAXSIZE: usize = 128;
pub const JOB_RES_MDD: u32 = 1;

/// A domain, NIC, endpoint or completion queue.
pub type Handle = *mut c_void;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemHandle(pub [u64; 2]);

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct JobResources {
    pub used: u64,
    pub limit: u64,
}

/// A mailbox. Pointers are given as numbers, since the struct is sent to the peer.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SmsgAttr {
    pub msg_type: u32,
    pub msg_buffer: u64,
    pub buff_size: u32,
    pub mem_hndl: MemHandle,
    pub mbox_offset: u32,
    pub mbox_maxcredit: u16,
    pub msg_maxsize: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct PostDescriptor {
    pub next_descr: usize,
    pub prev_descr: usize,
    pub post_id: u64,
    pub status: u64,
    pub cq_mode_complete: u16,
    pub post_type: u32,
    pub cq_mode: u16,
    pub dlvr_mode: u16,
    pub local_addr: u64,
    pub local_mem_hndl: MemHandle,
    pub remote_addr: u64,
    pub remote_mem_hndl: MemHandle,
    pub length: u64,
    pub rdma_mode: u16,
    pub src_cq_hndl: usize,
    pub sync_flag_value: u64,
    pub sync_flag_addr: u64,
    pub amo_cmd: u32,
    pub first_operand: u64,
    pub second_operand: u64,
    pub cqwrite_value: u64,
    pub ce_cmd: u32,
    pub ce_mode: u32,
    pub ce_red_id: u64,
}

const _: () = {
    use std::mem::offset_of;
    assert!(size_of::<SmsgAttr>() == 56 && offset_of!(SmsgAttr, msg_maxsize) == 48);
    assert!(size_of::<PostDescriptor>() == 184 && offset_of!(PostDescriptor, post_type) == 36);
    assert!(
        offset_of!(PostDescriptor, src_cq_hndl) == 112
            && offset_of!(PostDescriptor, amo_cmd) == 136
    );
};

tutti_loader::functions! {
    /// The functions of a uGNI library.
    #[allow(non_snake_case)]
    pub struct Library, opened RTLD_LAZY | RTLD_LOCAL;
    GNI_GetPtag(u32, u32, *mut u8) -> Code;
    GNI_GetJobResInfo(u32, u8, u32, *mut JobResources) -> Code;
    GNI_CdmCreate(u32, u8, u32, u32, *mut Handle) -> Code;
    GNI_CdmAttach(Handle, u32, *mut u32, *mut Handle) -> Code;
    GNI_CdmDestroy(Handle) -> Code;
    GNI_CqCreate(Handle, u32, u32, u32, *const c_void, *mut c_void, *mut Handle) -> Code;
    GNI_CqGetEvent(Handle, *mut u64) -> Code;
    GNI_GetCompleted(Handle, u64, *mut *mut PostDescriptor) -> Code;
    GNI_CqErrorRecoverable(u64, *mut u32) -> Code;
    GNI_CqErrorStr(u64, *mut c_void, u32) -> Code;
    GNI_MemRegister(Handle, u64, u64, Handle, u32, u32, *mut MemHandle) -> Code;
    GNI_MemDeregister(Handle, *mut MemHandle) -> Code;
    GNI_EpCreate(Handle, Handle, *mut Handle) -> Code;
    GNI_EpBind(Handle, u32, u32) -> Code;
    GNI_EpSetEventData(Handle, u32, u32) -> Code;
    GNI_EpPostDataWId(Handle, *const c_void, u16, *mut c_void, u16, u64) -> Code;
    GNI_PostDataProbeById(Handle, *mut u64) -> Code;
    GNI_EpPostDataWaitById(Handle, u64, u32, *mut u32, *mut u32, *mut u32) -> Code;
    GNI_SmsgBufferSizeNeeded(*const SmsgAttr, *mut u32) -> Code;
    GNI_SmsgInit(Handle, *const SmsgAttr, *const SmsgAttr) -> Code;
    GNI_SmsgSetMaxRetrans(Handle, u16) -> Code;
    GNI_SmsgSendWTag(Handle, *const c_void, u32, *const c_void, u32, u32, u8) -> Code;
    GNI_SmsgGetNextWTag(Handle, *mut *mut c_void, *mut u8) -> Code;
    GNI_SmsgRelease(Handle) -> Code;
    GNI_PostFma(Handle, *mut PostDescriptor) -> Code;
    GNI_PostRdma(Handle, *mut PostDescriptor) -> Code;
    gni_cq_get_status(u64) -> u64;
    gni_cq_get_rem_inst_id(u64) -> u64;
    gni_cq_get_msg_id(u64) -> u64;
    gni_cq_overrun(u64) -> u64;
}
