//! The part of libfabric that Tutti uses, for 1.15 and later. It opens the library at run time, and builds
//! without headers.
//!
//! The library exports few functions: the rest are entries of tables that hang off each object. It
//! allocates all structs that grow, so each ends here after the last field that is used. Names are C's.

#![allow(missing_docs)]

use std::ffi::{CStr, c_char, c_int, c_void};

pub type Handle = *mut c_void;
/// `fi_addr_t`.
pub type Address = u64;

/// The version of the interface that is asked for: 1.15.
pub const API_VERSION: u32 = 1 << 16 | 15;

tutti_loader::constants! {
    FI_MSG: u64 = 1 << 1;
    FI_RMA: u64 = 1 << 2;
    FI_ATOMIC: u64 = 1 << 4;
    FI_READ: u64 = 1 << 8;
    FI_WRITE: u64 = 1 << 9;
    FI_RECV: u64 = 1 << 10;
    FI_SEND: u64 = 1 << 11;
    FI_REMOTE_READ: u64 = 1 << 12;
    FI_REMOTE_WRITE: u64 = 1 << 13;
    FI_COMPLETION: u64 = 1 << 24;
    FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    FI_HMEM: u64 = 1 << 47;
    FI_CONTEXT: u64 = 1 << 59;
    FI_CONTEXT2: u64 = 1 << 52;
    FI_ADDR_UNSPEC: Address = u64::MAX;
    FI_MR_LOCAL: c_int = 1 << 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_MR_ENDPOINT: c_int = 1 << 9;
    FI_MR_HMEM: c_int = 1 << 10;
    FI_HMEM_CUDA: c_int = 1;
    FI_HMEM_ROCR: c_int = 2;
    FI_EP_RDM: c_int = 3;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_PROGRESS_MANUAL: c_int = 2;
    FI_RM_ENABLED: c_int = 2;
    FI_AV_TABLE: c_int = 2;
    FI_BUS_PCI: c_int = 1;
    FI_CQ_FORMAT_MSG: c_int = 2;
    FI_WAIT_NONE: c_int = 0;
    FI_WAIT_FD: c_int = 3;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_UINT64: c_int = 7;
    FI_SUM: c_int = 2;
    FI_CSWAP: c_int = 12;
    FI_EAGAIN: c_int = 11;
    FI_EAVAIL: c_int = 259;
}

type Out<T> = *mut *mut T;
type Ep = *mut Endpoint;

