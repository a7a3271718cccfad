//! Which provider and adapter to use.

use crate::params::Params;

/// Providers of networks that nothing else here reaches as well, so that they need not be named.
const PREFERRED: [&str; 4] = ["cxi", "efa", "opx", "psm3"];

/// How the bridges of containers and virtual machines are named. They have one address on every host.
const BRIDGES: [&str; 5] = ["docker", "virbr", "podman", "cni", "br-"];

/// One way that libfabric offers.
#[derive(Clone, Debug, Default)]
pub struct Offer {
    /// The provider of the network, and then any that are layered on it, as in `tcp;ofi_rxm`.
    pub provider: String,
    pub fabric: String,
    pub domain: String,
    pub memory_node: Option<u32>,
}

impl Offer {
    /// What two ends must share. opx and psm3 silently drop the packets of a job with another key.
    pub fn network(&self) -> String {
        let variable = format!("FI_{}_UUID", self.provider.to_uppercase());
        match std::env::var(&variable) {
            Ok(key) => format!("{} (job key {variable}={key})", self.provider),
            Err(_) => self.provider.clone(),
        }
    }

    pub fn is_tcp(&self) -> bool {
        matches!(self.provider.split(';').next(), Some("tcp" | "net"))
    }
}

/// Where a rank's channel is.
pub struct Seat {
    pub spans_hosts: bool,
    pub memory_node: u32,
    /// Differs among the host's ranks, and among a rank's channels.
    pub number: usize,
}

/// The providers to ask for, one after another. `None` is any.
pub fn providers(params: &Params, is_named: bool) -> Vec<Option<&str>> {
    match params.provider_include.is_empty() {
        true => PREFERRED.map(Some).into_iter().chain(is_named.then_some(None)).collect(),
        false => params.provider_include.iter().map(|name| Some(name.as_str())).collect(),
    }
}

/// The place among `offers`, which libfabric lists with the best first.
pub fn pick(offers: &[Offer], params: &Params, seat: &Seat) -> Option<usize> {
    let is_excluded = |offer: &Offer| {
        let is_listed = |part: &str| {
            params.provider_exclude.iter().any(|it| it == part || *it == offer.provider)
        };
        params.provider_include.is_empty() && offer.provider.split(';').any(is_listed)
    };
    let is_allowed = |offer: &Offer| match params.if_include.is_empty() {
        true if BRIDGES.iter().any(|start| offer.domain.starts_with(start)) => false,
        true => !seat.spans_hosts || offer.domain != "lo",
        false => params.if_include.contains(&offer.domain),
    };
    let allowed =
        (0..offers.len()).filter(|&at| !is_excluded(&offers[at]) && is_allowed(&offers[at]));
    let mut allowed = Vec::from_iter(allowed);
    let best = &offers[*allowed.first()?];
    allowed.retain(|&at| offers[at].provider == best.provider);
    // Loopback comes last, since even a job on one host may later meet another. Nearly all hosts have IPv4.
    let first = allowed
        .iter()
        .map(|&at| &offers[at])
        .min_by_key(|it| (it.domain == "lo", it.is_tcp() && it.fabric.contains(':')))?;
    // Only adapters of one fabric reach one another. Each may be listed several times.
    let mut adapters: Vec<usize> = Vec::new();
    for at in allowed.into_iter().filter(|&at| offers[at].fabric == first.fabric) {
        adapters.extend(
            adapters.iter().all(|&it| offers[it].domain != offers[at].domain).then_some(at),
        );
    }
    // All RoCE ports claim one fabric, whatever their networks.
    if first.provider.starts_with("verbs") && params.if_include.is_empty() {
        adapters.truncate(1);
    }
    let is_near = |at: &usize| offers[*at].memory_node == Some(seat.memory_node);
    if adapters.iter().any(is_near) {
        adapters.retain(is_near);
    }
    Some(adapters[seat.number % adapters.len()])
}

#[cfg(test)]
mod tests {
    use super::*;
    use tutti_abi::params::{Lookup, Value};

    struct Settings<'a>(&'a str);

    impl Lookup for Settings<'_> {
        fn value<T: Value>(&self, name: &str) -> T {
            let set = self.0.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('='));
            T::from_canonical(set.unwrap_or("")).or_else(|| T::from_canonical("0")).unwrap()
        }
    }

    /// Each offer is a provider, a fabric, a domain and a memory node. Returns the domains of four ranks.
    fn picked(offers: &str, settings: &str, spans_hosts: bool, memory_node: u32) -> String {
        let offer = |text: &str| {
            let [provider, fabric, domain, node] =
                Vec::from_iter(text.split(' ').map(String::from)).try_into().unwrap();
            Offer { provider, fabric, domain, memory_node: node.parse().ok() }
        };
        let (offers, params) =
            (Vec::from_iter(offers.split(", ").map(offer)), Params::read(&Settings(settings)));
        let domain = |number| {
            pick(&offers, &params, &Seat { spans_hosts, memory_node, number })
                .map_or("none", |at| &offers[at].domain)
        };
        [0, 1, 2, 3].map(domain).join(" ")
    }

    #[test]
    fn ranks_share_out_the_nearest_adapters_of_one_fabric() {
        let host =
            "cxi cxi cxi0 0, cxi cxi cxi0 0, cxi cxi cxi1 0, cxi cxi cxi2 1, cxi other cxi3 1";
        assert_eq!(picked(host, "", true, 0), "cxi0 cxi1 cxi0 cxi1");
        assert_eq!(picked(host, "", true, 1), "cxi2 cxi2 cxi2 cxi2");
        assert_eq!(picked(host, "", true, u32::MAX), "cxi0 cxi1 cxi2 cxi0");
        assert_eq!(picked(host, "if_include=cxi3", true, 0), "cxi3 cxi3 cxi3 cxi3");
        let roce = "verbs;ofi_rxm IB-0xfe80 a 0, verbs;ofi_rxm IB-0xfe80 b 0";
        assert_eq!(picked(roce, "", true, 0), "a a a a");
        assert_eq!(picked(roce, "if_include=a,b", true, 0), "a b a b");
    }

    #[test]
    fn loopback_is_the_last_resort_of_one_host_and_an_excluded_layer_rules_its_provider_out() {
        let host = "udp;ofi_rxd 10.0/8 udp0 -, tcp 172.17/16 docker0 -, tcp fe80::/64 ib0 -, tcp 127.0/8 lo -, tcp 10.0/8 eth0 -";
        assert_eq!(picked(host, "provider_exclude=ofi_rxd", true, 0), "eth0 eth0 eth0 eth0");
        assert_eq!(picked(host, "provider_exclude=ofi_rxd", false, 0), "eth0 eth0 eth0 eth0");
        let alone = [false, true].map(|spans| picked("tcp 127.0/8 lo -", "", spans, 0));
        assert_eq!(alone, ["lo lo lo lo", "none none none none"]);
        assert_eq!(picked(host, "provider_exclude=udp,tcp", false, 0), "none none none none");
    }
}
