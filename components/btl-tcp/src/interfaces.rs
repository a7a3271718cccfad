//! This host's addresses, and which of a peer's are worth trying.

use crate::params::Params;
use ipnet::IpNet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use tutti_abi::Error;
use tutti_abi::raw::Surroundings;

/// For an interface that does not say, in Mbit/s.
const USUAL_SPEED: u32 = 1000;

/// One address of one interface.
#[derive(Clone, Debug, PartialEq)]
pub struct Interface {
    pub name: String,
    pub network: IpNet,
    /// In Mbit/s.
    pub speed: u32,
}

/// One of a peer's listening sockets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Door {
    pub address: SocketAddr,
    /// Equal for addresses of one interface.
    pub interface: u16,
    pub speed: u32,
}

/// A door, as seen from this host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Path {
    pub door: Door,
    /// Whether one of this host's chosen interfaces is on its network.
    pub direct: bool,
    /// That of the slower end.
    pub speed: u32,
}

pub struct Interfaces {
    pub chosen: Vec<Interface>,
    /// Chosen or not.
    own_addresses: Vec<IpAddr>,
    /// Equal for processes that have the same loopback interface. Zero if that cannot be told.
    pub stack: u64,
}

impl Interfaces {
    pub fn find(params: &Params, job: Surroundings) -> Result<Self, Error> {
        let network = IpNet::new(Ipv4Addr::LOCALHOST.into(), 8)?;
        let loopback = Interface { name: "lo".into(), network, speed: USUAL_SPEED };
        let alone = || Self {
            chosen: vec![loopback.clone()],
            own_addresses: Vec::new(),
            stack: network_stack(),
        };
        match (params.if_include.is_empty() && job.ranks == job.local_ranks, job.visited) {
            (false, _) => Self::survey(params),
            (true, false) => Ok(alone()),
            // The other job may be on this machine, which may have no network.
            (true, true) => Ok(Self::survey(params).ok().map_or_else(alone, |mut found| {
                found.chosen.retain(|each| *each != loopback);
                found.chosen.insert(0, loopback.clone());
                found
            })),
        }
    }

    fn survey(params: &Params) -> Result<Self, Error> {
        let usable = |found: &if_addrs::Interface| {
            let needs_scope = found.is_link_local() && found.ip().is_ipv6();
            (found.is_oper_up() || found.is_loopback()) && !needs_scope
        };
        let describe = |found: if_addrs::Interface| {
            let prefix = match &found.addr {
                if_addrs::IfAddr::V4(address) => address.prefixlen,
                if_addrs::IfAddr::V6(address) => address.prefixlen,
            };
            let network = IpNet::new(found.ip(), prefix).ok()?;
            Some(Interface { speed: speed_of(&found.name), name: found.name, network })
        };
        let all = if_addrs::get_if_addrs()?.into_iter().filter(usable).filter_map(describe);
        Self::choose(all.collect(), params)
    }

    fn choose(all: Vec<Interface>, params: &Params) -> Result<Self, Error> {
        let including = !params.if_include.is_empty();
        let (parameter, words) = match including {
            true => ("btl_tcp_if_include", &params.if_include),
            false => ("btl_tcp_if_exclude", &params.if_exclude),
        };
        if let Some(word) = words.iter().find(|w| w.contains('/') && w.parse::<IpNet>().is_err()) {
            return Err(
                format!("{parameter} has {word}, which is not a network like 10.1.0.0/16").into()
            );
        }
        let wanted = |each: &&Interface| {
            let family = if each.network.addr().is_ipv4() { "4" } else { "6" };
            words.iter().any(|word| each.is_named_by(word)) == including
                && params.disable_family != family
        };
        let chosen: Vec<_> = all.iter().filter(wanted).cloned().collect();
        if chosen.is_empty() {
            let present: Vec<_> =
                all.iter().map(|each| format!("{} ({})", each.name, each.network)).collect();
            let (words, present) = (words.join(","), present.join(", "));
            return Err(format!(
                "{parameter} = {words} leaves no interface. This host has {present}"
            )
            .into());
        }
        Ok(Self {
            chosen,
            own_addresses: all.iter().map(|each| each.network.addr()).collect(),
            stack: network_stack(),
        })
    }