tutti_loader::structs! {
    Info = "struct fi_info" {
        next: *mut Info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        src_addrlen: usize,
        dest_addrlen: usize,
        src_addr: Handle,
        dest_addr: Handle,
        handle: Handle,
        tx_attr: *mut TransmitAttributes,
        rx_attr: *mut ReceiveAttributes,
        ep_attr: *mut EndpointAttributes,
        domain_attr: *mut DomainAttributes,
        fabric_attr: *mut FabricAttributes,
        nic: *mut Nic,
    }
    TransmitAttributes = "struct fi_tx_attr" {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        inject_size: usize,
        size: usize,
    }
    ReceiveAttributes = "struct fi_rx_attr" {
        caps: u64,
        mode: u64,
        op_flags: u64,
        msg_order: u64,
        comp_order: u64,
        total_buffered_recv: usize,
        size: usize,
    }
    EndpointAttributes = "struct fi_ep_attr" {
        r#type: c_int,
        protocol: u32,
        protocol_version: u32,
        max_msg_size: usize,
    }
    DomainAttributes = "struct fi_domain_attr" {
        domain: Handle,
        name: *mut c_char,
        threading: c_int,
        control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        av_type: c_int,
        mr_mode: c_int,
    }
    FabricAttributes = "struct fi_fabric_attr" {
        fabric: Handle,
        name: *mut c_char,
        prov_name: *mut c_char,
    }
    Nic = "struct fid_nic" {
        fid: Fid,
        device_attr: Handle,
        bus_attr: *mut BusAttributes,
    }
    BusAttributes = "struct fi_bus_attr" {
        bus_type: c_int,
        attr: PciAddress,
    }
    PciAddress = "struct fi_pci_attr" {
        domain_id: u16,
        bus_id: u8,
        device_id: u8,
        function_id: u8,
    }
    Fid = "struct fid" {
        fclass: usize,
        context: Handle,
        ops: *const FidTable,
    }
    FidTable = "struct fi_ops" {
        size: usize,
        close: unsafe extern "C" fn(*mut Fid) -> c_int,
        bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut Fid, c_int, Handle) -> c_int,
    }
    Fabric = "struct fid_fabric" {
        fid: Fid,
        ops: *const FabricTable,
    }
    FabricTable = "struct fi_ops_fabric" {
        size: usize,
        domain: unsafe extern "C" fn(*mut Fabric, *mut Info, Out<Domain>, Handle) -> c_int,
        passive_ep: Handle,
        eq_open: Handle,
        wait_open: Handle,
        trywait: unsafe extern "C" fn(*mut Fabric, Out<Fid>, c_int) -> c_int,
    }
    Domain = "struct fid_domain" {
        fid: Fid,
        ops: *const DomainTable,
        mr: *const MemoryTable,
    }
    DomainTable = "struct fi_ops_domain" {
        size: usize,
        av_open: unsafe extern "C" fn(*mut Domain, *mut VectorAttributes, Out<Vector>, Handle) -> c_int,
        cq_open: unsafe extern "C" fn(*mut Domain, *mut QueueAttributes, Out<Queue>, Handle) -> c_int,
        endpoint: unsafe extern "C" fn(*mut Domain, *mut Info, Out<Endpoint>, Handle) -> c_int,
    }
    MemoryTable = "struct fi_ops_mr" {
        size: usize,
        reg: unsafe extern "C" fn(*mut Fid, *const u8, usize, u64, u64, u64, u64, Out<Memory>, Handle) -> c_int,
        regv: usize,
        regattr: unsafe extern "C" fn(*mut Fid, *const MemoryAttributes, u64, Out<Memory>) -> c_int,
    }
    #[derive(Default)]
    MemoryAttributes = "struct fi_mr_attr" {
        mr_iov: *const LocalSpan,
        iov_count: usize,
        access: u64,
        offset: u64,
        requested_key: u64,
        context: Handle,
        auth_key_size: usize,
        auth_key: Handle,
        iface: c_int,
        device: u64,
    }
    Memory = "struct fid_mr" {
        fid: Fid,
        mem_desc: Handle,
        key: u64,
    }
    #[derive(Default)]
    VectorAttributes = "struct fi_av_attr" {
        r#type: c_int,
        rx_ctx_bits: c_int,
        count: usize,
        ep_per_node: usize,
        name: Handle,
        map_addr: Handle,
        flags: u64,
    }
    Vector = "struct fid_av" {
        fid: Fid,
        ops: *const VectorTable,
    }
    VectorTable = "struct fi_ops_av" {
        size: usize,
        insert: unsafe extern "C" fn(*mut Vector, *const u8, usize, *mut Address, u64, Handle) -> c_int,
    }
    #[derive(Default)]
    QueueAttributes = "struct fi_cq_attr" {
        size: usize,
        flags: u64,
        format: c_int,
        wait_obj: c_int,
        signaling_vector: c_int,
        wait_cond: c_int,
        wait_set: Handle,
    }
    Queue = "struct fid_cq" {
        fid: Fid,
        ops: *const QueueTable,
    }
    QueueTable = "struct fi_ops_cq" {
        size: usize,
        read: unsafe extern "C" fn(*mut Queue, *mut Completion, usize) -> isize,
        readfrom: Handle,
        readerr: unsafe extern "C" fn(*mut Queue, *mut Failure, u64) -> isize,
        sread: Handle,
        sreadfrom: Handle,
        signal: Handle,
        strerror: unsafe extern "C" fn(*mut Queue, c_int, Handle, *mut c_char, usize) -> *const c_char,
    }
    #[derive(Default)]
    Completion = "struct fi_cq_msg_entry" {
        op_context: Handle,
        flags: u64,
        len: usize,
    }
    #[derive(Default)]
    Failure = "struct fi_cq_err_entry" {
        op_context: Handle,
        flags: u64,
        len: usize,
        buf: Handle,
        data: u64,
        tag: u64,
        olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: Handle,
        err_data_size: usize,
    }
    Endpoint = "struct fid_ep" {
        fid: Fid,
        ops: Handle,
        cm: *const NameTable,
        msg: *const MessageTable,
        rma: *const RmaTable,
        tagged: Handle,
        atomic: *const AtomicTable,
    }
    NameTable = "struct fi_ops_cm" {
        size: usize,
        setname: Handle,
        getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
    }
    MessageTable = "struct fi_ops_msg" {
        size: usize,
        recv: unsafe extern "C" fn(Ep, *mut u8, usize, Handle, Address, Handle) -> isize,
        recvv: Handle,
        recvmsg: Handle,
        send: unsafe extern "C" fn(Ep, *const u8, usize, Handle, Address, Handle) -> isize,
        sendv: Handle,
        sendmsg: Handle,
        inject: unsafe extern "C" fn(Ep, *const u8, usize, Address) -> isize,
    }
    RmaTable = "struct fi_ops_rma" {
        size: usize,
        read: unsafe extern "C" fn(Ep, *mut u8, usize, Handle, Address, u64, u64, Handle) -> isize,
        readv: Handle,
        readmsg: Handle,
        write: Handle,
        writev: Handle,
        writemsg: unsafe extern "C" fn(Ep, *const RmaMessage, u64) -> isize,
    }
    RmaMessage = "struct fi_msg_rma" {
        msg_iov: *const LocalSpan,
        desc: *mut Handle,
        iov_count: usize,
        addr: Address,
        rma_iov: *const RemoteSpan,
        rma_iov_count: usize,
        context: Handle,
        data: u64,
    }
    LocalSpan = "struct iovec" {
        iov_base: *mut u8,
        iov_len: usize,
    }
    RemoteSpan = "struct fi_rma_iov" {
        addr: u64,
        len: usize,
        key: u64,
    }
    AtomicTable = "struct fi_ops_atomic" {
        size: usize,
        write: Handle,
        writev: Handle,
        writemsg: Handle,
        inject: Handle,
        readwrite: unsafe extern "C" fn(Ep, *const u8, usize, Handle, *mut u8, Handle, Address, u64, u64, c_int, c_int, Handle) -> isize,
        readwritev: Handle,
        readwritemsg: Handle,
        compwrite: unsafe extern "C" fn(Ep, *const u8, usize, Handle, *const u8, Handle, *mut u8, Handle, Address, u64, u64, c_int, c_int, Handle) -> isize,
        compwritev: Handle,
        compwritemsg: Handle,
        writevalid: Handle,
        readwritevalid: unsafe extern "C" fn(Ep, c_int, c_int, *mut usize) -> c_int,
        compwritevalid: unsafe extern "C" fn(Ep, c_int, c_int, *mut usize) -> c_int,
    }
}

