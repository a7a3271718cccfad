//! Asking libfabric what it offers.

use crate::choice::{self, Offer, Seat};
use crate::params::Params;
use ofi_sys::*;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

/// A list of the library's.
pub struct Infos {
    pub library: &'static Library,
    pub first: *mut Info,
}

impl Drop for Infos {
    fn drop(&mut self) {
        // SAFETY: the library made it, or it is null.
        unsafe { (self.library.fi_freeinfo)(self.first) }
    }
}

/// What has been settled on.
pub struct Found {
    pub info: Infos,
    pub offer: Offer,
    /// Whether a write can be made to end only once its data is in place.
    pub has_delivery: bool,
}

/// Variables that are set to 1 unless the user has set them.
const DEFAULTS: [&CStr; 3] = [
    // As they are loaded, PSM's libraries would take the program's signals, and exit at each.
    c"IPATH_NO_BACKTRACE",
    c"HFI_NO_BACKTRACE",
    // Without a shared receive queue, ofi_rxm 1.17 can crash when a peer closes right after a message.
    c"FI_OFI_RXM_USE_SRX",
];

pub fn open_library(name: &str) -> Result<&'static Library, String> {
    // SAFETY: these are C strings. Only the first call changes the environment.
    DEFAULTS.iter().for_each(|name| _ = unsafe { libc::setenv(name.as_ptr(), c"1".as_ptr(), 0) });
    // SAFETY: a libfabric has those functions.
    let library = unsafe { Library::open(name) }
        .map_err(|why| format!("{why}; btl_ofi_library can name another libfabric"))?;
    // SAFETY: it takes nothing.
    match unsafe { (library.fi_version)() } {
        API_VERSION.. => Ok(Box::leak(Box::new(library))),
        old => Err(format!(
            "{name} is libfabric {}.{}, and 1.15 or later is needed",
            old >> 16,
            old as u16
        )),
    }
}

pub fn find(
    library: &'static Library,
    params: &Params,
    is_named: bool,
    seat: &Seat,
) -> Result<Found, String> {
    let providers = choice::providers(params, is_named);
    let attempt = |provider, (caps, has_delivery)| {
        let all = ask(library, provider, caps, has_delivery)?;
        // SAFETY: the list is the library's, and outlives these.
        let infos =
            Vec::from_iter(std::iter::successors(unsafe { all.first.as_ref() }, |it| unsafe {
                it.next.as_ref()
            }));
        // SAFETY: as above.
        let offers = Vec::from_iter(infos.iter().map(|info| unsafe { offer_of(info) }));
        let at = choice::pick(&offers, params, seat)?;
        let is_slowed = params.remote_memory == "auto"
            && (caps & FI_ATOMIC != 0 && offers[at].is_tcp()
                || caps != 0 && offers[at].provider == "psm3");
        // SAFETY: as above.
        let info = Infos { library, first: unsafe { (library.fi_dupinfo)(infos[at]) } };
        (!is_slowed && !info.first.is_null()).then(|| Found {
            info,
            offer: offers[at].clone(),
            has_delivery,
        })
    };
    let wishes = [(FI_RMA | FI_ATOMIC, true), (FI_RMA, true), (FI_RMA, false), (0, false)];
    let wishes = &wishes[match &*params.remote_memory {
        "none" => 3,
        "rma" => 1,
        _ => 0,
    }..];
    let has_driver =
        || ["libcuda.so", "libamdhip64.so"].iter().any(|it| tutti_loader::loaded(it).is_some());
    let wants_devices =
        params.device_memory == "true" || params.device_memory == "auto" && has_driver();
    // Only in addition to what the provider would have been asked anyway.
    let with_devices = |provider, (caps, has_delivery): (u64, bool)| {
        let plain = attempt(provider, (caps, has_delivery))?;
        let better =
            (wants_devices && caps != 0).then(|| attempt(provider, (caps | FI_HMEM, has_delivery)));
        Some(
            better
                .flatten()
                .filter(|it| it.offer.network() == plain.offer.network())
                .unwrap_or(plain),
        )
    };
    let mut found = providers
        .iter()
        .filter_map(|&provider| wishes.iter().find_map(|&wish| with_devices(provider, wish)));
    found.next().ok_or_else(|| {
        let names = Vec::from_iter(providers.iter().map(|name| name.unwrap_or("any other"))).join(", ");
        format!(
            "libfabric has no reliable endpoint here of the providers {names}. Compare btl_ofi_provider_include, \
             btl_ofi_if_include and FI_PROVIDER with `fi_info -t FI_EP_RDM`"
        )
    })
}

fn ask(
    library: &'static Library,
    provider: Option<&str>,
    caps: u64,
    has_delivery: bool,
) -> Option<Infos> {
    let provider = provider.map(CString::new).transpose().ok()?;
    // SAFETY: the library makes hints with all their parts, and frees the name with them.
    unsafe {
        let hints = Infos { library, first: (library.fi_dupinfo)(null()) };
        let info = hints.first.as_mut()?;
        (info.caps, info.mode) = (FI_MSG | caps, FI_CONTEXT | FI_CONTEXT2);
        (*info.ep_attr).r#type = FI_EP_RDM;
        (*info.tx_attr).op_flags = if has_delivery { FI_DELIVERY_COMPLETE } else { 0 };
        (*info.fabric_attr).prov_name =
            provider.map_or(null_mut(), |name| libc::strdup(name.as_ptr()));
        let domain = &mut *info.domain_attr;
        (domain.threading, domain.data_progress) = (FI_THREAD_DOMAIN, FI_PROGRESS_MANUAL);
        (domain.resource_mgmt, domain.av_type) = (FI_RM_ENABLED, FI_AV_TABLE);
        domain.mr_mode =
            FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        domain.mr_mode |= if caps & FI_HMEM != 0 { FI_MR_HMEM } else { 0 };
        let mut first = null_mut();
        ((library.fi_getinfo)(API_VERSION, null(), null(), 0, info, &mut first) == 0)
            .then(|| Infos { library, first })
    }
}

/// # Safety
/// The library has filled it in.
unsafe fn offer_of(info: &Info) -> Offer {
    // SAFETY: the caller's promise.
    unsafe {
        let bus = info.nic.as_ref().and_then(|nic| nic.bus_attr.as_ref());
        let node_of = |PciAddress { domain_id, bus_id, device_id, function_id }| {
            let device = format!("{domain_id:04x}:{bus_id:02x}:{device_id:02x}.{function_id}");
            std::fs::read_to_string(format!("/sys/bus/pci/devices/{device}/numa_node"))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        Offer {
            provider: text_at((*info.fabric_attr).prov_name),
            fabric: text_at((*info.fabric_attr).name),
            domain: text_at((*info.domain_attr).name),
            memory_node: bus
                .filter(|bus| bus.bus_type == FI_BUS_PCI)
                .and_then(|bus| node_of(bus.attr)),
        }
    }
}