    /// The doors that may lead to a peer, the most promising first.
    pub fn paths_to(&self, doors: &[Door], same_host: bool) -> Vec<Path> {
        let path = |&door: &Door| {
            let address = door.address.ip();
            // An address that this host has too, as with every host's docker0, would lead back here.
            let leads_here = address.is_loopback() || self.own_addresses.contains(&address);
            let mut family =
                self.chosen.iter().filter(|own| own.network.addr().is_ipv4() == address.is_ipv4());
            let near = family.clone().find(|own| own.network.contains(&address));
            let speed = near.or(family.next())?.speed.min(door.speed);
            (same_host || !leads_here).then_some(Path { door, direct: near.is_some(), speed })
        };
        let mut paths: Vec<_> = doors.iter().filter_map(path).collect();
        paths.sort_by_key(|path| {
            (!path.direct, std::cmp::Reverse(path.speed), path.door.address.is_ipv6())
        });
        paths
    }
}

impl Interface {
    fn is_named_by(&self, word: &str) -> bool {
        let address = self.network.addr();
        word == self.name
            || word.parse() == Ok(address)
            || word.parse::<IpNet>().is_ok_and(|network| network.contains(&address))
    }
}

fn network_stack() -> u64 {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let boot = u128::from_str_radix(&boot.trim().replace('-', ""), 16).ok();
    let namespace = rustix::fs::stat("/proc/self/ns/net").ok();
    boot.zip(namespace).map_or(0, |(boot, namespace)| boot as u64 ^ namespace.st_ino)
}

fn speed_of(name: &str) -> u32 {
    let text = std::fs::read_to_string(format!("/sys/class/net/{name}/speed")).unwrap_or_default();
    text.trim().parse().ok().filter(|&speed| speed > 0).unwrap_or(USUAL_SPEED)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(include: &str, exclude: &str, family: &str) -> Result<Interfaces, Error> {
        struct Given<'a>([(&'a str, &'a str); 3]);
        impl tutti_abi::params::Lookup for Given<'_> {
            fn value<T: tutti_abi::params::Value>(&self, name: &str) -> T {
                let given = self.0.iter().find(|(known, _)| *known == name);
                T::from_canonical(given.map_or("1", |(_, value)| value)).unwrap()
            }
        }
        let all = [
            ("lo", "127.0.0.1/8", 1000),
            ("docker0", "172.17.0.1/16", 10000),
            ("eth0", "10.0.0.1/24", 1000),
            ("eth0", "fd00::1/64", 1000),
            ("ib0", "10.1.0.1/24", 100_000),
        ];
        let all = all.map(|(name, net, speed)| Interface {
            name: name.into(),
            network: net.parse().unwrap(),
            speed,
        });
        let given =
            Given([("if_include", include), ("if_exclude", exclude), ("disable_family", family)]);
        Interfaces::choose(all.into(), &Params::read(&given))
    }

    fn chosen(include: &str, exclude: &str, family: &str) -> Vec<String> {
        let chosen = host(include, exclude, family).unwrap().chosen;
        chosen.iter().map(|each| each.network.addr().to_string()).collect()
    }

    #[test]
    fn interfaces_are_chosen_by_name_network_and_family() {
        assert_eq!(chosen("eth0,10.1.0.0/16", "", "0"), ["10.0.0.1", "fd00::1", "10.1.0.1"]);
        assert_eq!(chosen("", "127.0.0.1/8,docker0", "6"), ["10.0.0.1", "10.1.0.1"]);
        assert_eq!(chosen("eth0", "", "4"), ["fd00::1"]);
    }

    #[test]
    fn a_choice_of_nothing_lists_what_there_is() {
        let refusal = |include| host(include, "", "0").err().unwrap().to_string();
        assert!(refusal("eth9").contains("eth0 (10.0.0.1/24)"));
        assert!(refusal("10.0.0.0/99").contains("not a network"));
    }

    #[test]
    fn a_shared_address_is_never_tried_and_the_fastest_direct_one_first() {
        let doors = [
            ("172.17.0.1:9", 10000),
            ("192.168.0.2:9", 400_000),
            ("10.0.0.2:9", 1000),
            ("10.1.0.2:9", 50000),
        ];
        let doors = doors.map(|(address, speed)| Door {
            address: address.parse().unwrap(),
            interface: 0,
            speed,
        });
        let paths = host("", "lo", "0").unwrap().paths_to(&doors, false);
        let order: Vec<_> = paths.iter().map(|path| path.door.address.ip().to_string()).collect();
        assert_eq!(order, ["10.1.0.2", "10.0.0.2", "192.168.0.2"]);
    }
}
