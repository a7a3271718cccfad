//! Loading UCX, and its context, which owns registered memory.

use crate::devices::DeviceTypes;
use crate::{held, scattered, tag};
use std::collections::BTreeMap;
use std::ptr::{self, null_mut};
use tutti_abi::pml::Registered;
use tutti_abi::raw::Surroundings;
use ucx_sys::*;

pub struct Context {
    pub handle: Handle,
    pub ucp: &'static Ucp,
    /// The datatype of [`scattered`].
    pub scattered: u64,
    /// The datatype of [`held`].
    pub held: u64,
    pub device_types: DeviceTypes,
    /// By address and length. One serves every peer that the memory is opened to.
    mappings: BTreeMap<(usize, usize), Mapping>,
}

struct Mapping {
    handle: u64,
    key: Vec<u8>,
    users: usize,
}

impl Context {
    pub fn open(library: &str, takes_devices: bool, job: Surroundings) -> Result<Self, String> {
        let cure = "Install UCX 1.13 or later, or give the path of its libucp in pml_ucx_library";
        // SAFETY: the user vouches for the library.
        let ucp = keeping_hangup(|| unsafe { Ucp::open(library) });
        let ucp = ucp.map_err(|why| format!("{why}. {cure}"))?;
        let (major, minor) = ucp.version();
        if (major, minor) < OLDEST {
            return Err(format!("{library} is UCX {major}.{minor}. {cure}"));
        }
        tutti_abi::tracing::info!("{library} is UCX {major}.{minor}");
        let one_sided = UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64;
        let params = ContextParams {
            field_mask: UCP_PARAM_FIELD_FEATURES
                | UCP_PARAM_FIELD_TAG_SENDER_MASK
                | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS
                | UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
            // By these UCX decides when to stop making a queue pair for each peer.
            estimated_num_eps: job.ranks as usize,
            estimated_num_ppn: job.local_ranks as usize,
            features: UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_WAKEUP | one_sided,
            tag_sender_mask: tag::SENDER,
            ..Default::default()
        };
        let (mut handle, mut scattered, mut held) = (null_mut(), 0, 0);
        // SAFETY: all point to live values. Given no configuration, UCX reads the environment.
        unsafe {
            for (ops, made) in [(&scattered::OPS, &mut scattered), (&held::OPS, &mut held)] {
                ucp.check((ucp.ucp_dt_create_generic)(ops, null_mut(), made), "make a datatype")?;
            }
            let status =
                (ucp.ucp_init_version)(OLDEST.0, OLDEST.1, &params, null_mut(), &mut handle);
            ucp.check(status, "start").map_err(crate::with_advice)?;
        }
        let ucp = Box::leak(Box::new(ucp));
        let device_types = if takes_devices {
            // SAFETY: it was just made.
            unsafe { DeviceTypes::of(ucp, handle) }
        } else {
            Default::default()
        };
        Ok(Self { handle, ucp, scattered, held, device_types, mappings: BTreeMap::new() })
    }

    /// Whether UCX has a transport for an RDMA adapter. It tells that only in print.
    pub fn has_rdma(&self) -> bool {
        let (mut start, mut len) = (null_mut(), 0);
        // SAFETY: the context is live. Closing the stream leaves `len` bytes from `malloc` at `start`.
        unsafe {
            let stream = libc::open_memstream(&mut start, &mut len);
            if stream.is_null() {
                return false;
            }
            (self.ucp.ucp_context_print_info)(self.handle, stream.cast());
            libc::fclose(stream);
            let text = std::slice::from_raw_parts(start.cast(), len);
            let found = lists_rdma(&String::from_utf8_lossy(text));
            libc::free(start.cast());
            found
        }
    }