tutti_loader::functions! {
    /// The functions that the library exports.
    pub struct Library, opened RTLD_LAZY | RTLD_LOCAL;
    fi_version() -> u32;
    fi_strerror(c_int) -> *const c_char;
    fi_getinfo(u32, *const c_char, *const c_char, u64, *const Info, Out<Info>) -> c_int;
    fi_dupinfo(*const Info) -> *mut Info;
    fi_freeinfo(*mut Info);
    fi_fabric(*mut FabricAttributes, Out<Fabric>, Handle) -> c_int;
}

impl Library {
    /// The library's own words for an error, whose number may be negative.
    pub fn words(&self, error: c_int) -> String {
        // SAFETY: it gives a string for any number.
        unsafe { text_at((self.fi_strerror)(error.abs())) }
    }
}

/// # Safety
/// It is null, or a C string.
pub unsafe fn text_at(start: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = if start.is_null() { c"" } else { unsafe { CStr::from_ptr(start) } };
    text.to_string_lossy().into()
}

#[test]
fn constants_and_offsets_are_the_headers() {
    let headers =
        ["fabric", "fi_atomic", "fi_cm", "fi_errno"].map(|it| format!("#include <rdma/{it}.h>\n"));
    let agrees = tutti_loader::compare_with_header([], &headers.concat(), CONSTANTS, FIELDS);
    assert!(agrees.unwrap(), "if fabric.h is missing, run `scripts/prerequisites test`");
}