    pub fn register(&mut self, address: *mut u8, length: usize) -> Result<Registered, String> {
        let place = (address.addr(), length);
        let mut mapping =
            self.mappings.remove(&place).map_or_else(|| self.map(address, length), Ok)?;
        mapping.users += 1;
        let registered = Registered { handle: mapping.handle, key: mapping.key.clone().into() };
        self.mappings.insert(place, mapping);
        Ok(registered)
    }

    pub fn deregister(&mut self, handle: u64) {
        let mut mappings = self.mappings.iter_mut();
        let Some((&place, mapping)) = mappings.find(|(_, it)| it.handle == handle) else { return };
        mapping.users -= 1;
        if mapping.users == 0 {
            self.mappings.remove(&place);
            self.unmap(handle);
        }
    }

    fn map(&self, address: *mut u8, length: usize) -> Result<Mapping, String> {
        let field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        let (ucp, params) = (self.ucp, MapParams { field_mask, address, length });
        let (mut memory, mut packed, mut len) = (null_mut(), null_mut(), 0);
        // SAFETY: the context is live, and each result is used only after a success.
        unsafe {
            let status = (ucp.ucp_mem_map)(self.handle, &params, &mut memory);
            ucp.check(status, &format!("register {length} bytes"))?;
            let handle = memory.expose_provenance() as u64;
            let status = (ucp.ucp_rkey_pack)(self.handle, memory, &mut packed, &mut len);
            ucp.check(status, "make a remote key").inspect_err(|_| self.unmap(handle))?;
            let key = std::slice::from_raw_parts(packed, len).to_vec();
            (ucp.ucp_rkey_buffer_release)(packed);
            Ok(Mapping { handle, key, users: 0 })
        }
    }

    fn unmap(&self, handle: u64) {
        let ucp = self.ucp;
        // SAFETY: `map` made it and it is not used again.
        let status = unsafe { (ucp.ucp_mem_unmap)(self.handle, handle_from(handle)) };
        if let Err(reason) = ucp.check(status, "end a registration") {
            tutti_abi::tracing::warn!("{reason}");
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the workers have gone, and with them all that used either.
        unsafe {
            (self.ucp.ucp_dt_destroy)(self.scattered);
            (self.ucp.ucp_dt_destroy)(self.held);
            (self.ucp.ucp_cleanup)(self.handle);
        }
    }
}

/// Each resource has a line that ends in `transport/device`.
fn lists_rdma(info: &str) -> bool {
    let resources = info.lines().filter(|line| line.contains(" resource "));
    let mut transports = resources.filter_map(|line| line.split_whitespace().last());
    transports.any(|it| ["rc_", "dc_", "ud_", "srd/"].iter().any(|kind| it.starts_with(kind)))
}

/// A handle that has crossed the interface as a number.
pub fn handle_from(number: u64) -> Handle {
    ptr::with_exposed_provenance_mut(number as usize)
}

/// As it is loaded, UCX takes `SIGHUP` to raise its log level. That would displace the program's action, and
/// keep a deadlock among threads from being proven. Whoever sets `UCX_DEBUG_SIGNO` has asked for it.
fn keeping_hangup<T>(load: impl FnOnce() -> T) -> T {
    // SAFETY: zeros are a valid action, and the one that is read is put back.
    unsafe {
        let mut before = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut before);
        let loaded = load();
        if std::env::var_os("UCX_DEBUG_SIGNO").is_none() {
            libc::sigaction(libc::SIGHUP, &before, std::ptr::null_mut());
        }
        loaded
    }
}

#[test]
fn only_a_resource_of_an_adapter_counts_as_rdma() {
    let info =
        |last| format!("#   md 1  :  mlx5_0\n#  resource 0  :  md 0  dev 0  flags -- {last}\n");
    let resources =
        ["rc_mlx5/ibp59s0:1", "dc_mlx5/mlx5_0:1", "ud_verbs/rxe0:1", "tcp/rc_0", "cma/memory"];
    assert_eq!(resources.map(|it| lists_rdma(&info(it))), [true, true, true, false, false]);
}
